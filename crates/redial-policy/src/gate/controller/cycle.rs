//! What happened from the end of one recovery to the end of the next.

use super::Pace;
use super::history::{History, Load};
use crate::gate::recovery::Recovery;
use crate::gate::{BRIEF, Seconds, TICK, Ticket};

/// At a slow pace, an outage lasts for at least this many gaps between attempts.
const OUTAGE_GAPS: f64 = 4.0;

/// The fewest accepted attempts from which the quota of a window is estimated.
pub(super) const FEW: f64 = 12.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::gate) struct Cycle {
    /// The number of the last attempt before it.
    pub(in crate::gate) after: u64,
    /// The attempts that were refused, or whose answer said nothing of the limit.
    pub(in crate::gate) refused: u64,
    /// Whether an answer has said nothing of the limit, so that its attempt may not have been accepted.
    pub(in crate::gate) has_doubts: bool,
    /// How long calls were being sent or held, before the recovery.
    pub(in crate::gate) time: Seconds,
    pub(in crate::gate) history: History,
}

/// What a finished cycle shows.
#[derive(Clone, Debug)]
pub(super) struct Review {
    pub(super) recovery: Recovery,
    /// The attempt that ended the recovery.
    pub(super) probe: Ticket,
    pub(super) accepted: f64,
    pub(super) refused: f64,
    pub(super) has_doubts: bool,
    /// How long it was busy, its recovery included.
    pub(super) time: Seconds,
    pub(super) load: Load,
    /// About how long the server refused.
    pub(super) length: Seconds,
    pub(super) was_outage: bool,
    /// The time in which a refusal is back.
    pub(super) patience: Seconds,
}

impl Cycle {
    /// Ends this cycle just before the `probe`, which starts the next. The stop was `expected` to last so long.
    pub(super) fn restart(
        &mut self,
        recovery: &Recovery,
        probe: &Ticket,
        pace: Option<Pace>,
        patience: Seconds,
        expected: Seconds,
    ) -> Review {
        let length = recovery.length(probe, expected, patience).max(TICK);
        let after = probe.number.saturating_sub(1);
        let accepted = after.saturating_sub(self.after.saturating_add(self.refused));
        let shortest_outage = BRIEF.max(OUTAGE_GAPS * pace.map_or(0.0, |it| it.gap));
        // Some attempts that were on their way when the first was refused may have been accepted.
        let mut first = recovery.first;
        let number = self.after.saturating_add(accepted).saturating_add(1);
        if recovery.is_down && number > first.number {
            first.number = number;
            first.at += (recovery.last_refusal - recovery.since).min(patience);
        }
        let review = Review {
            recovery: *recovery,
            probe: *probe,
            accepted: accepted as f64,
            refused: self.refused as f64,
            has_doubts: self.has_doubts,
            time: self.time + length,
            load: self.history.load(&first),
            length,
            was_outage: recovery.is_down && length > shortest_outage,
            patience,
        };
        *self = Self { after, time: recovery.last_sent - probe.at, ..Self::default() };
        self.history.sent(probe);
        review
    }
}

impl Review {
    pub(super) fn is_stop(&self) -> bool {
        self.recovery.pause > 0.0 || (self.was_outage && self.accepted >= FEW)
    }

    /// The rate that repeating the cycle's busiest stretch and its recovery would give.
    pub(super) fn least_rate(&self) -> f64 {
        let (time, count) = self.load.busiest(self.length);
        count / (time + self.length)
    }
}
