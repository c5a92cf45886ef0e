//! What an attempt's outcome tells the gate.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use crate::hint::texts;
use crate::{Cause, Fate, Outcome, Policy, quota};

/// What one attempt revealed about the server. See [`Policy::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub(super) answer: Answer,
    pub(super) pause: Option<Duration>,
    pub(super) slots: Option<u32>,
    /// Requests left, and the time until there are more.
    pub(super) quota: Option<(u64, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accepted,
    /// A 429 or a hint: the server says that there is a limit.
    Limited,
    /// A bare 503 or a failed connection: a limit, an outage or bad luck.
    Failed,
    Unknown,
}

impl Policy {
    /// What an attempt with this outcome and these response headers tells the gate.
    pub fn signal(&self, outcome: &Outcome, headers: &HeaderMap, now: SystemTime) -> Signal {
        let answer = match (outcome.fate, outcome.cause) {
            (Fate::Served, _) => Answer::Accepted,
            (_, Some(Cause::Cancelled | Cause::Timeout)) => Answer::Unknown,
            (_, Some(cause)) if cause.is_permanent() => Answer::Unknown,
            _ if outcome.hint.is_some() => Answer::Limited,
            _ if outcome.status == Some(StatusCode::TOO_MANY_REQUESTS) => Answer::Limited,
            _ => Answer::Failed,
        };
        let pause = outcome.hint.map(|hint| self.hinted_wait(hint));
        // Most responses state no limit, and one pass over the names is cheaper than six look-ups.
        let names_limit = |name: &str| {
            name == "concurrency-limit"
                || name.strip_prefix("x-").unwrap_or(name).starts_with("ratelimit")
        };
        if !headers.keys().any(|name| names_limit(name.as_str())) {
            return Signal { answer, pause, slots: None, quota: None };
        }
        let slots = texts(headers, "concurrency-limit").find_map(|text| text.parse().ok());
        let quota = quota::read(headers, &self.hint_forms, now).and_then(|quota| {
            let reset = quota.reset.min(self.max_hint.unwrap_or(Duration::MAX));
            Some((quota.remaining?, reset)).filter(|_| answer == Answer::Accepted)
        });
        Signal { answer, pause, slots: slots.filter(|slots| *slots > 0), quota }
    }
}
