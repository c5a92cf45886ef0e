//! What happened from the end of one recovery to the end of the next.

use super::history::{History, Load};
use super::{Pace, TICK};
use crate::gate::recovery::Recovery;
use crate::gate::{Seconds, Ticket};

/// A recovery that took this long was an outage of some kind.
const OUTAGE: Seconds = 0.2;

/// At a slow pace it must also have lasted for this many gaps between attempts.
const OUTAGE_GAPS: f64 = 4.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::gate) struct Cycle {
    /// The number of the last attempt before it.
    pub(in crate::gate) after: u64,
    pub(in crate::gate) refused: u64,
    /// How long calls were being sent or held, before the recovery.
    pub(in crate::gate) time: Seconds,
    pub(in crate::gate) history: History,
    /// The attempts accepted in the earlier cycles since the last outage, and the time that they took.
    pub(super) earlier: (f64, Seconds),
}

/// What a finished cycle shows.
#[derive(Clone, Debug)]
pub(super) struct Review {
    pub(super) recovery: Recovery,
    /// The attempt that ended the recovery.
    pub(super) probe: Ticket,
    pub(super) accepted: f64,
    pub(super) refused: f64,
    /// The mean time between accepted attempts.
    pub(super) mean_gap: Seconds,
    /// A rate that the server has certainly kept up, if it had nothing saved when the cycle began.
    pub(super) kept_up: f64,
    pub(super) load: Load,
    /// About how long the server refused.
    pub(super) length: Seconds,
    pub(super) was_outage: bool,
    /// The time in which a refusal is back.
    pub(super) patience: Seconds,
}

impl Cycle {
    /// Ends this cycle just before the `probe`, which starts the next.
    pub(super) fn restart(
        &mut self,
        recovery: &Recovery,
        is_down: bool,
        length: Seconds,
        probe: &Ticket,
        pace: Option<Pace>,
        patience: Seconds,
    ) -> Review {
        let after = probe.number.saturating_sub(1);
        let accepted = after.saturating_sub(self.after.saturating_add(self.refused)) as f64;
        let was_outage =
            is_down && length > OUTAGE.max(OUTAGE_GAPS * pace.map_or(0.0, |it| it.gap));
        // An outage that ends a fixed window is the price of all that was accepted in that window.
        let so_far = (self.earlier.0 + accepted, self.earlier.1 + self.time + length);
        let (count, time) = if was_outage { so_far } else { (accepted, self.time + length) };
        // Some attempts that were on their way when the first was refused may have been accepted.
        let mut first = recovery.first;
        let number = self.after.saturating_add(accepted as u64 + 1);
        if is_down && number > first.number {
            first.number = number;
            first.at += (recovery.last_refusal - recovery.since).min(patience);
        }
        let review = Review {
            recovery: *recovery,
            probe: *probe,
            accepted,
            refused: self.refused as f64,
            mean_gap: time.max(0.0) / count.max(1.0),
            kept_up: (accepted - 1.0) / (probe.at - self.history.start().unwrap_or(0.0)).max(TICK),
            load: self.history.load(&first),
            length: length.max(TICK),
            was_outage,
            patience,
        };
        *self = Self {
            after,
            refused: 0,
            time: recovery.last_sent - probe.at,
            history: History::starting_with(probe),
            earlier: if was_outage { (0.0, 0.0) } else { so_far },
        };
        review
    }
}

impl Review {
    /// Whether the server accepted a request as soon as fewer were in flight, which indicates a
    /// concurrency limit.
    pub(super) fn was_full(&self) -> bool {
        self.probe.level < self.recovery.level && self.recovery.is_still_full()
    }

    /// Whether the server stopped for more than a rounded-up second: to a window's end, or for a block.
    pub(super) fn is_long(&self) -> bool {
        if self.recovery.pause > 0.0 { self.recovery.pause > 1.0 } else { self.length > 1.0 }
    }

    /// The rate that repeating the cycle's busiest stretch and its recovery would give.
    pub(super) fn least_rate(&self) -> f64 {
        self.load.rate_with_pause(self.length)
    }

    /// The rate at which the refusals began.
    pub(super) fn refused_rate(&self) -> f64 {
        1.0 / self.recovery.gap.max(super::pace::FINEST_GAP)
    }
}
