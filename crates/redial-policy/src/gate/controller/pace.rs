//! The time between two attempts, which shrinks for as long as none is refused.

use std::f64::consts::LN_2;

use crate::gate::{BRIEF, Seconds};

/// A finer gap holds nothing back, so the pace ends there.
pub(super) const FINEST_GAP: Seconds = 1e-5;

/// The attempts in a round. One refusal a round is the price of knowing where the limit is.
pub(super) const ROUND: f64 = 45.0;

/// A round needs fewer attempts if they would take longer than this, so a slow pace recovers. No gap
/// is longer either.
const LONGEST_ROUND: Seconds = 20.0;

/// The rate grows by this share a round, times one more than the square of the rounds so far.
const GROWTH: f64 = 0.04;

/// A search starts as if so many rounds had passed with no refusal.
const SEARCH_ROUNDS: f64 = 4.0;

/// Each of its rounds lasts at least this share of what a refusal costs.
pub(super) const SEARCH_SPEED: f64 = 0.33;

/// Calls that have waited for a server go again at this rate, and not all at once.
const REOPENING_RATE: f64 = 125.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::gate) struct Pace {
    pub(in crate::gate) gap: Seconds,
    /// A round is over when it has had both this many attempts and this much time.
    pub(in crate::gate) round: (f64, Seconds),
    pub(in crate::gate) rounds: f64,
}

impl Pace {
    /// A refusal must be back well within a round, or the pace would overshoot.
    pub(super) fn new(rate: f64, attempts: f64, time: Seconds, patience: Seconds) -> Self {
        let gap = (1.0 / rate).clamp(FINEST_GAP, LONGEST_ROUND);
        let round = (attempts.min(LONGEST_ROUND / gap).max(1.0), time.max(2.0 * patience));
        Self { gap, round, rounds: 0.0 }
    }

    /// A pace that soon doubles in each round, where a refusal has this `cost`.
    pub(super) fn search(rate: f64, cost: Seconds, patience: Seconds) -> Self {
        Self { rounds: SEARCH_ROUNDS, ..Self::new(rate, 1.0, SEARCH_SPEED * cost, patience) }
    }

    /// When the server is back and has shown no limit, or where the window is what binds.
    pub(in crate::gate) fn reopening(patience: Seconds) -> Self {
        Self::search(REOPENING_RATE, 2.0 * BRIEF, patience)
    }

    pub(super) fn is_searching(&self) -> bool {
        self.rounds >= SEARCH_ROUNDS
    }

    /// Notes one more attempt, `elapsed` after the one before.
    pub(super) fn advance(&mut self, elapsed: Seconds) {
        let step = (1.0 / self.round.0).min(elapsed / self.round.1);
        self.rounds += step;
        let growth = (GROWTH * (1.0 + self.rounds.powi(2))).min(LN_2);
        self.gap /= (growth * step).exp();
    }
}
