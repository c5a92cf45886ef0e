//! The time between two attempts, which shrinks for as long as none is refused.
//!
//! It shrinks by rounds, as CUBIC's window grows: slowly near the last known limit, and faster and
//! faster once that is far behind.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::cycle::Review;
use crate::gate::Seconds;

pub(super) const FINEST_GAP: Seconds = 1e-5;
const WIDEST_GAP: Seconds = 20.0;

/// The attempts in a round. One refusal a round is the price of knowing where the limit is.
const ROUND: f64 = 24.0;

/// A round needs fewer attempts if they would take longer than this, so a very slow pace recovers.
const LONGEST_ROUND: Seconds = 60.0;

/// The rate grows by this share a round, times one more than the square of the rounds so far.
const GROWTH: f64 = 0.06;

/// From this round on, the rate doubles in each.
const DOUBLING_ROUND: f64 = 4.0;

/// When the server is back and has shown no limit, calls go with this gap.
const REOPENING_GAP: Seconds = 0.008;

/// That gap halves in this time.
const REOPENING_ROUND: Seconds = 0.1;

/// A search starts at this many times the least possible rate.
const SEARCH_START: f64 = 1.4;

/// A search's starting rate also gains this many attempts per pause length, so it is never zero.
const SEARCH_HEAD_START: f64 = 2.0;

/// After a long pause it starts at this many times the least rate, so that a fixed window is used up early.
const LONG_SEARCH_START: f64 = 6.0;

/// A search doubles the rate after this many attempts. Any quicker would blur where it is refused.
const SEARCH_ROUND: f64 = 2.0;

/// It crosses all possible rates in about this many pauses.
const SEARCH_PAUSES: f64 = 1.5;

/// A round of it lasts at least this share of a pause, so that its refusal can be placed.
const SHORTEST_SEARCH_ROUND: f64 = 0.17;

/// Where a refusal costs a pause, the rate stays at this share of the limit.
const HEADROOM: f64 = 0.95;

/// Where a refusal costs a pause, a round lasts this many times that cost, so probing wastes
/// little.
const COSTS_A_ROUND: f64 = 8.0;

/// A limit that is met again where it was makes rounds twice as long, up to this many times that cost.
const MOST_COSTS_A_ROUND: f64 = 32.0;

/// A limit counts as unchanged if it is met again after a number of rounds in this range.
const SAME_LIMIT: Range<f64> = 0.5..2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "crate::gate::format::PaceV1", into = "crate::gate::format::PaceV1")
)]
pub(in crate::gate) struct Pace {
    pub(in crate::gate) gap: Seconds,
    /// A round is over when it has had both this many attempts and this much time.
    pub(in crate::gate) round_attempts: f64,
    pub(in crate::gate) round_time: Seconds,
    pub(in crate::gate) rounds: f64,
}

impl Pace {
    fn new(gap: Seconds, round_attempts: f64, round_time: Seconds) -> Self {
        Self { gap: gap.clamp(FINEST_GAP, WIDEST_GAP), round_attempts, round_time, rounds: 0.0 }
    }

    /// After refusals that cost no pause: toward the rate that the server accepted in the cycle.
    pub(super) fn following(before: Option<Self>, cycle: &Review) -> Self {
        if cycle.accepted == 0.0 {
            return Self::new(
                cycle.recovery.probe_gap().max(REOPENING_GAP),
                ROUND,
                cycle.round_time(),
            );
        }
        // The rarer the refusals, the more weight the previous pace keeps against the cycle's
        // mean.
        let weight = (ROUND * cycle.refused / cycle.accepted).min(1.0);
        let gap = cycle.recovery.gap.powf(1.0 - weight) * cycle.mean_gap.powf(weight);
        let rounds = before.map_or(0.0, |it| it.rounds.min(DOUBLING_ROUND)) * (1.0 - weight);
        Self {
            rounds,
            ..Self::new(gap, (cycle.accepted * weight / 2.0).max(ROUND), cycle.round_time())
        }
    }

    /// After an outage, or where the window is what binds. It starts where it was `before`, if anywhere.
    pub(super) fn reopening(before: Option<Self>, cycle: &Review) -> Self {
        let gap = before.map_or(REOPENING_GAP, |_| cycle.recovery.probe_gap());
        Self::doubling(gap, cycle.patience.max(REOPENING_ROUND))
    }

    /// Looks for the limit that has ended this cycle.
    pub(super) fn searching(cycle: &Review) -> Self {
        let pause = cycle.length;
        let factor = if cycle.has_long_pause() { LONG_SEARCH_START } else { SEARCH_START };
        let start = factor * cycle.least_rate() + SEARCH_HEAD_START / pause;
        let doublings = (1.0 + pause / cycle.load.busiest(pause).0).log2().max(1.0);
        let round = (SEARCH_PAUSES / doublings).max(SHORTEST_SEARCH_ROUND) * pause;
        Self::doubling(1.0 / start, round.max(cycle.patience))
    }

    fn doubling(gap: Seconds, round_time: Seconds) -> Self {
        Self { rounds: DOUBLING_ROUND, ..Self::new(gap, SEARCH_ROUND, round_time) }
    }

    pub(super) fn is_searching(&self) -> bool {
        self.round_attempts < ROUND
    }

    /// Stays just under a limit of this `rate`, at which a refusal would `cost` so much time.
    pub(super) fn below(rate: f64, before: Option<Self>, cycle: &Review, cost: Seconds) -> Self {
        let gap = (1.0 / (HEADROOM * rate)).max(cycle.recovery.probe_gap());
        let confirmed = before.filter(|it| !it.is_searching() && SAME_LIMIT.contains(&it.rounds));
        let doubled = confirmed.map_or(0.0, |it| 2.0 * it.round_time);
        Self::new(gap, ROUND, doubled.max(COSTS_A_ROUND * cost).min(MOST_COSTS_A_ROUND * cost))
    }

    /// Notes one more attempt, `elapsed` after the one before.
    pub(super) fn advance(&mut self, elapsed: Seconds) {
        let step = (1.0 / self.round_attempts)
            .max(elapsed.min(self.gap) / LONGEST_ROUND)
            .min(elapsed / self.round_time);
        self.rounds += step;
        let growth = (GROWTH * (1.0 + self.rounds.powi(2))).min(LN_2);
        self.gap /= (growth * step).exp();
    }
}
