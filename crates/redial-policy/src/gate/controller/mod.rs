//! Learns a limit that the server does not state, as a [`Pace`] and a [`Window`].
//!
//! Time is cut into cycles, each of which ends with a [`Recovery`]. The control law is:
//!
//! ```text
//! with each attempt    rate  *= exp(min(GROWTH * (1 + rounds²), ln 2) / attempts a round)
//! after a refusal      rate   = accepted / time, as a running mean over the cycles
//!   if it had grown    rate   = at least 1 / (gap + time lost / LAST_STEPS)
//! after a stop         rate   = HEADROOM * (accepted - burst) / time, over the busiest stretch
//! far below the best   rate   = that best, since the cuts have not helped
//! if it was full       window = the requests in flight, and more after each accepted probe
//! ```
//!
//! So the rate grows as CUBIC's window does: slowly near the last known limit, and faster and faster
//! once that is far behind. A round is short where a refusal costs only a request, and long where
//! it costs a *stop*: a pause or an outage.

mod cycle;
mod pace;
mod stops;
mod throughput;
mod window;

use self::cycle::{Cycle, Review};
use self::pace::FINEST_GAP;
pub(super) use self::pace::Pace;
use self::stops::{Kind, Stops};
use self::throughput::Throughput;
pub(super) use self::window::Window;
use super::{Seconds, TICK, Ticket};

/// A pace that few calls use goes on growing. It is believed up to this many times the measured rate.
const SLACK: f64 = 4.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Controller {
    pub(super) pace: Option<Pace>,
    pub(super) window: Option<Window>,
    pub(super) cycle: Cycle,
    pub(super) throughput: Throughput,
    stops: Stops,
    cuts: u32,
    /// How many requests the server seemed to have room for when the last recovery began.
    last_level: u32,
}

impl Controller {
    /// A fresh controller that ignores refusals of attempts numbered up to `after`.
    pub(super) fn starting_after(after: u64) -> Self {
        let mut fresh = Self::default();
        fresh.cycle.after = after;
        fresh
    }

    /// Whether it knows that there is a limit. A single cut may have been for an outage.
    pub(super) fn has_found_limit(&self) -> bool {
        self.window.is_some() || (self.cuts > 1 && self.pace.is_some())
    }

    /// How long the server will refuse, if this attempt has met the end of a fixed window.
    pub(super) fn expected_stop(&self, refused: &Ticket) -> Seconds {
        self.stops.expected(refused.at, refused.number.saturating_sub(self.cycle.after) as f64)
    }

    /// Whether it has, and more than one stop has shown that window.
    pub(super) fn has_spent_window(&self, refused: &Ticket) -> bool {
        self.stops.kind == Kind::Window && self.expected_stop(refused) > 0.0
    }

    /// The gap at which attempts had been going.
    pub(super) fn gap_before(&self, refused: &Ticket) -> Seconds {
        let measured = self.cycle.load(refused).peak_gap();
        self.pace.map_or(measured, |pace| pace.gap.max(measured / SLACK)).max(FINEST_GAP)
    }

    /// `elapsed` is the time since the attempt before.
    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds, is_recovering: bool) {
        self.window.iter_mut().for_each(|window| window.sent(ticket));
        if is_recovering {
            return;
        }
        self.cycle.mark(ticket);
        if let Some(pace) = &mut self.pace {
            // Time in which nobody wanted to send says nothing of the server.
            self.cycle.time += elapsed.min(2.0 * pace.gap + TICK);
            pace.advance(elapsed);
        }
        self.pace.take_if(|pace| pace.gap < FINEST_GAP);
    }

    /// Learns from a cycle that has ended.
    pub(super) fn cut(&mut self, cycle: &Review) {
        let slots = self.slots(cycle);
        // Until it happens again, a server that only failed is taken to have been away.
        let was_away = self.cuts == 0 && cycle.is_outage() && !cycle.recovery.is_limited;
        // Neither a first cycle nor a pause says what rate a full server takes.
        let is_window_enough = slots.is_some() && (self.cuts == 0 || cycle.recovery.pause > 0.0);
        let pace = self.next_pace(cycle).filter(|_| !was_away && !is_window_enough);
        self.pace = Some(pace.unwrap_or(Pace::reopening(cycle.patience)));
        self.window = slots.map(|slots| Window::after(self.window, slots, cycle));
        // An opening burst arrives in any order, so only its accepted attempts show the level.
        let level = cycle.recovery.first.level;
        self.last_level = if self.cuts == 0 { cycle.accepted as u32 } else { level };
        self.cuts = self.cuts.saturating_add(1);
    }

    fn next_pace(&mut self, cycle: &Review) -> Option<Pace> {
        if cycle.accepted == 0.0 {
            return self.pace;
        }
        let pace = if cycle.is_stop() {
            let is_first = self.stops.burst.is_none();
            let (rate, pace) = self.stops.after(cycle, self.pace, self.throughput.rate);
            // At a limit whose refusals have been cheap, one silence is an outage and changes nothing.
            if is_first && self.has_found_limit() && cycle.recovery.pause == 0.0 {
                return self.pace;
            }
            self.throughput.set(rate, cycle.accepted);
            pace
        } else {
            self.throughput.follow(cycle, self.pace, self.window.is_some())
        };
        let is_explained = self.cuts == 0 || (cycle.is_stop() && self.stops.kind != Kind::Rate);
        Some(if is_explained { pace } else { self.throughput.rebound(cycle, pace) })
    }

    /// The limit on requests in flight that a cycle shows, if it shows one.
    fn slots(&self, cycle: &Review) -> Option<u32> {
        let Review { recovery, probe, .. } = cycle;
        let was_full = recovery.is_still_full() && recovery.has_outlasted_pause();
        if cycle.was_down && was_full && probe.level < recovery.level {
            return Some(recovery.level);
        }
        // Short requests all end during a pause, so the limit shows only in where the refusals began.
        let level = recovery.first.level;
        let is_repeated = level == self.last_level && level > cycle.highest_level;
        (is_repeated && recovery.pause > 0.0 && self.window.is_none()).then_some(level)
    }

    /// Takes over a fleet's pace, window and counts.
    #[cfg(feature = "serde")]
    pub(super) fn follow(&mut self, shared: &Self) {
        if shared.cycle.after != self.cycle.after {
            (self.cycle, self.cuts) = (shared.cycle.clone(), self.cuts.saturating_add(1));
            if let Some(pace) = shared.pace.filter(|pace| !pace.is_searching()) {
                self.throughput.set(1.0 / pace.gap, pace.round.0);
            }
        }
        (self.cycle.refused, self.cycle.time) = (shared.cycle.refused, shared.cycle.time);
        let yields_until = self.window.unwrap_or_default().yields_until;
        self.window = shared.window.map(|window| Window { yields_until, ..window });
        self.pace = shared.pace;
    }

    pub(super) fn divide(&mut self, parts: u32) {
        if let Some(window) = &mut self.window {
            window.size = (window.size / parts).max(1);
            window.known = window.known.min(window.size);
        }
        self.pace.iter_mut().for_each(|pace| pace.gap *= f64::from(parts));
    }
}
