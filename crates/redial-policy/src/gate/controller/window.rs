//! A learnt limit on requests in flight, which is tested now and then with one more.

use super::cycle::Review;
use super::stops::STOPS_A_PROBE;
use crate::gate::scheduler::FURTHEST_PROBES;
use crate::gate::{BRIEF, Rank, Seconds, Ticket, Traffic};

/// The attempts before the first probe, which comes soon since the window may be a false one.
const FIRST_PROBE: u64 = 3;

/// A probe that cost only a request is not repeated for this long. If nothing at all has been sent
/// for that time, as behind long streams, a probe need not wait for more attempts.
const LEAST_REST: Seconds = 2.0;

/// Each refused probe doubles the waits for the next, but only so often, so that a limit which has risen is found.
const MOST_DOUBLINGS: u32 = 4;

/// One slot is left free for this share of the time, for any other client of the same limit.
const YIELD_SHARE: f64 = 0.06;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::gate) struct Window {
    pub(in crate::gate) size: u32,
    /// Its size before the latest probes. Refusals beyond that are expected.
    pub(in crate::gate) known: u32,
    /// The probe that is out and has not been refused.
    pub(in crate::gate) probe: Option<Ticket>,
    /// The next probe waits for both this attempt and this time.
    pub(in crate::gate) next_probe: (u64, Seconds),
    /// The probes in a row that were accepted, and all that were refused.
    pub(in crate::gate) accepted: u32,
    pub(in crate::gate) refused: u32,
    /// Until when one slot was last left free.
    pub(super) yields_until: Seconds,
}

impl Window {
    /// The window for a server that was full at this `size`, given the one believed `before`.
    pub(super) fn after(before: Option<Self>, size: u32, cycle: &Review) -> Self {
        let Ticket { number, at, .. } = cycle.probe;
        let next_probe = (number + FIRST_PROBE, at + STOPS_A_PROBE * cycle.recovery.pause);
        let yields_until = before.map_or(at, |it| it.yields_until);
        Self { size, known: size, next_probe, yields_until, ..Self::default() }
    }

    /// When there is room for an attempt of this rank, in the window or as a probe beyond it.
    pub(in crate::gate) fn room_at(&self, rank: Rank, traffic: &Traffic) -> Seconds {
        let (probe_after, probe_at) = self.next_probe;
        let standstill = traffic.last_sent + LEAST_REST * (self.backoff() as f64).powi(2);
        match self.size.saturating_sub(traffic.in_flight) {
            2.. => 0.0,
            1 => self.yields_until,
            _ if self.probe.is_some() || rank == Rank::Last => f64::INFINITY,
            _ if traffic.sent >= probe_after && rank == Rank::First => probe_at.min(standstill),
            _ => standstill,
        }
    }

    /// Leaves one slot free now and then, for a little longer than lies between another client's
    /// probes. A client that refills every slot at once would starve that one.
    pub(in crate::gate) fn yield_if_due(&mut self, now: Seconds, in_flight: u32) {
        let length = FURTHEST_PROBES + BRIEF;
        let is_last_slot = self.size.checked_sub(in_flight) == Some(1);
        if is_last_slot && now >= self.yields_until + length / YIELD_SHARE {
            self.yields_until = now + length;
        }
    }

    pub(super) fn sent(&mut self, ticket: &Ticket) {
        if ticket.level >= self.size {
            self.probe = Some(*ticket);
            if self.accepted == 0 {
                self.known = self.size;
            }
        }
    }

    /// Grows after an accepted probe, and faster for each in a row.
    pub(in crate::gate) fn accepted(&mut self, ticket: &Ticket) {
        if self.probe.take_if(|probe| probe.number == ticket.number).is_some() {
            self.accepted = self.accepted.saturating_add(1);
            self.size = self.size.saturating_add(self.accepted);
            self.next_probe.1 = 0.0;
        }
    }

    /// Shrinks the window after a refused probe. Returns whether the attempt exceeded the known
    /// size, in which case the refusal says nothing about the rate.
    pub(in crate::gate) fn refused(&mut self, ticket: &Ticket, pause: Seconds) -> bool {
        self.probe.take_if(|probe| probe.number == ticket.number);
        if ticket.level < self.known {
            return false;
        }
        let rest = (STOPS_A_PROBE * pause * self.backoff() as f64).max(LEAST_REST);
        self.size = self.size.min(ticket.level).max(1);
        (self.accepted, self.refused) = (0, self.refused.saturating_add(1));
        self.next_probe = (ticket.number + FIRST_PROBE * self.backoff(), ticket.at + rest);
        true
    }

    fn backoff(&self) -> u64 {
        1 << self.refused.min(MOST_DOUBLINGS)
    }
}
