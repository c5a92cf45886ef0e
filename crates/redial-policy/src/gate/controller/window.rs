//! A learnt limit on requests in flight, which is tested now and then with one more.

use super::cycle::Review;
use crate::gate::{Rank, Seconds, Ticket, Traffic};

/// The attempts before the first probe, which comes soon since the window may be a false one.
const FIRST_PROBE: u64 = 3;

/// Each probe that is refused puts this many more attempts between two probes.
const PROBE_SPACING: u64 = 10;

/// The most attempts between two probes, so that a limit which has risen is still found.
const RAREST_PROBE: u64 = 40;

/// A probe that cost a pause is not repeated for this many such pauses, times the refusals in a row.
const PAUSES_OF_REST: f64 = 8.0;

/// Further refusals in a row make the rest no longer.
const MOST_RESTS: u32 = 4;

/// If nothing has been sent for this long, as behind long streams, a probe need not wait for more attempts.
const STANDSTILL: Seconds = 2.0;

/// Each probe that is refused multiplies that time by this.
const STANDSTILL_FACTOR: f64 = 4.0;

/// A window grows by at most this part of itself at a time, since all beyond the limit are refused.
const MOST_GROWTH: u32 = 4;

/// A refusal with less than this share of the window in flight is not for want of slots.
const DEEPEST_CUT: f64 = 0.3;

/// After this many cuts in a row, refusals are no longer blamed on concurrency: cutting has not
/// helped.
const MOST_CUTS: u32 = 2;

/// A window that has been filled this often with no refusal is no coincidence.
const PROOF: u64 = 6;

/// A new window below this size is often a coincidence, so its first probe is not delayed.
const SMALL: u32 = 4;

/// One slot is left free this often, for any other client of the same limit.
const YIELD_EVERY: Seconds = 50.0;

/// How long that slot stays free: slightly more than the longest gap between another gate's
/// probes.
const YIELD: Seconds = 3.2;

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// How often it has been cut since a probe last showed it to be right.
    pub(in crate::gate) cuts: u32,
    /// The window counts as confirmed once attempts up to this number have gone unrefused.
    pub(in crate::gate) proven_after: u64,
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
        let rest =
            if size < SMALL && before.is_none() { 0.0 } else { PAUSES_OF_REST * recovery.pause };
        Self {
            size,
            known: size,
            probe: None,
            is_blurred: false,
            next_probe: (probe.number + FIRST_PROBE, probe.at + rest),
            last_gap: 0.0,
            yields_until: before.map_or(0.0, |it| it.yields_until),
            accepted: 0,
            refused: 0,
            cuts: before.map_or(0, |it| it.cuts + 1),
            proven_after: before
                .map_or(probe.number + PROOF * (u64::from(level) + FIRST_PROBE), |it| {
                    it.proven_after
                }),
        }
    }

    /// Whether this refusal can mean that there are fewer slots than there were.
    pub(super) fn may_have_shrunk(&self, refused: &Ticket) -> bool {
        let is_near = f64::from(refused.level) >= DEEPEST_CUT * f64::from(self.size);
        is_near && self.cuts < MOST_CUTS && refused.number > self.proven_after
    }

    /// When there is room for an attempt of this rank, in the window or as a probe beyond it.
    pub(in crate::gate) fn room_at(&self, rank: Rank, traffic: &Traffic) -> Seconds {
        let (probe_after, probe_at) = self.next_probe;
        let standstill =
            traffic.last_sent + STANDSTILL * STANDSTILL_FACTOR.powi(self.refused as i32);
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

    /// Leaves one slot free from time to time. A client that refills every slot at once would
    /// starve other clients of the same limit.
    pub(in crate::gate) fn yield_if_due(&mut self, now: Seconds, in_flight: u32) {
        if self.yields_until == 0.0 {
            self.yields_until = now;
        }
        if now >= self.yields_until + YIELD_EVERY && self.size.checked_sub(in_flight) == Some(1) {
            self.yields_until = now + YIELD;
        }
    }

    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds) {
        self.last_gap = elapsed;
        if ticket.level >= self.size {
            (self.probe, self.is_blurred) = (Some(*ticket), false);
            if self.accepted == 0 {
                self.known = self.size;
            }
        }
    }

    pub(in crate::gate) fn slot_freed(&mut self) {
        self.is_blurred = true;
    }

    /// Returns whether the server has just shown that there never was such a limit.
    pub(super) fn accepted(&mut self, ticket: &Ticket) -> bool {
        if self.probe.take_if(|probe| probe.number == ticket.number).is_none() {
            return false;
        }
        let growth = self.accepted.saturating_add(1).min(1 + self.size / MOST_GROWTH);
        self.size = self.size.saturating_add(growth);
        (self.accepted, self.next_probe.1) = (self.accepted.saturating_add(1), 0.0);
        if !self.is_blurred {
            self.known = self.known.max(ticket.level.saturating_add(1));
        }
        self.refused == 0 && !self.is_blurred
    }

    /// Shrinks the window after a refused probe. Returns whether the attempt exceeded the known
    /// size, in which case the refusal says nothing about the rate.
    pub(super) fn refused(&mut self, ticket: &Ticket, pause: Seconds) -> bool {
        self.probe.take_if(|probe| probe.number == ticket.number);
        // A window that has run far ahead of the level was not what held the attempts back.
        if ticket.level < self.known.max(self.size / 2) {
            return false;
        }
        self.size = self.size.min(ticket.level).max(1);
        (self.accepted, self.refused, self.cuts) =
            (0, self.refused.saturating_add(1).min(MOST_RESTS), 0);
        let attempts = (PROBE_SPACING * u64::from(self.refused)).min(RAREST_PROBE);
        self.next_probe = (
            ticket.number + attempts,
            ticket.at + pause * PAUSES_OF_REST * f64::from(self.refused),
        );
        true
    }
}
