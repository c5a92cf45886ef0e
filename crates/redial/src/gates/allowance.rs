//! Bounds the attempts that a gate's calls make beyond the policy's count, as tower's retry budget does.

use std::time::Duration;

/// Each served call earns this many, which bounds the extra load.
const DEPOSIT: f64 = 0.5;

/// Each second earns this many too, which pays for the probes of a client that another starves.
const RESERVE: f64 = 1.0;

/// The most that are saved up. The first served call earns them all.
const MOST: f64 = 30.0;

#[derive(Debug, Default)]
pub(super) struct Allowance {
    /// `None` until a call has been served.
    attempts: Option<f64>,
    last_withdrawal: Duration,
}

impl Allowance {
    pub(super) fn deposit(&mut self) {
        self.attempts = Some(self.attempts.map_or(MOST, |it| (it + DEPOSIT).min(MOST)));
    }

    /// Pays for one attempt, if that is covered.
    pub(super) fn withdraw(&mut self, now: Duration) -> bool {
        let Some(attempts) = &mut self.attempts else { return false };
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_withdrawal, now));
        *attempts = (*attempts + RESERVE * elapsed.as_secs_f64()).min(MOST);
        let is_covered = *attempts >= 1.0;
        *attempts -= f64::from(u8::from(is_covered));
        is_covered
    }
}
