//! A learnt limit on requests in flight, which is tested now and then with one more.

use super::cycle::Review;
use crate::gate::scheduler::FURTHEST_PROBES;
use crate::gate::{Rank, Seconds, Ticket, Traffic};

/// The attempts before the first probe, which comes soon since the window may be a false one.
const FIRST_PROBE: u64 = 3;

/// The most attempts between two probes, so that a limit which has risen is still found.
const RAREST_PROBE: u64 = 40;

/// A probe that cost a pause is not repeated for this many such pauses, times the refusals in a row.
const PAUSES_OF_REST: f64 = 8.0;

/// One that cost only a request is not repeated for this long.
const LEAST_REST: Seconds = 2.0;

/// Further refusals in a row make the rest no longer.
const MOST_RESTS: u32 = 4;

/// If nothing has been sent for this long, as behind long streams, a probe need not wait for more attempts.
const STANDSTILL: Seconds = 2.0;

/// Each probe that is refused multiplies that time by this.
const STANDSTILL_FACTOR: f64 = 4.0;

/// A window grows by at most this part of itself at a time, since all beyond the limit are refused.
const MOST_GROWTH: u32 = 4;

/// One slot is left free for this share of the time, for any other client of the same limit.
const YIELD_SHARE: f64 = 0.06;

/// It stays free for a little longer than the time between that client's probes.
const YIELD_TIME: Seconds = FURTHEST_PROBES + 0.2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::gate) struct Window {
    pub(in crate::gate) size: u32,
    /// The most that the server is known to have had at once. Refusals beyond that are expected.
    pub(in crate::gate) known: u32,
    /// The probe that is out and has not been refused.
    pub(in crate::gate) probe: Option<Ticket>,
    /// A request has finished since the probe was sent, so the probe may just have taken its slot.
    pub(in crate::gate) is_blurred: bool,
    /// The next probe waits for both this attempt and this time.
    pub(in crate::gate) next_probe: (u64, Seconds),
    /// The probes in a row that were accepted, or refused.
    pub(in crate::gate) accepted: u32,
    pub(in crate::gate) refused: u32,
    /// The time between the last two attempts.
    pub(in crate::gate) last_gap: Seconds,
    /// Until when one slot was last left free, or 0 until the window is first used.
    pub(in crate::gate) yields_until: Seconds,
}

impl Window {
    /// The window for a server that was full at this `level`, given the one believed `before`.
    pub(super) fn after(before: Option<Self>, level: u32, cycle: &Review) -> Self {
        let Review { recovery, probe, .. } = cycle;
        let size = before.map_or(u32::MAX, |it| it.known.saturating_sub(1)).min(level).max(1);
        let rest = PAUSES_OF_REST * recovery.pause;
        Self {
            size,
            known: size,
            next_probe: (probe.number + FIRST_PROBE, probe.at + rest),
            yields_until: before.map_or(0.0, |it| it.yields_until),
            ..Self::default()
        }
    }

    /// When there is room for an attempt of this rank, in the window or as a probe beyond it.
    pub(in crate::gate) fn room_at(&self, rank: Rank, traffic: &Traffic) -> Seconds {
        let (probe_after, probe_at) = self.next_probe;
        let standstill = traffic.last_sent
            + STANDSTILL * STANDSTILL_FACTOR.powi(self.refused.min(MOST_RESTS) as i32);
        // Halfway between two attempts, so that a limit on bursts is not taken for one on slots.
        let halfway = traffic.last_sent + self.last_gap / 2.0;
        match self.size.saturating_sub(traffic.in_flight) {
            2.. => 0.0,
            1 => self.yields_until,
            _ if self.probe.is_some() || rank == Rank::Last => f64::INFINITY,
            _ if traffic.sent >= probe_after && rank == Rank::First => {
                probe_at.max(halfway).min(standstill)
            }
            _ => standstill,
        }
    }

    /// Leaves one slot free now and then. A client that refills every slot at
    /// once would starve other clients of the same limit.
    pub(in crate::gate) fn yield_if_due(&mut self, now: Seconds, in_flight: u32) {
        if self.yields_until == 0.0 {
            self.yields_until = now;
        }
        if now >= self.yields_until + YIELD_TIME / YIELD_SHARE
            && self.size.checked_sub(in_flight) == Some(1)
        {
            self.yields_until = now + YIELD_TIME;
        }
    }

    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds) {
        self.last_gap = elapsed;
        if ticket.level >= self.size {
            self.probe = Some(*ticket);
            self.is_blurred = false;
            if self.accepted == 0 {
                self.known = self.size;
            }
        }
    }

    /// Grows after an accepted probe, and faster for each in a row.
    pub(in crate::gate) fn accepted(&mut self, ticket: &Ticket) {
        if self.probe.take_if(|probe| probe.number == ticket.number).is_some() {
            self.accepted = self.accepted.saturating_add(1);
            self.size = self.size.saturating_add(self.accepted.min(1 + self.size / MOST_GROWTH));
            self.next_probe.1 = 0.0;
            if !self.is_blurred {
                self.known = self.known.max(ticket.level.saturating_add(1));
            }
        }
    }

    /// Shrinks the window after a refused probe. Returns whether the attempt exceeded the known
    /// size, in which case the refusal says nothing about the rate.
    pub(super) fn refused(&mut self, ticket: &Ticket, pause: Seconds) -> bool {
        self.probe.take_if(|probe| probe.number == ticket.number);
        if ticket.level < self.known {
            return false;
        }
        self.size = self.size.min(ticket.level).max(1);
        self.accepted = 0;
        self.refused = self.refused.saturating_add(1);
        let attempts =
            (u64::from(self.size).max(FIRST_PROBE) * u64::from(self.refused)).min(RAREST_PROBE);
        self.next_probe = (
            ticket.number + attempts,
            ticket.at
                + (pause * PAUSES_OF_REST * f64::from(self.refused.min(MOST_RESTS)))
                    .max(LEAST_REST),
        );
        true
    }
}
