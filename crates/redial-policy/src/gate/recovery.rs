//! The time from a refusal until the server accepts an attempt again.
//!
//! However many refusals fall in it, they are one event, for which the controller cuts once.

use super::{Seconds, TICK, Ticket};

/// Each refused probe puts attempts this much further apart, so that they cannot keep in step with a limit.
const SLOWDOWN: f64 = 1.06;

/// A refusal within this time is believed outright. A later one, such as a gateway's timeout, at most
/// doubles the estimate of the round trip.
const USUAL_ROUND_TRIP: Seconds = 0.5;

/// An attempt counts as accepted once it has gone unrefused for this many round trips.
const PATIENCE: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Recovery {
    pub(super) since: Seconds,
    /// The earliest attempt that was refused, with the level that the server had then.
    pub(super) first: Ticket,
    pub(super) last_refusal: Seconds,
    pub(super) last_sent: Seconds,
    /// The gap between attempts at which the refusals began.
    pub(super) gap: Seconds,
    /// How many others the server had when it last refused one.
    pub(super) level: u32,
    /// The server said that it has a limit.
    pub(super) is_limited: bool,
    /// The longest wait that it asked for.
    pub(super) pause: Seconds,
    /// The attempt whose acceptance ends the recovery.
    pub(super) probe: Option<Ticket>,
}

impl Recovery {
    pub(super) fn new(now: Seconds, first: &Ticket, gap: Seconds) -> Self {
        Self { since: now, first: *first, gap, ..Self::default() }
    }

    pub(super) fn sent(&mut self, ticket: &Ticket) {
        self.probe.get_or_insert(*ticket);
        self.last_sent = ticket.at;
    }

    pub(super) fn refused(&mut self, now: Seconds, ticket: &Ticket, others: u32) {
        if self.probe.take_if(|probe| probe == ticket).is_some() {
            self.gap *= SLOWDOWN;
        }
        if ticket.number < self.first.number {
            self.first = Ticket { level: self.first.level, ..*ticket };
        }
        (self.last_refusal, self.level) = (now, others.min(ticket.level));
    }

    /// Whether the refusals may be for want of a slot.
    pub(super) fn is_still_full(&self) -> bool {
        self.level >= self.first.level
    }

    /// Whether refusals have gone on for as long as any pause that they asked for.
    pub(super) fn has_outlasted_pause(&self) -> bool {
        self.last_refusal - self.since >= self.pause
    }

    pub(super) fn probe_gap(&self) -> Seconds {
        self.gap * SLOWDOWN
    }

    /// About how long the server refused, given the `probe` that it took.
    pub(super) fn length(
        &self,
        probe: &Ticket,
        was_down: bool,
        expected: Seconds,
        patience: Seconds,
    ) -> Seconds {
        let refusing = (self.last_refusal - self.since).max(0.0);
        // If every call was asleep, the server may have been back long before the probe went.
        let plausible =
            (2.0 * self.gap).max(refusing).max(self.pause).max(expected).max(2.0 * patience);
        let unseen = (probe.at - self.last_refusal).clamp(0.0, plausible);
        // Between two probes, it was back halfway on average.
        refusing + if was_down && self.pause.max(expected) == 0.0 { unseen / 2.0 } else { unseen }
    }
}

/// How long a refusal takes to come back.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RoundTrip(pub(super) Seconds);

impl RoundTrip {
    pub(super) fn sample(&mut self, took: Seconds) {
        let took = took.clamp(0.0, (3.0 * self.0).max(USUAL_ROUND_TRIP));
        self.0 = if self.0 == 0.0 { took } else { self.0.midpoint(took) };
    }

    /// How long an attempt must go unrefused to count as accepted, long before its answer is in.
    pub(super) fn patience(self) -> Seconds {
        PATIENCE * self.0 + 2.0 * TICK
    }
}
