//! The time between two attempts, which shrinks for as long as none is refused.

use std::f64::consts::LN_2;

use crate::gate::Seconds;

pub(super) const FINEST_GAP: Seconds = 1e-5;
const WIDEST_GAP: Seconds = 20.0;

/// The attempts in a round. One refusal a round is the price of knowing where the limit is.
pub(super) const ROUND: f64 = 24.0;

/// A round needs fewer attempts if they would take longer than this, so a slow pace recovers.
pub(super) const LONGEST_ROUND: Seconds = 15.0;

/// The rate grows by this share a round, times one more than the square of the rounds so far.
const GROWTH: f64 = 0.05;

/// From this round on, the rate doubles in each.
const DOUBLING_ROUND: f64 = 4.0;

/// When the server is back and has shown no limit, calls go with this gap.
const REOPENING_GAP: Seconds = 0.008;

/// That gap halves in this time.
const REOPENING_ROUND: Seconds = 0.1;

/// A search doubles the rate after this many attempts. Any quicker would blur where it is refused.
pub(super) const SEARCH_ROUND: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::gate) struct Pace {
    pub(in crate::gate) gap: Seconds,
    /// A round is over when it has had both this many attempts and this much time.
    pub(in crate::gate) round_attempts: f64,
    pub(in crate::gate) round_time: Seconds,
    pub(in crate::gate) rounds: f64,
}

impl Pace {
    pub(super) fn new(gap: Seconds, round_attempts: f64, round_time: Seconds) -> Self {
        let gap = gap.clamp(FINEST_GAP, WIDEST_GAP);
        let round_attempts = round_attempts.min(LONGEST_ROUND / gap).max(SEARCH_ROUND);
        Self { gap, round_attempts, round_time, rounds: 0.0 }
    }

    /// After an outage, or where the window is what binds.
    pub(in crate::gate) fn reopening(patience: Seconds) -> Self {
        Self::doubling(REOPENING_GAP, patience.max(REOPENING_ROUND))
    }

    pub(super) fn doubling(gap: Seconds, round_time: Seconds) -> Self {
        Self { rounds: DOUBLING_ROUND, ..Self::new(gap, SEARCH_ROUND, round_time) }
    }

    pub(super) fn is_searching(&self) -> bool {
        self.rounds >= DOUBLING_ROUND
    }

    /// Notes one more attempt, `elapsed` after the one before.
    pub(super) fn advance(&mut self, elapsed: Seconds) {
        let step = (1.0 / self.round_attempts).min(elapsed / self.round_time);
        self.rounds += step;
        let growth = (GROWTH * (1.0 + self.rounds.powi(2))).min(LN_2);
        self.gap /= (growth * step).exp();
    }
}
