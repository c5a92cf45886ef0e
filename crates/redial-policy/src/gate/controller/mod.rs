//! Learns a limit that the server does not state, as a [`Pace`] and a [`Window`].
//!
//! Time is cut into cycles, each of which ends with a [`Recovery`]. The control law is:
//!
//! ```text
//! with each attempt    rate  *= exp(min(GROWTH * (1 + rounds²), ln 2) / attempts a round)
//! after a refusal      rate   = accepted / time, as a running mean over the cycles
//! after a stop         rate   = HEADROOM * the rate that explains this stop and the first
//!   with no burst      gap    = MARGIN * the shortest gap that was accepted
//! far below the best   rate   = REBOUND * that best, since the cuts have not helped
//! if it was full       window = the requests in flight, and more after each accepted probe
//! ```
//!
//! So the rate grows as CUBIC's window does: slowly near the last known limit, and faster and faster
//! once that is far behind. A round is short where a refusal costs only a request, and long where
//! it costs a *stop*: a pause or an outage.

mod cycle;
mod history;
mod pace;
mod spacing;
mod stops;
mod throughput;
mod window;

use self::cycle::{Cycle, Review};
use self::pace::FINEST_GAP;
pub(super) use self::pace::Pace;
use self::stops::Stops;
use self::throughput::Throughput;
pub(super) use self::window::Window;
use super::recovery::Recovery;
use super::{Seconds, TICK, Ticket};

/// Shorter silences are common at sliding windows, and beside another client.
const LONG_OUTAGE: Seconds = 10.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Controller {
    pub(super) pace: Option<Pace>,
    pub(super) window: Option<Window>,
    pub(super) cycle: Cycle,
    pub(super) throughput: Throughput,
    stops: Stops,
    cuts: u32,
    has_stopped_for_long: bool,
    /// How many were in flight at the first and the last refusal of the recovery before.
    levels: (u32, u32),
    /// The pace to go on with, should a window that pauses suggested prove to be a coincidence.
    fallback: Option<Pace>,
}

impl Controller {
    /// A fresh controller that ignores refusals of attempts numbered up to `after`.
    pub(super) fn starting_after(after: u64) -> Self {
        Self { cycle: Cycle { after, ..Cycle::default() }, ..Self::default() }
    }

    /// Whether it knows that there is a limit. A single cut may have been for an outage.
    pub(super) fn has_found_limit(&self) -> bool {
        self.window.is_some() || (self.cuts > 1 && self.pace.is_some())
    }

    /// How long the server will refuse, if this attempt has met the end of a known fixed window.
    pub(super) fn expected_stop(&self, refused: &Ticket) -> Seconds {
        self.stops.expected(refused.at, refused.number.saturating_sub(self.cycle.after) as f64)
    }

    /// The gap at which attempts had been going.
    pub(super) fn gap_before(&self, refused: &Ticket) -> Seconds {
        self.pace.map_or_else(|| self.cycle.history.load(refused).peak_gap(), |pace| pace.gap)
    }

