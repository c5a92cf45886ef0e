//! What an attempt's outcome tells the gate.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use crate::quota::{self, Kind, Quota, Unit};
use crate::tokens::Stated;
use crate::{Cause, Fate, Outcome, Policy, Timeouts};

/// What one attempt revealed about the server. See [`Policy::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub(super) answer: Answer,
    pub(super) pause: Option<Duration>,
    pub(super) slots: Option<u32>,
    pub(super) quota: Option<Left>,
    pub(crate) tokens: Option<Stated>,
    /// How long the attempt was allowed to take.
    pub(super) timeout: Duration,
    pub(super) status: Option<StatusCode>,
    is_spent: bool,
}

/// What is left of a quota of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Left {
    pub(super) requests: u64,
    pub(super) limit: Option<u64>,
    /// The time until all of it is back.
    pub(super) reset: Duration,
    /// Whether that time may be a second too long.
    pub(super) is_rounded: bool,
    /// The time in which one request comes back, if they do so one by one.
    pub(super) refill: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Accepted,
    /// A hint, a 429, or another refusal that is no fault of the server: it says that there is a limit.
    Limited,
    /// A bare 503 or a failed connection: a limit, an outage or bad luck.
    Failed,
    /// No answer came in time, as when a server queues what it cannot take.
    TimedOut,
    Unknown,
}

impl Signal {
    /// Whether it says that a quota has run out.
    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Whether the server turned the attempt away, for a limit or because it is failing.
    pub fn is_refusal(&self) -> bool {
        matches!(self.answer, Answer::Limited | Answer::Failed)
    }

    /// The pause that it asks for, within the policy's limits.
    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// This signal for an attempt that had other `timeouts` than the policy's.
    #[must_use]
    pub fn within(self, timeouts: Timeouts) -> Self {
        Self { timeout: timeouts.headers.min(timeouts.whole.unwrap_or(Duration::MAX)), ..self }
    }

    /// Whether it says anything of a limit.
    pub fn speaks_of_limit(&self) -> bool {
        self.answer == Answer::Limited || self.quota.is_some()
    }

    /// This signal without its outcome, pause and quotas, for a gate that the response is not
    /// about.
    #[must_use]
    pub fn muted(self) -> Self {
        Self { answer: Answer::Unknown, pause: None, quota: None, tokens: None, ..self }
    }

    /// This signal as seen by a gate with a different limit. Failures pass through, as does a
    /// refusal that `covers_all`; any other refusal counts as accepted.
    #[must_use]
    pub fn for_others(self, covers_all: bool) -> Self {
        let shared = Self { quota: None, tokens: None, ..self };
        match self.answer {
            Answer::Limited if covers_all => shared,
            Answer::Limited | Answer::Accepted => {
                Self { answer: Answer::Accepted, pause: None, ..shared }
            }
            Answer::Failed | Answer::TimedOut | Answer::Unknown => shared,
        }
    }
}

impl Policy {
    /// What an attempt with this outcome and these response headers tells the gate.
    pub fn signal(&self, outcome: &Outcome, headers: &HeaderMap, now: SystemTime) -> Signal {
        let is_fault =
            |status: StatusCode| status.is_server_error() || matches!(status.as_u16(), 408 | 425);
        let answer = match (outcome.fate, outcome.cause) {
            (Fate::Served, _) => Answer::Accepted,
            (_, Some(Cause::Cancelled)) => Answer::Unknown,
            (_, Some(Cause::Timeout)) => Answer::TimedOut,
            (_, Some(cause)) if cause.is_permanent() => Answer::Unknown,
            // Waiting would not help, and each caller should hear it from the server.
            _ if outcome.retry == Some(false) => Answer::Unknown,
            _ if outcome.hint.is_some() => Answer::Limited,
            (Fate::Refused, _) if outcome.status.is_some_and(|it| !is_fault(it)) => Answer::Limited,
            _ => Answer::Failed,
        };
        let hint = outcome.hint.filter(|_| answer == Answer::Limited);
        let pause = hint.map(|hint| hint.duration.min(self.hinted_wait(hint)));
        let (slots, quota, tokens, is_spent) = Default::default();
        let timeout = self.timeouts.headers;
        let status = outcome.status;
        let plain = Signal { answer, pause, slots, quota, tokens, timeout, status, is_spent };
        // Most responses state no limit, and one pass over the names is cheaper than reading them.
        if !headers
            .keys()
            .any(|name| name.as_str().as_bytes().array_windows().any(|it| it == b"limit"))
        {
            return plain;
        }
        let quotas = quota::read(headers, &self.hint_forms, now);
        let is_kept_by_cost = |quota: &Quota| quota.unit == Unit::Tokens && self.counts_tokens();
        let counted = quotas.iter().find(|quota| {
            quota.can_be_counted() && !is_kept_by_cost(quota) && answer == Answer::Accepted
        });
        Signal {
            slots: quota::slots(headers, &self.hint_forms),
            quota: counted.map(|quota| self.left_of(quota)),
            tokens: quotas.iter().find(|quota| quota.unit == Unit::Tokens).and_then(|quota| {
                Some(Stated { limit: quota.limit, remaining: quota.remaining?, reset: quota.reset })
            }),
            is_spent: quotas.iter().any(|quota| quota.remaining == Some(0)),
            ..plain
        }
    }

    fn left_of(&self, quota: &Quota) -> Left {
        let (reset, refill) = match quota.kind {
            Kind::Bucket(refill) if quota.unit == Unit::Requests => (quota.reset, Some(refill)),
            _ => (quota.wait(), None),
        };
        let reset = reset.min(self.max_hint.unwrap_or(Duration::MAX));
        Left {
            requests: quota.remaining.unwrap_or(0),
            limit: quota.limit.filter(|_| quota.unit == Unit::Requests),
            reset,
            is_rounded: quota.is_rounded,
            refill,
        }
    }
}
