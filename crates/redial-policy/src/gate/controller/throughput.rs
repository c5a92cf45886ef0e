//! The rate at which the server accepts attempts, and the pace that follows from it where a refusal
//! costs only a request.

use super::cycle::Review;
use super::pace::{Pace, ROUND};

/// Each cut leaves this share of the weight of what was measured before it.
const RETAINED: f64 = 0.7;

/// Another client's load can end at any moment. So weak evidence at most halves the rate, or takes
/// it down to this.
const STARVED_RATE: f64 = 10.0;

/// The mean lags behind a pace that has grown for a whole round. So that pace only spreads the time
/// that the refusal has cost over this many attempts.
const LAST_STEPS: f64 = 3.0;

/// A fall to below this share of a known rate is more likely another client's doing than a new limit.
pub(super) const DEEPEST_FALL: f64 = 0.6;

/// Each search from the best rate lowers it by this factor, in case the limit has fallen.
const DOUBT: f64 = 0.88;

/// A real limit is found within so many cuts.
const SETTLING: u32 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::gate) struct Throughput {
    /// The accepted attempts a second, and how many attempts that rests on.
    pub(super) rate: f64,
    weight: f64,
    best: f64,
    /// The cuts since the last search from the best rate.
    cuts: u32,
}

impl Throughput {
    /// The accepted attempts a second, once a few have been measured.
    pub(in crate::gate) fn rate(&self) -> Option<f64> {
        (self.weight > 1.0).then_some(self.rate)
    }

    pub(super) fn set(&mut self, rate: f64, weight: f64) {
        (self.rate, self.weight) = (rate, weight.min(ROUND));
    }

    /// Adds a cycle to the mean, and gives the pace for the next. If the cycle `had_window`, the pace
    /// `before` was not what held attempts back.
    pub(super) fn follow(
        &mut self,
        cycle: &Review,
        before: Option<Pace>,
        had_window: bool,
    ) -> Pace {
        // With no pace, a cycle measures the server's burst. Only the recovery says anything of its rate.
        let (mut rate, mut weight) = (1.0 / (cycle.recovery.gap + cycle.length), 0.0);
        if let Some(Pace { rounds, .. }) = before {
            // The further the pace has grown, the less the old mean says.
            let kept = RETAINED * self.weight / (1.0 + rounds * rounds);
            weight = kept + cycle.accepted;
            rate = weight / (cycle.time + if kept > 0.0 { kept / self.rate } else { 0.0 });
        }
        if cycle.is_weak() {
            let halved = if self.rate > 0.0 { self.rate / 2.0 } else { STARVED_RATE };
            rate = rate.max(halved.min(STARVED_RATE));
        }
        self.set(rate, weight);
        if before.is_some_and(|pace| pace.rounds >= 1.0) && !had_window {
            // A server that was never down went on accepting, however long its refusals took to arrive.
            let gap = cycle.recovery.gap;
            let lost = if cycle.was_down { cycle.length } else { cycle.length.min(gap) };
            rate = rate.max(1.0 / (gap + lost / LAST_STEPS));
        }
        Pace::new(rate, self.weight, 0.0, cycle.patience)
    }

    /// Undoes cuts that do not help. Refusals that come at any pace, by chance or because of another
    /// client, would otherwise cut the `pace` without end.
    pub(super) fn rebound(&mut self, cycle: &Review, pace: Pace) -> Pace {
        self.cuts = self.cuts.saturating_add(1);
        if self.cuts > SETTLING && !(cycle.is_stop() && cycle.is_weak()) {
            self.best = self.best.max(self.rate);
        }
        if self.cuts <= SETTLING || 1.0 / pace.gap >= DEEPEST_FALL * self.best {
            return pace;
        }
        *self = Self { rate: self.best, best: DOUBT * self.best, ..Self::default() };
        Pace::search(self.rate, cycle.recovery.pause, cycle.patience)
    }
}