    /// `elapsed` is the time since the attempt before.
    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds, is_recovering: bool) {
        if let Some(window) = &mut self.window {
            window.sent(ticket, elapsed);
        }
        if is_recovering {
            return;
        }
        self.cycle.history.sent(ticket);
        if let Some(pace) = &mut self.pace {
            // Time in which nobody wanted to send says nothing of the server.
            let is_busy = self.window.is_some() && ticket.level > 0;
            self.cycle.time += if is_busy { elapsed } else { elapsed.min(2.0 * pace.gap + TICK) };
            pace.advance(elapsed);
        }
        self.pace.take_if(|pace| pace.gap < FINEST_GAP);
    }

    /// Counts a refusal, and returns whether it may start a recovery. A refused probe beyond the
    /// window does not, nor does an attempt from an earlier cycle.
    pub(super) fn refused(&mut self, ticket: &Ticket, pause: Seconds) -> bool {
        if ticket.number <= self.cycle.after {
            return false;
        }
        self.cycle.refused = self.cycle.refused.saturating_add(1);
        !self.window.as_mut().is_some_and(|window| window.refused(ticket, pause))
    }

    /// Counts an attempt whose answer says nothing of the limit, such as a refusal that is blamed on
    /// its own call.
    pub(super) fn ignored(&mut self, ticket: &Ticket) {
        if ticket.number > self.cycle.after {
            self.cycle.refused = self.cycle.refused.saturating_add(1);
            self.cycle.has_doubts = true;
        }
    }

    /// Ends the cycle with the `probe` that the server has taken.
    pub(super) fn cut(&mut self, recovery: &Recovery, probe: &Ticket, patience: Seconds) {
        let expected = self.expected_stop(&recovery.first);
        let review = self.cycle.restart(recovery, probe, self.pace, patience, expected);
        let slots = self.slots(&review).filter(|_| expected == 0.0);
        let pace = self.next_pace(&review, slots.is_some());

        let is_paused = recovery.pause > 0.0;
        let fallback = self.fallback.take();
        if slots.is_some() && (is_paused || review.was_outage || (self.cuts == 0)) {
            // The window binds, so the pace need not.
            self.fallback = Some(pace).filter(|_| is_paused && self.window.is_none());
            self.pace = Some(Pace::reopening(patience));
        } else {
            self.pace = fallback.or(Some(pace));
        }
        self.window = slots.map(|slots| Window::after(self.window, slots, &review));
        self.levels = (recovery.first.level, recovery.level);
        self.cuts = self.cuts.saturating_add(1);
    }

    fn next_pace(&mut self, review: &Review, has_window: bool) -> Pace {
        if review.accepted == 0.0 || review.least_rate() == 0.0 {
            let before = self.pace.filter(|_| self.window.is_none());
            return before.unwrap_or(Pace::reopening(review.patience));
        }
        // At a limit whose refusals have been cheap, one long silence is an outage and changes nothing.
        let is_long = review.length > LONG_OUTAGE;
        let is_first_long = is_long && !self.has_stopped_for_long;
        self.has_stopped_for_long |= is_long;
        if is_first_long && review.recovery.pause == 0.0 && self.has_found_limit() {
            return self.pace.unwrap_or(Pace::reopening(review.patience));
        }
        let pace = if review.is_stop() {
            let (rate, pace) = self.stops.after(review, self.pace);
            self.throughput.set(rate, review.accepted);
            pace
        } else {
            self.throughput.follow(review, self.pace, self.window.is_some())
        };
        let is_explained = has_window
            || self.stops.spacing.is_some()
            || (self.stops.is_window && review.is_stop());
        match self.cuts {
            // Until it happens again, a server that only failed is taken to have been away.
            0 if review.was_outage && !review.recovery.is_limited => {
                Pace::reopening(review.patience)
            }
            1.. if !is_explained => self.throughput.rebound(review, &pace).unwrap_or(pace),
            _ => pace,
        }
    }

    /// The limit on requests in flight that a cycle shows, if it shows one.
    fn slots(&self, review: &Review) -> Option<u32> {
        let (recovery, (first_before, last_before)) = (&review.recovery, self.levels);
        let was_full = review.probe.level < recovery.level && recovery.is_still_full();
        // Under a rate, one request is often in flight by chance.
        let is_telling = recovery.level > 1 || self.window.is_some();
        let is_repeated = recovery.is_down || (recovery.level == last_before && is_telling);
        if recovery.has_outlasted_pause() && was_full && is_repeated {
            return Some(recovery.level);
        }
        // Short requests all end during a pause, so the limit shows only in where the refusals began.
        let level = recovery.first.level;
        let is_unexplained = self.window.is_none() && !self.stops.is_window;
        (recovery.pause > 0.0 && level == first_before && level > 0 && is_unexplained)
            .then_some(level)
    }

    /// Takes over a fleet's pace, window and counts.
    #[cfg(feature = "serde")]
    pub(super) fn follow(&mut self, shared: &Self) {
        if shared.cycle.after != self.cycle.after {
            self.cycle = shared.cycle.clone();
            self.cuts = self.cuts.saturating_add(1);
            if let Some(pace) = shared.pace.filter(|pace| !pace.is_searching()) {
                self.throughput.set(1.0 / pace.gap, pace.round_attempts);
            }
        }
        self.cycle.refused = shared.cycle.refused;
        self.cycle.time = shared.cycle.time;
        self.pace = shared.pace;
        let Window { last_gap, yields_until, is_blurred, .. } = self.window.unwrap_or_default();
        self.window =
            shared.window.map(|window| Window { last_gap, yields_until, is_blurred, ..window });
    }

    pub(super) fn divide(&mut self, parts: u32) {
        if let Some(window) = &mut self.window {
            window.size = (window.size / parts).max(1);
            window.known = window.known.min(window.size);
        }
        if let Some(pace) = &mut self.pace {
            pace.gap *= f64::from(parts);
        }
    }
}
