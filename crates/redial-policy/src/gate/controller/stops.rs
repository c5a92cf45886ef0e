//! Estimates a rate from few refusals, for servers where each costs a *stop*: a pause or an outage.
//!
//! The first stop shows the burst that the server takes. A *search* then goes slowly until the
//! second, which shows the [`Kind`] of the limit and its size.

use super::cycle::{FEW, Review};
use super::pace::{Pace, ROUND, SEARCH_SPEED};
use crate::gate::Seconds;

/// Pauses are rounded up to this.
const SECOND: Seconds = 1.0;

/// A fixed window whose end is stated is used up at this many times its mean rate.
const RUSH: f64 = 12.0;

/// No more than this share of its quota is on its way when it runs out.
const OVERRUN: f64 = 0.06;

/// After a long stop the pace is this many times the mean rate. That uses up a window in good time,
/// and mostly stays clear of a block, which lasts several times as long as its window.
const LONG_SEARCH: f64 = 4.0;

/// Two cycles have used up the same quota if their counts are within this factor.
const SAME_COUNT: f64 = 1.35;

/// The rate stays at this share of the limit.
const HEADROOM: f64 = 0.95;

/// A probe that costs a stop is made once in the time of so many stops.
pub(super) const STOPS_A_PROBE: f64 = 8.0;

/// Where not even a second attempt was accepted, a limit with no burst is taken to have fallen to this share.
const MISS: f64 = 0.8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    /// A token bucket, a block, or not yet known.
    #[default]
    Rate,
    /// A fixed window, which is best used up early and waited out.
    Window,
    /// An attempt is refused if it comes too soon after any other, another client's included.
    Spacing,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stops {
    pub(super) kind: Kind,
    /// The time and the count of the burst that the server took before the first.
    pub(super) burst: Option<(Seconds, f64)>,
    /// When the last stop ended, the time from the start of its load until then, and that load's size.
    reopened: Seconds,
    period: Seconds,
    quota: f64,
}

impl Stops {
    /// How long a stop lasts that starts `now`, if so many attempts have used up the last one's quota.
    pub(super) fn expected(&self, now: Seconds, count: f64) -> Seconds {
        let is_spent = (1.0 / SAME_COUNT..SAME_COUNT).contains(&(count / self.quota));
        let end = if is_spent && self.quota >= FEW { self.reopened + self.period } else { 0.0 };
        (end - now).max(0.0)
    }

    /// The rate that the server takes, given the one `known` so far, and the pace for the next cycle.
    pub(super) fn after(
        &mut self,
        cycle: &Review,
        before: Option<Pace>,
        known: f64,
    ) -> (f64, Pace) {
        let &Review { busiest: (busy, count), accepted, recovery, patience, .. } = cycle;
        // The server was refusing already while its first refusal was on the way.
        let length = cycle.length + (recovery.since - recovery.first.at).min(patience);
        let (achieved, is_stated) = (count / (busy + length), recovery.pause > 0.0);
        let cost = if is_stated { recovery.pause } else { length };
        let mean_period = (busy + length).midpoint(self.period.max(busy + length));
        self.kind = self.kind_of(cycle, cost);
        (self.reopened, self.period, self.quota) = (cycle.probe.at, busy + length, accepted);
        if self.kind == Kind::Window {
            self.burst = Some(cycle.busiest);
            let rush = achieved * if is_stated { RUSH } else { LONG_SEARCH };
            let rate = rush.min(OVERRUN * accepted / patience).max(achieved);
            return (count / mean_period, Pace::new(rate, ROUND, self.period, patience));
        }
        let Some(burst) = self.burst else {
            self.burst = Some(cycle.busiest);
            if cost > SECOND && !cycle.is_weak() {
                return (achieved, Pace::new(LONG_SEARCH * achieved, ROUND, length, patience));
            }
            let start = achieved + 1.0 / (SEARCH_SPEED * cost);
            return (start, Pace::search(start, cost, patience));
        };
        let (refill, is_starved) = (refill_rate(cycle, burst), accepted <= 1.0);
        let (rate, suspects_rival) = if self.kind == Kind::Spacing {
            // A slower pace only leaves another client more room to collide, so the rate falls slowly.
            let rate = refill.max(known * if is_starved { MISS } else { HEADROOM });
            (rate, cycle.is_weak() && before.is_none_or(|pace| !pace.is_searching()))
        } else {
            // With no gain on the burst, the limit lies between what was achieved and what was
            // refused. It is nearer the second, since the first has the stop counted in.
            let between = (achieved / recovery.gap.powi(2)).cbrt();
            let rate = if refill > achieved { refill } else { between };
            (rate, is_starved || cycle.is_crowded_out(rate, known))
        };
        let steady = Pace::new(HEADROOM * rate, ROUND, STOPS_A_PROBE * cost, patience);
        (rate, if suspects_rival { Pace::search(rate, cost, patience) } else { steady })
    }

    fn kind_of(&self, cycle: &Review, cost: Seconds) -> Kind {
        let Some((_, burst)) = self.burst else { return Kind::Rate };
        let is_short_pause = cycle.recovery.pause > 0.0 && cost <= SECOND;
        // A block, unlike a window, starts when it is met, so going slower makes its period longer.
        let busy = cycle.busiest.0;
        let is_regular = busy + cycle.length < self.period + (busy / 2.0).max(SECOND);
        if is_regular && !cycle.is_weak() && (!is_short_pause || self.kind == Kind::Window) {
            Kind::Window
        } else if is_short_pause && burst <= 1.0 {
            Kind::Spacing
        } else {
            Kind::Rate
        }
    }
}

/// The least rate at which a bucket that holds this `burst` must refill to take the cycle's load.
fn refill_rate(cycle: &Review, (burst_time, burst): (Seconds, f64)) -> f64 {
    let gap = cycle.recovery.gap;
    let rate =
        |(time, count): &(Seconds, f64)| (count - burst) / (time - burst_time - gap).max(gap);
    cycle.load.0.iter().map(rate).fold(0.0, f64::max).min(1.0 / gap)
}
