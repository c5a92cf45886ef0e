//! Reads how much a server says is left, and for how long.

mod ietf;
mod named;

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use http::HeaderMap;

use crate::HintForm;
use crate::times::{Clock, texts};

/// Caps a reset that is only an upper bound, since most limits are counted by the minute.
const LONGEST_GUESS: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quota {
    /// `None` if the server names only the time.
    pub(crate) remaining: Option<u64>,
    pub(crate) limit: Option<u64>,
    pub(crate) reset: Duration,
    /// Whether the reset was computed from whole-second timestamps, and so may be a second too
    /// long.
    pub(crate) is_rounded: bool,
    pub(crate) kind: Kind,
    pub(crate) unit: Unit,
    pub(crate) form: HintForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Requests,
    /// Tokens of a whole request, or of its input only.
    Tokens,
    /// Something of which a request takes an unknown amount.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The whole quota is restored at the reset.
    Window,
    /// The reset is only the length of the window, which may end at any time.
    WindowLength,
    /// A token bucket: one unit is restored per this interval, and it is full at the reset.
    Bucket(Duration),
}

impl Quota {
    fn window(remaining: Option<u64>, reset: Duration, form: HintForm) -> Self {
        let (kind, unit) = (Kind::Window, Unit::Requests);
        Self { remaining, limit: None, reset, is_rounded: false, kind, unit, form }
    }

    /// How long to stay away if it is spent.
    pub(crate) fn wait(&self) -> Duration {
        match self.kind {
            Kind::Bucket(refill) => self.reset.min(refill.max(LONGEST_GUESS)),
            _ => self.reset,
        }
    }

    /// Whether the gate can use it to pace requests in advance, before any is refused.
    pub(crate) fn can_be_counted(&self) -> bool {
        let is_guess = self.kind == Kind::WindowLength && self.reset > LONGEST_GUESS;
        let is_rate = matches!(self.kind, Kind::Bucket(_));
        !is_guess
            && self
                .remaining
                .map_or(is_rate, |remaining| self.unit == Unit::Requests || remaining == 0)
    }
}

/// The quotas that the response names in an accepted form, the tightest first.
pub(crate) fn read(headers: &HeaderMap, forms: &[HintForm], now: SystemTime) -> Vec<Quota> {
    let reads_all = forms.contains(&HintForm::Quota);
    // A cached response has stale quota headers, perhaps of someone else's quota.
    if reads_all && texts(headers, "age").any(|age| age != "0") {
        return Vec::new();
    }
    let mut quotas = ietf::read(headers, reads_all);
    quotas.extend(named::read(Clock { headers, now }, reads_all));
    quotas.retain(|quota| forms.contains(&quota.form));
    quotas.sort_by_key(|quota| (quota.remaining.unwrap_or(0), Reverse(quota.reset)));
    quotas
}

/// The most requests that may be in flight, if the response says so.
pub(crate) fn slots(headers: &HeaderMap, forms: &[HintForm]) -> Option<u32> {
    let count = |name| texts(headers, name).find_map(|text| text.parse().ok());
    let other_spellings = || count("x-concurrency-limit").or_else(|| ietf::slots(headers));
    count("concurrency-limit")
        .or_else(|| forms.contains(&HintForm::Quota).then(other_spellings)?)
        .filter(|slots| *slots > 0)
}
