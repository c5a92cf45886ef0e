//! The rate at which the server accepts attempts, and the pace that follows from it where a refusal
//! costs only a request.

use super::cycle::{FEW, Review};
use super::pace::{Pace, ROUND, SEARCH_ROUND};
use super::stops::SEARCH_SPEED;
use crate::gate::Seconds;

/// Each refusal leaves this share of the weight of what was measured before it.
const RETAINED: f64 = 0.7;

/// A cycle with few accepted attempts may measure another client's load, which can end at any
/// moment. So it at most doubles the mean gap, or widens it to this.
const STARVED_GAP: Seconds = 0.1;

/// Cuts that take the pace below this share of the best rate have not helped.
const DEEPEST_FALL: f64 = 0.65;

/// The search then starts at this multiple of the best rate, since some attempts will be refused.
const REBOUND: f64 = 2.0;

/// Each such search lowers the best rate by this factor, in case the limit has fallen.
const DOUBT: f64 = 0.9;

/// A real limit is found within so many cuts.
const SETTLING: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::gate) struct Throughput {
    /// The mean time between accepted attempts, and how many attempts that rests on.
    gap: Seconds,
    weight: f64,
    /// The highest accepted rate so far, which each rebound lowers by `DOUBT`.
    best: f64,
    cuts: u32,
}

impl Throughput {
    /// The accepted attempts a second, once a few have been measured.
    pub(in crate::gate) fn rate(&self) -> Option<f64> {
        Some(1.0 / self.gap).filter(|rate| rate.is_finite() && self.weight >= SEARCH_ROUND)
    }

    pub(super) fn set(&mut self, rate: f64, weight: f64) {
        self.gap = 1.0 / rate;
        self.weight = weight.min(ROUND);
    }

    /// Adds a cycle to the mean, and gives the pace for the next. If the cycle `had_window`, its pace
    /// was not what held attempts back.
    pub(super) fn follow(
        &mut self,
        cycle: &Review,
        before: Option<Pace>,
        had_window: bool,
    ) -> Pace {
        let (refused_gap, round_time) = (cycle.recovery.gap, 2.0 * cycle.patience);
        // With no pace, a cycle measures the server's burst. Only the recovery says anything of its rate.
        let (mut gap, mut weight) = (refused_gap + cycle.length, 0.0);
        let mut widest = gap;
        if let Some(Pace { rounds, round_attempts, .. }) = before {
            // The further the pace has grown, the less the old mean says.
            let growth = 1.0 + rounds * rounds;
            let kept = self.weight * RETAINED.powf(cycle.refused) / growth;
            weight = kept + cycle.accepted;
            gap = (kept * self.gap + cycle.time) / weight.max(1.0);
            // The mean lags behind a pace that has grown, so that pace gives up only its last steps.
            let last_steps = (round_attempts / growth).max(SEARCH_ROUND);
            widest = if rounds < 1.0 || had_window {
                gap
            } else {
                refused_gap + cycle.length / last_steps
            };
        }
        if cycle.accepted < FEW {
            gap = gap.min((2.0 * self.gap).max(STARVED_GAP));
        }
        // A starved mean that the pace has left far behind would pull it back down at the next refusal.
        if gap > (2.0 * widest).max(STARVED_GAP) {
            gap = widest;
            weight = weight.min(FEW);
        }
        self.set(1.0 / gap, weight);
        Pace::new(gap.min(widest), self.weight, round_time)
    }

    /// Undoes cuts that do not help. Refusals that come at any pace, by chance or because of another
    /// client, would otherwise cut it without end.
    pub(super) fn rebound(&mut self, cycle: &Review, pace: &Pace) -> Option<Pace> {
        self.cuts = self.cuts.saturating_add(1);
        if self.cuts <= SETTLING {
            return None;
        }
        // A few attempts between two stops show no rate that the server would keep up.
        if !cycle.is_stop() || cycle.accepted >= FEW {
            self.best = self.best.max(1.0 / self.gap);
        }
        (1.0 / pace.gap < DEEPEST_FALL * self.best).then(|| {
            self.set(self.best, 0.0);
            self.cuts = 0;
            self.best *= DOUBT;
            let round_time = (SEARCH_SPEED * cycle.recovery.pause).max(2.0 * cycle.patience);
            Pace::doubling(self.gap / REBOUND, round_time)
        })
    }
}
