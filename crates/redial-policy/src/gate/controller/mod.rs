//! Learns a limit that the server does not state, as a [`Pace`] and a [`Window`].
//!
//! Time is cut into cycles, each of which ends with a [`Recovery`]. What the server accepted in one
//! cycle sets the limits of the next. Where a refusal costs only a request, the pace follows the
//! cycle's mean and probes often. Where it costs a pause, an [`Estimator`] works the limit out from
//! as few refusals as it can, and probing is rare.

mod cycle;
mod decline;
mod estimator;
mod history;
mod pace;
mod window;

pub(super) use self::cycle::Cycle;
pub(super) use self::decline::Decline;
pub(super) use self::estimator::Estimator;
#[cfg(feature = "serde")]
pub(super) use self::history::History;
use self::pace::FINEST_GAP;
pub(super) use self::pace::Pace;
pub(super) use self::window::Window;
use super::recovery::Recovery;
use super::{Rank, Seconds, Ticket};

/// Timers fire no more often than this.
const TICK: Seconds = 0.001;

/// A cycle with fewer attempts is too short to measure, so its pace is taken to have spaced them.
const SHORT_CYCLE: u64 = 20;

/// In a longer cycle, the pace counts as the bottleneck if the peak rate reached this share of it.
const BINDING: f64 = 0.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Controller {
    pub(super) pace: Option<Pace>,
    pub(super) window: Option<Window>,
    pub(super) cycle: Cycle,
    pub(super) cuts: u32,
    /// How many were in flight at the end of the last recovery.
    pub(super) last_level: u32,
    /// How long the server was last down, which fades with each short recovery.
    pub(super) last_outage: Seconds,
    pub(super) estimator: Estimator,
    pub(super) decline: Decline,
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

    /// The gap at which attempts had been going.
    pub(super) fn gap_before(&self, refused: &Ticket) -> Seconds {
        let rate = self.cycle.history.load(refused).peak_rate();
        let is_short = refused.number < self.cycle.after.saturating_add(SHORT_CYCLE);
        match self.pace {
            Some(Pace { gap, .. }) if is_short || rate == 0.0 || gap * rate > BINDING => gap,
            _ if rate == 0.0 => FINEST_GAP,
            _ => 1.0 / rate,
        }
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
            (Some(_), _) if ticket.level > 0 => elapsed,
            (_, Some(pace)) => elapsed.min(2.0 * pace.gap + TICK),
            _ => 0.0,
        };
        self.pace.iter_mut().for_each(|pace| pace.advance(elapsed));
        self.pace.take_if(|pace| pace.gap < FINEST_GAP);
    }

    pub(super) fn accepted(&mut self, ticket: &Ticket) {
        if self.window.take_if(|window| window.accepted(ticket)).is_some() {
            self.pace = self.estimator.rule_out_window().or(self.pace);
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

    /// Ends the cycle with the `probe` that the server has taken. If cutting has proved useless, it
    /// drops its limits and returns the share of attempts that fail at any pace.
    pub(super) fn cut(
        &mut self,
        recovery: &Recovery,
        probe: &Ticket,
        patience: Seconds,
    ) -> Option<f64> {
        // Only retries were refused and a first attempt was accepted, so those URLs are the cause
        // and the rate is not.
        if !recovery.has_new_call && probe.rank == Rank::First && recovery.pause == 0.0 {
            return None;
        }
        let review = self.cycle.restart(recovery, probe, self.pace, patience);
        let is_same_level =
            std::mem::replace(&mut self.last_level, recovery.level) == recovery.level;
        self.cuts = self.cuts.saturating_add(1);
        self.last_outage = if review.was_outage { review.length } else { self.last_outage / 2.0 };
        let window = (review.was_full() && (is_same_level || recovery.is_down))
            .then(|| Window::after(self.window, recovery.level, &review));

        let (pace, window) = if recovery.pause > 0.0 {
            self.estimator.after_pause(review, self.pace, self.window)
        } else if review.was_outage {
            let is_first = self.cuts == 1;
            (self.estimator.after_outage(review, self.pace, window.is_some(), is_first), window)
        } else if let Some(noise) = self.decline.note(&review) {
            *self = Self::starting_after(self.cycle.after);
            return Some(noise);
        } else {
            (Pace::following(self.pace, &review), window)
        };
        (self.pace, self.window) = (Some(pace), window);
        None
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
