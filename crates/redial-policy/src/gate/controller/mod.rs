//! Learns a limit that the server does not state, as a [`Pace`] and a [`Window`].
//!
//! Time is cut into cycles, each of which ends with a [`Recovery`]. The control law is:
//!
//! ```text
//! with each attempt    rate *= exp(min(GROWTH * (1 + rounds²), ln 2) / attempts a round)
//! after a refusal      rate  = accepted / time of the cycle
//! after a stop         rate  = HEADROOM * the rate that explains this stop and the first
//! far below the best   rate  = that best rate, which the server has kept up before
//! if the server was    window = the requests that were in flight,
//!   full                        and one more after each probe that is accepted
//! ```
//!
//! So the rate grows as CUBIC's window does: slowly near the last known limit, and faster and faster
//! once that is far behind. A round is short where a refusal costs only a request, and long where
//! it costs a *stop*: a pause or an outage.

mod cycle;
mod estimator;
mod history;
mod pace;
mod window;

use self::cycle::{Cycle, Review};
use self::estimator::{Estimator, SEARCH_SPEED};
pub(super) use self::pace::Pace;
use self::pace::{FINEST_GAP, ROUND};
pub(super) use self::window::Window;
use super::recovery::Recovery;
use super::{Seconds, Ticket};

/// Timers fire no more often than this.
const TICK: Seconds = 0.001;

/// A cycle has used up a known window if it has sent this share of that one's quota.
const SAME_COUNT: f64 = 0.7;

/// Fewer accepted attempts than this are too few to measure.
const FEW: f64 = 12.0;

/// A cycle that has hardly any sets a gap above this only if the one before it agrees.
const STARVED_GAP: Seconds = 0.25;

/// Two cycles agree if their mean gaps are within this factor.
const AGREEMENT: f64 = 1.4;

/// The pace may fall to this share of the proven rate.
const DEEPEST_FALL: f64 = 0.65;

/// Each time that it has, only this share of that rate stays proven, since the limit may have fallen.
const DOUBT: f64 = 0.92;

