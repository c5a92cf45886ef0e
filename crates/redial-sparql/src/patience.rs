//! Keeps a job going under a rate limit that outlasts one query's retries.
//!
//! The policy's retry limit is per query. Once a job has had answers, the endpoint is known to be
//! up, so a query that ran out of retries on a refusal is sent again. The client's gate paces it;
//! nothing sleeps here.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use redial::{Fate, Policy, Stop};

use crate::Error;

/// A job gives up after going unanswered for this multiple of the failed query's total back-off, so
/// shorter waits in the policy also make it give up sooner.
const TIMES_THE_WAITS: u32 = 100;

/// Bounds on that time. The upper one covers a limit of one query a minute.
const SHORTEST: Duration = Duration::from_secs(3);
const LONGEST: Duration = Duration::from_secs(150);

#[derive(Debug, Default)]
pub(crate) struct Patience {
    last_answer: Mutex<Option<Instant>>,
}

impl Patience {
    pub(crate) fn note_answer(&self) {
        *self.last_answer.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
    }

    /// Whether the query that ended in `error` is to be asked again.
    pub(crate) fn outlasts(&self, error: &Error, policy: &Policy) -> bool {
        let Some(report) = error.report() else { return false };
        let is_refused = report.stop() == Stop::RetriesSpent && report.fate() == Fate::Refused;
        let waits: Duration =
            report.attempts().iter().filter_map(|it| Some(it.wait?.duration)).sum();
        let limit = waits.saturating_mul(TIMES_THE_WAITS).clamp(SHORTEST, LONGEST);
        let last_answer = *self.last_answer.lock().unwrap_or_else(PoisonError::into_inner);
        is_refused
            && policy.retries() > 0
            && policy.uses_gate()
            && last_answer.is_some_and(|at| at.elapsed() < limit.min(policy.budget()))
    }
}
