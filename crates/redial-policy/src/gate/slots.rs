//! A learnt limit on requests in flight, which is tested now and then with one more.

use super::cycle::Setback;
use super::{Rank, Seconds, Ticket};

/// The most attempts between two such probes.
const RAREST: u64 = 30;

/// A probe that cost a pause is not repeated for this many times as long.
const REST: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Slots {
    pub(super) count: u32,
    /// The probe that is out and has not been refused.
    pub(super) probe: Option<Ticket>,
    /// The next probe waits for both this attempt and this time.
    pub(super) next_probe: (u64, Seconds),
    /// The probes in a row that were accepted, or refused.
    pub(super) accepted: u32,
    pub(super) refused: u32,
}

impl Slots {
    /// The limit that a setback has shown, given the one that was believed before it.
    pub(super) fn after(earlier: Option<Self>, setback: &Setback, witness: &Ticket) -> Self {
        let count = earlier.map_or(u32::MAX, |it| it.count - 1).min(setback.level).max(1);
        let rest = earlier.map_or(0.0, |_| REST * setback.pause);
        let next_probe = (witness.number + 3, witness.at + rest);
        Self { count, probe: None, next_probe, accepted: 0, refused: 0 }
    }

    /// The most that may be in flight once an attempt of this rank has gone.
    pub(super) fn room(&self, now: Seconds, rank: Rank, sent: u64) -> u32 {
        let due = self.probe.is_none() && sent >= self.next_probe.0 && now >= self.next_probe.1;
        self.count.saturating_add((due && rank == Rank::First).into())
    }

    pub(super) fn sent(&mut self, ticket: &Ticket) {
        if ticket.level >= self.count {
            self.probe = Some(*ticket);
        }
    }

    pub(super) fn accepted(&mut self, ticket: &Ticket) {
        if self.take_probe(ticket) {
            self.count = self.count.saturating_add((1 + self.accepted / 2).min(1 + self.count / 8));
            self.accepted += 1;
        }
    }

    /// Returns whether it was a probe, whose refusal is expected and says nothing new.
    pub(super) fn refused(&mut self, ticket: &Ticket, pause: Seconds) -> bool {
        let was_probe = self.take_probe(ticket);
        if was_probe {
            (self.accepted, self.refused) = (0, (self.refused + 1).min(4));
            let attempts = (10 * u64::from(self.refused)).min(RAREST);
            self.next_probe =
                (ticket.number + attempts, ticket.at + pause * REST * f64::from(self.refused));
        }
        was_probe
    }

    fn take_probe(&mut self, ticket: &Ticket) -> bool {
        self.probe.take_if(|probe| probe.number == ticket.number).is_some()
    }
}
