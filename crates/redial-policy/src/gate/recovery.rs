//! The time from a refusal until the server accepts an attempt again.
//!
//! However many refusals fall in it, they are one event, for which the controller cuts once.

use super::{Rank, Seconds, Ticket};

/// While refusals come, attempts are this much further apart than those that met the first.
const SLOWDOWN: f64 = 1.1;

/// A refusal within this time is believed outright. A later one, such as a gateway's timeout, at most
/// doubles the estimate of the round trip.
const USUAL_ROUND_TRIP: Seconds = 0.5;

/// How far a longer sample moves that estimate.
const GAIN_UP: f64 = 0.5;

/// A shorter one moves it less, since too short an estimate takes refused attempts for accepted.
const GAIN_DOWN: f64 = 0.1;

/// An attempt counts as accepted once it has gone unrefused for this many round trips.
const PATIENCE: f64 = 1.5;

/// This is added, for coarse timers.
const LEAST_PATIENCE: Seconds = 0.004;

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// The server takes nothing, so only single probes are sent.
    pub(super) is_down: bool,
    /// The server said that it has a limit.
    pub(super) is_limited: bool,
    /// Whether a first attempt was refused. If not, it may only be that some URLs are always refused.
    pub(super) has_new_call: bool,
    /// The longest wait that it asked for.
    pub(super) pause: Seconds,
    /// The attempt whose acceptance ends the recovery.
    pub(super) probe: Option<Ticket>,
}

impl Recovery {
    pub(super) fn new(now: Seconds, first: &Ticket, gap: Seconds) -> Self {
        let (last_sent, level, is_down, is_limited, has_new_call, pause, probe) =
            Default::default();
        let (since, last_refusal, first) = (now, now, *first);
        Self {
            since,
            first,
            last_refusal,
            last_sent,
            gap,
            level,
            is_down,
            is_limited,
            has_new_call,
            pause,
            probe,
        }
    }

    pub(super) fn sent(&mut self, ticket: &Ticket) {
        self.probe.get_or_insert(*ticket);
        self.last_sent = ticket.at;
    }

    pub(super) fn refused(&mut self, now: Seconds, ticket: &Ticket, others: u32) {
        self.probe.take_if(|probe| probe == ticket);
        self.has_new_call |= ticket.rank == Rank::First;
        if ticket.number < self.first.number {
            self.first = Ticket { level: self.first.level, ..*ticket };
        }
        (self.last_refusal, self.level) = (now, others.min(ticket.level));
    }

    pub(super) fn probe_gap(&self) -> Seconds {
        self.gap * SLOWDOWN
    }

    /// About how long the server refused, given the `probe` that it took.
    pub(super) fn length(&self, probe: &Ticket, grace: Seconds) -> Seconds {
        let refusing = (self.last_refusal - self.since).max(0.0);
        // If every call was asleep, the server may have been back long before the probe went.
        let plausible = (2.0 * self.gap).max(refusing).max(self.pause).max(grace);
        let unseen = (probe.at - self.last_refusal).clamp(0.0, plausible);
        // Between two probes, it was back halfway on average.
        refusing + if self.is_down && self.pause == 0.0 { unseen / 2.0 } else { unseen }
    }
}

/// How long a refusal takes to come back.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RoundTrip(pub(super) Seconds);

impl RoundTrip {
    pub(super) fn sample(&mut self, took: Seconds) {
        let doubling = self.0 + self.0 / GAIN_UP;
        let surprise = took.clamp(0.0, doubling.max(USUAL_ROUND_TRIP)) - self.0;
        self.0 += surprise * if surprise > 0.0 { GAIN_UP } else { GAIN_DOWN };
    }

    /// How long an attempt must go unrefused to count as accepted, long before its answer is in.
    pub(super) fn patience(self) -> Seconds {
        PATIENCE * self.0 + LEAST_PATIENCE
    }
}