/// A rate limit looks like up to this many slots, if answers take about as long as its gap.
const CHANCE_SLOTS: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Controller {
    pub(super) pace: Option<Pace>,
    pub(super) window: Option<Window>,
    pub(super) cycle: Cycle,
    pub(super) estimator: Estimator,
    /// The rate that the server was found to take, as a running mean over the cycles.
    pub(super) limit: Option<f64>,
    /// The highest rate that the server has been seen to keep up, less the doubts since.
    proven: f64,
    cuts: u32,
    /// The mean gap of the last cycle.
    last_mean: Seconds,
    /// How many were in flight when the first burst was refused, and at the end of the last recovery.
    burst_level: u32,
    last_level: u32,
    /// The most others that were in flight when the server accepted an attempt.
    peak_level: u32,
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
        let count = refused.number.saturating_sub(self.cycle.after) as f64;
        if count > SAME_COUNT * self.estimator.quota { self.estimator.expected_stop } else { 0.0 }
    }

    /// The gap at which attempts had been going.
    pub(super) fn gap_before(&self, refused: &Ticket) -> Seconds {
        let peak_gap = || (1.0 / self.cycle.history.load(refused).peak_rate()).max(FINEST_GAP);
        self.pace
            .map(|it| it.gap)
            .or(Some(peak_gap()).filter(|it| it.is_finite()))
            .unwrap_or(FINEST_GAP)
    }

    /// `elapsed` is the time since the attempt before.
    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds, is_recovering: bool) {
        self.window.iter_mut().for_each(|window| window.sent(ticket, elapsed));
        if is_recovering {
            return;
        }
        self.cycle.history.sent(ticket);
        // Time in which nobody wanted to send says nothing of the server.
        self.cycle.time += match (self.window, self.pace) {
            (Some(window), _) if ticket.level > 0 || window.size == 1 => elapsed,
            (_, Some(pace)) => elapsed.min(2.0 * pace.gap + TICK),
            _ => 0.0,
        };
        self.pace.iter_mut().for_each(|pace| pace.advance(elapsed));
        self.pace.take_if(|pace| pace.gap < FINEST_GAP);
    }

    pub(super) fn accepted(&mut self, ticket: &Ticket) {
        self.peak_level = self.peak_level.max(ticket.level);
        if self.window.take_if(|window| window.accepted(ticket)).is_some() {
            self.pace = self.fallback.take().or(self.pace);
        }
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

    /// Ends the cycle with the `probe` that the server has taken.
    pub(super) fn cut(
        &mut self,
        recovery: &Recovery,
        is_down: bool,
        probe: &Ticket,
        patience: Seconds,
    ) {
        let grace = self.expected_stop(&recovery.first).max(2.0 * patience);
        let length = recovery.length(probe, is_down, grace);
        let review = self.cycle.restart(recovery, is_down, length, probe, self.pace, patience);
        let slots = self.slots(&review, is_down);
        let is_stop = recovery.pause > 0.0 || (review.was_outage && review.accepted >= FEW);
        let mut pace = self.next_pace(&review, is_stop);
        if slots.is_none() && self.cuts > 0 {
            pace = self.rebound(pace, &review);
        }

        // Where the window binds, the pace is kept only in case pauses have suggested a false one.
        let fallback = self.fallback.take();
        if slots.is_some() && (recovery.pause > 0.0 || review.was_outage) {
            self.fallback = Some(pace).filter(|_| recovery.pause > 0.0 && self.window.is_none());
            self.pace = Some(Pace::reopening(patience));
        } else {
            self.pace = fallback.or(Some(pace));
        }
        // The first cycle measures the burst that the server takes, and a short one little else.
        let measured = Some(review.kept_up).filter(|_| self.cuts > 0 && review.accepted >= FEW);
        if let Some(rate) = if recovery.pause > 0.0 { self.estimator.limit } else { measured } {
            let last = self.limit.unwrap_or(rate);
            self.limit = Some(1.0 / (1.0 / rate).midpoint(1.0 / last));
        }
        let earlier_level = if self.window.is_some() { 0 } else { self.burst_level };
        self.burst_level = recovery.first.level.max(earlier_level);
        self.window = slots.map(|slots| Window::after(self.window, slots, &review));
        self.last_level = recovery.level;
        self.last_mean = review.mean_gap;
        self.cuts = self.cuts.saturating_add(1);
    }

    fn next_pace(&mut self, review: &Review, is_stop: bool) -> Pace {
        let Review { recovery, accepted, mean_gap, was_outage, .. } = *review;
        let is_first_outage = was_outage && self.cuts == 0 && !recovery.is_limited;
        if review.least_rate() == 0.0 || is_first_outage {
            return self
                .pace
                .filter(|_| self.window.is_none())
                .unwrap_or(Pace::reopening(review.patience));
        }
        if is_stop {
            return self.estimator.after_stop(review, self.pace);
        }
        self.estimator.expected_stop = 0.0;
        // A client that another starves measures that one's load, which may end at any moment.
        let is_starved =
            accepted < FEW / 2.0 && review.refused > accepted && mean_gap > STARVED_GAP;
        let is_confirmed = (1.0 / AGREEMENT..AGREEMENT).contains(&(mean_gap / self.last_mean));
        if is_starved && !is_confirmed {
            return Pace::doubling(STARVED_GAP, 2.0 * review.patience);
        }
        Pace::following(self.pace, review, is_confirmed)
    }

    /// Undoes cuts that do not help. Refusals that come at any pace, by chance or because of another
    /// client, would cut without end. So far below the proven rate, a search starts from that again.
    fn rebound(&mut self, pace: Pace, review: &Review) -> Pace {
        let pause = review.recovery.pause;
        let rate = if pause > 0.0 { self.estimator.kept_up(&review.load) } else { review.kept_up };
        let has_helped = review.accepted >= ROUND * review.refused;
        self.proven = if has_helped { rate } else { self.proven.max(rate) };
        if pace.gap * DEEPEST_FALL * self.proven <= 1.0 {
            return pace;
        }
        self.proven *= DOUBT;
        Pace::doubling(1.0 / self.proven, (SEARCH_SPEED * pause).max(2.0 * review.patience))
    }

    /// The limit on requests in flight that a cycle shows, if it shows one.
    fn slots(&self, review: &Review, is_down: bool) -> Option<u32> {
        let recovery = &review.recovery;
        let is_repeated = is_down || recovery.level == self.last_level;
        let is_chance = !review.was_outage
            && recovery.level <= CHANCE_SLOTS
            && self.peak_level > 2 * CHANCE_SLOTS;
        if recovery.has_outlasted_pause() && review.was_full() && is_repeated && !is_chance {
            return Some(recovery.level);
        }
        // Short requests all end during a pause, so the limit shows only in where the refusals began.
        let level = recovery.first.level;
        let is_unexplained = self.window.is_none() && self.estimator.expected_stop == 0.0;
        (recovery.pause > 0.0 && level == self.burst_level && level > 0 && is_unexplained)
            .then_some(level)
    }

    /// Takes over a fleet's pace, window and counts.
    #[cfg(feature = "serde")]
    pub(super) fn follow(&mut self, shared: &Self) {
        if shared.cycle.after != self.cycle.after {
            self.cycle = shared.cycle.clone();
            self.cuts = self.cuts.saturating_add(1);
        }
        self.cycle.refused = shared.cycle.refused;
        self.cycle.time = shared.cycle.time;
        self.pace = shared.pace;
        let own = self.window.unwrap_or_default();
        self.window = shared.window.map(
            |Window { size, known, probe, next_probe, accepted, refused, .. }| Window {
                size,
                known,
                probe,
                next_probe,
                accepted,
                refused,
                ..own
            },
        );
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
