//! Estimates a rate from few refusals, for servers where each costs a *stop*: a pause or an outage.
//!
//! The first stop shows the burst that the server takes. A *search* then goes slowly until the
//! second, which shows what kind of limit it is:
//!
//! - If the server was back as soon as before, it is a fixed window, which is best used up early.
//! - If more was accepted, it is a token bucket, whose rate follows from the two loads.
//! - Otherwise the limit lies between the rate that was achieved and the one that was refused.

use super::cycle::{FEW, Review};
use super::history::Load;
use super::pace::{LONGEST_ROUND, Pace, ROUND, SEARCH_ROUND};
use super::spacing::{self, FIRST_SPACING};
use crate::gate::Seconds;

/// Pauses are rounded up to this.
const SECOND: Seconds = 1.0;

/// A fixed window whose end is stated is used up in this share of its length.
const BURST_SHARE: f64 = 0.08;

/// The quota is spread over at least this many round trips, so that few are in flight when it runs out.
const OVERRUN: f64 = 24.0;

/// Two cycles have used up the same quota if their counts are within this factor.
const SAME_COUNT: f64 = 1.4;

/// Fewer accepted attempts between two stops are too few to show a rate.
const STARVED: f64 = 3.0;

/// After a short stop a search starts at this many times the least possible rate.
const SEARCH_START: f64 = 1.4;

/// It doubles its rate in this share of the stop.
pub(super) const SEARCH_SPEED: f64 = 0.3;

/// After a long stop the pace is this many times the mean rate. That uses up a window in good time,
/// and mostly stays clear of a block, which lasts several times as long as its window.
const LONG_SEARCH: f64 = 3.0;

/// The rate stays at this share of the limit.
const HEADROOM: f64 = 0.95;

/// A round lasts this many stops, so that probing wastes little.
const STOPS_A_ROUND: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stops {
    /// The load with which later ones are compared.
    burst: Option<Load>,
    /// When the last stop ended, the time from the start of its load until then, and that load's size.
    reopened: Seconds,
    period: Seconds,
    quota: f64,
    /// Whether the last two came as those of a fixed window do.
    pub(super) is_window: bool,
    /// At a server that takes no burst, the shortest gap that it has taken lately.
    pub(super) spacing: Option<Seconds>,
}

impl Stops {
    /// How long a stop lasts that starts `now`, if so many attempts have used up the last one's quota.
    pub(super) fn expected(&self, now: Seconds, count: f64) -> Seconds {
        let is_spent = (1.0 / SAME_COUNT..SAME_COUNT).contains(&(count / self.quota));
        if is_spent && self.quota >= FEW {
            (self.reopened + self.period - now).max(0.0)
        } else {
            0.0
        }
    }

    /// The rate that the server takes, and the pace for the next cycle.
    pub(super) fn after(&mut self, cycle: &Review, before: Option<Pace>) -> (f64, Pace) {
        let Review { load, length, accepted, recovery, .. } = cycle;
        let (least, refused) = (cycle.least_rate(), 1.0 / recovery.gap);
        let (busy, count) = load.busiest(*length);
        let is_stated = recovery.pause > 0.0;
        let is_long = if is_stated { recovery.pause } else { *length } > SECOND;
        // A block, unlike a window, starts when it is met, so going slower makes its period longer.
        let is_regular = busy + length < self.period + (busy / 2.0).max(SECOND);
        self.is_window = (is_long || !is_stated || self.is_window)
            && is_regular
            && *accepted >= FEW
            && self.burst.is_some();
        self.reopened = cycle.probe.at;
        let period_before = std::mem::replace(&mut self.period, busy + length);
        self.quota = *accepted;

        if self.burst.is_none() && *accepted <= 1.0 {
            self.spacing = Some(FIRST_SPACING);
        }
        self.spacing.take_if(|_| is_long || !is_stated);
        if let Some(gap) = &mut self.spacing {
            self.burst.get_or_insert_with(|| load.clone());
            let pace = spacing::next_pace(gap, cycle, before);
            return (1.0 / pace.gap, pace);
        }
        let Some(burst) = self.burst.as_ref().filter(|_| !self.is_window) else {
            self.burst = Some(load.clone());
            return (
                count / self.period.midpoint(period_before).max(self.period),
                self.explore(cycle, before, is_long),
            );
        };
        let rate = match load.bucket_rate(burst, least, refused) {
            Some(rate) => rate,
            // Windows last whole seconds.
            None if before.is_some_and(|it| it.is_searching()) && count >= STARVED && !is_long => {
                count / self.period.floor().max(self.period.min(SECOND))
            }
            // A cycle that a stray refusal has cut short must not cost more than half of the rate.
            None => (least * refused).sqrt().max(refused / 2.0),
        };
        let gap = (1.0 / (HEADROOM * rate)).max(recovery.probe_gap());
        // A refusal after a pause that was kept, or after only a few attempts, points to another
        // client. That client may leave, so the pace must come back quickly.
        let pace = if (is_stated && recovery.has_outlasted_pause()) || *accepted < STARVED {
            Pace::doubling(gap, SEARCH_SPEED * if is_stated { recovery.pause } else { *length })
        } else {
            Pace::new(gap, ROUND, STOPS_A_ROUND * length)
        };
        (1.0 / (HEADROOM * gap), pace)
    }

    /// The pace after the first stop, and for a fixed window.
    fn explore(&self, cycle: &Review, before: Option<Pace>, is_long: bool) -> Pace {
        let (least, length) = (cycle.least_rate(), cycle.length);
        if self.is_window {
            let share = if cycle.recovery.pause > 0.0 { BURST_SHARE } else { 1.0 / LONG_SEARCH };
            let gap = (share / least).max(OVERRUN * cycle.patience / cycle.accepted);
            Pace::new(gap.min(1.0 / least), ROUND, self.period)
        } else if is_long && cycle.accepted >= FEW {
            let slow = Pace::new(1.0 / (LONG_SEARCH * least), ROUND, length.min(LONGEST_ROUND));
            before.filter(|it| it.round_attempts >= FEW).unwrap_or(slow)
        } else {
            let start = SEARCH_START * least + SEARCH_ROUND / length;
            Pace::doubling(1.0 / start, (SEARCH_SPEED * length).max(cycle.patience))
        }
    }
}
