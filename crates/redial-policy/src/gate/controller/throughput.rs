//! The rate at which the server accepts attempts, and the pace that follows from it where a refusal
//! costs only a request.

use super::cycle::{DEEPEST_FALL, FEW, Review};
use super::pace::{Pace, ROUND};

/// Each cut leaves this share of the weight of what was measured before it.
const RETAINED: f64 = 0.7;

/// The old mean stands for at most this many times as long as a new cycle, or one that a crawl has
/// left would outweigh every quick cycle after it.
const LONGEST_PAST: f64 = 8.0;

/// Another client's load can end at any moment. So weak evidence at most halves the rate, or takes
/// it down to this.
const STARVED_RATE: f64 = 10.0;

/// A pace that has grown for a whole round is far above the cycle's mean. It is cut only so far that
/// this many attempts make up for the time that the refusal has cost.
const LAST_STEPS: f64 = 3.0;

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
            let kept = kept.min(LONGEST_PAST * cycle.time * self.rate);
            weight = kept + cycle.accepted;
            rate = weight / (cycle.time + if kept > 0.0 { kept / self.rate } else { 0.0 });
        }
        if cycle.is_weak() {
            let halved = if self.rate > 0.0 { self.rate / 2.0 } else { STARVED_RATE };
            rate = rate.max(halved.min(STARVED_RATE));
        }
        let is_long_silence = cycle.is_outage() && cycle.length * self.rate > FEW;
        let is_crowded_out = is_long_silence && cycle.is_crowded_out(rate, self.rate);
        self.set(rate, weight);
        if is_crowded_out {
            return Pace::search(rate, cycle.length, cycle.patience);
        }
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
        if self.cuts > SETTLING {
            // After a weak cycle the rate is a guess, which may be far above what the server takes.
            let seen = if cycle.is_weak() { cycle.accepted / cycle.time } else { self.rate };
            self.best = self.best.max(self.rate.min(seen));
        }
        if self.cuts <= SETTLING || 1.0 / pace.gap >= DEEPEST_FALL * self.best {
            return pace;
        }
        *self = Self { rate: self.best, best: DOUBT * self.best, ..Self::default() };
        Pace::search(self.rate, cycle.recovery.pause, cycle.patience)
    }
}
