//! What the engine needs to know of a request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method};
use url::{Position, Url};

use crate::credentials::{is_secret, token_in_path};
use crate::key::Key;
use crate::route::Route;
use crate::{InvalidInput, Part, Policy, RateBy, Timeouts};

/// In effect no timeout, but low enough that adding it to a clock cannot overflow.
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_hours(365 * 24);

const SCOPE: HeaderName = HeaderName::from_static("redial-scope");
const COST: HeaderName = HeaderName::from_static("redial-cost");

/// Longer than the name of any model.
const LONGEST_SHOWN: usize = 80;

/// Names the limit that a request is counted against, such as its model or its tenant. Requests
/// with different scopes have different gates, and share only outages and declared rates.
///
/// Give it to [`Request::scope`](crate::Request::scope), to an adapter as a request's extension, or
/// to either as the header `Redial-Scope`. It takes the place of the policy's [`gate_by`](Policy::gate_by).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(Arc<str>);

impl Scope {
    /// The scope with this name.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// The scope that these parts of a request make, if it has any of them.
    fn of(parts: &[Part], url: &Url, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let values: Vec<_> = parts.iter().map(|part| part.of(url, headers, body)).collect();
        let is_split = values.iter().any(Option::is_some);
        is_split.then(|| {
            Self::new(
                &values.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("\0"),
            )
        })
    }
}

/// The tokens that a request takes of a limit on tokens, in place of the policy's
/// [estimate](Policy::estimate).
///
/// Give it to [`Request::cost`](crate::Request::cost), to an adapter as a request's extension, or
/// to either as the header `Redial-Cost`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost(pub u64);

/// What the caller has said of a request's limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    pub(crate) scope: Option<Scope>,
    pub(crate) cost: Option<Cost>,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) read_timeout: Option<Duration>,
    pub(crate) write_timeout: Option<Duration>,
}

impl Given {
    /// Reads and removes the `Redial-Scope` and `Redial-Cost` headers, which any SDK can set.
    pub(crate) fn take_from(&mut self, headers: &mut HeaderMap) -> Result<(), InvalidInput> {
        if let Some(scope) = headers.remove(SCOPE) {
            self.scope = Some(Scope::new(&String::from_utf8_lossy(scope.as_bytes())));
        }
        if let Some(cost) = headers.remove(COST) {
            let tokens = cost.to_str().ok().and_then(|text| text.parse().ok());
            let tokens = tokens.ok_or(InvalidInput::new("Redial-Cost must be a whole number"))?;
            self.cost = Some(Cost(tokens));
        }
        Ok(())
    }

    /// The policy's timeouts, with the caller's in their place.
    fn timeouts(&self, policy: &Policy) -> Timeouts {
        let mut timeouts = policy.timeouts();
        if let Some(read) = self.read_timeout {
            timeouts.headers = read;
            timeouts.idle = Some(read);
        }
        if self.connect_timeout.or(self.read_timeout).is_some() {
            // The connect timeout must fire first, since only it proves that nothing was sent.
            let others = timeouts.headers.min(timeouts.whole.unwrap_or(LONGEST_TIMEOUT)) * 9 / 10;
            timeouts.connect = self.connect_timeout.unwrap_or(timeouts.connect).min(others);
        }
        timeouts
    }

    /// Whether `policy` needs the body to find a scope or a cost that the caller has not given.
    pub(crate) fn leaves_body_to(&self, policy: &Policy) -> bool {
        let splits_by_json = policy.gate_by().iter().any(|part| matches!(part, Part::Json(_)));
        (self.scope.is_none() && splits_by_json) || (self.cost.is_none() && policy.counts_tokens())
    }
}

#[derive(Debug)]
pub(crate) struct Target<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) origin: Cow<'a, str>,
    pub(crate) account: Key,
    /// The account's own key, unless the request has a scope.
    scope: Key,
    scope_name: Option<Scope>,
    pub(crate) method: Method,
    pub(crate) path: &'a str,
    pub(crate) idempotent: bool,
    pub(crate) tokens: u64,
    /// Whether `tokens` was given by the caller, and is not an estimate.
    pub(crate) is_cost_given: bool,
    pub(crate) timeouts: Timeouts,
    pub(crate) write_timeout: Option<Duration>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        policy: &'a Policy,
        method: &Method,
        url: &'a Url,
        headers: &HeaderMap,
        body: &[u8],
        given: &Given,
    ) -> Self {
        let origin: Cow<'_, str> = match &url[..Position::BeforePath] {
            origin if !origin.contains('@') => origin.into(),
            _ => url.origin().ascii_serialization().into(),
        };
        let own = Key::new(policy, &origin, url, headers);
        // Rates are kept per account, so to share one, each credential becomes a scope of the
        // origin.
        let account = match policy.rate_by() {
            Some(RateBy::Origin) if policy.has_rates() => Key::of_origin(policy, &origin),
            _ => own,
        };
        let scope_name =
            given.scope.clone().or_else(|| Scope::of(policy.gate_by(), url, headers, body));
        let scope = (scope_name.as_ref())
            .filter(|_| policy.uses_gate())
            .map_or(own, |it| own.within(["scope", &it.0]));
        let idempotent = policy.is_idempotent(method, headers);
        let estimate =
            || if policy.counts_tokens() { policy.estimate(url, headers, body) } else { 0 };
        let (tokens, is_cost_given) =
            (given.cost.map_or_else(estimate, |it| it.0), given.cost.is_some());
        Self {
            policy,
            origin,
            account,
            scope,
            scope_name,
            method: method.clone(),
            path: url.path(),
            idempotent,
            tokens,
            is_cost_given,
            timeouts: given.timeouts(policy),
            write_timeout: given.write_timeout,
        }
    }

    pub(crate) fn route(&self) -> Route<'_> {
        Route { scope: self.scope, method: &self.method, path: self.path }
    }

    /// A label for the request's scope and an optional `part` of it, with secrets hidden.
    pub(crate) fn shown_scope(&self, part: Option<&str>) -> Option<String> {
        let shows_secret = |part: &Part| match part {
            Part::Header(name) => is_secret(name.as_str()),
            Part::Query(name) | Part::Json(name) => is_secret(name),
            _ => token_in_path(self.path).is_some(),
        };
        let hidden = self.policy.gate_by().iter().any(shows_secret);
        let scope = self.scope_name.as_ref().map(|scope| if hidden { "***" } else { &scope.0 });
        let words =
            scope.into_iter().flat_map(|it| it.split('\0')).chain(part).filter(|it| !it.is_empty());
        let name: String = words
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .filter(|it| !it.is_control())
            .take(LONGEST_SHOWN)
            .collect();
        Some(name).filter(|name| !name.is_empty())
    }

    /// Whether the API's limits are known to be per scope, so that a refusal affects only that
    /// scope.
    pub(crate) fn is_scoped(&self) -> bool {
        self.scope != self.account || !self.policy.gate_by().is_empty()
    }
}
