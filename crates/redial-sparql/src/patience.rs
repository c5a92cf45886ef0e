//! Keeps a job going under a limit that is slower than one query's retries.
//!
//! The policy's retries are for one query. A job that has had answers knows that the endpoint is up,
//! so a query that was only refused goes back to the gate, which sets the pace. Nothing sleeps here.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use redial::{Fate, Policy, Stop};

use crate::Error;

/// A job goes without an answer for this many times the waits of one query, so shorter waits in the
/// policy also make it give up sooner.
const TIMES_THE_WAITS: u32 = 100;

/// The longest covers a limit of one query a minute.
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
