//! Notices when a declared rate is multiplied by the number of credentials.

use std::collections::VecDeque;

use crate::key::Key;
use crate::target::Target;

/// Two keys at one API are common and deliberate. More suggest that each URL has its own key.
const MANY_CREDENTIALS: usize = 3;

/// Enough recent accounts to spot several of one origin among those of other origins.
const REMEMBERED: usize = 64;

/// The origins of the accounts that were made last.
#[derive(Debug, Default)]
pub(super) struct Newcomers {
    origins: VecDeque<(Key, Key)>,
    has_warned: bool,
    /// A warning that the user has yet to get.
    pub(super) warning: Option<String>,
}

impl Newcomers {
    /// Notes a new account.
    pub(super) fn add(&mut self, target: &Target<'_>) {
        let policy = target.policy;
        if self.has_warned || !policy.has_rates() || policy.rate_by().is_some() {
            return;
        }
        let origin = Key::of_origin(policy, &target.origin);
        self.origins.retain(|(_, account)| *account != target.account);
        self.origins.push_front((origin, target.account));
        self.origins.truncate(REMEMBERED);
        if self.origins.iter().filter(|(other, _)| *other == origin).count() >= MANY_CREDENTIALS {
            self.has_warned = true;
            self.warning = Some(format!(
                "the requests to {} have several credentials, and each gets the whole declared rate; \
                 --rate-by origin gives them one rate together",
                target.origin
            ));
        }
    }
}
