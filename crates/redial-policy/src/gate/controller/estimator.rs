//! Estimates a rate from few refusals, for servers where each costs a pause or an outage.
//!
//! The first stop shows the burst that the server takes. A *search* then goes slowly until the
//! second, which shows what kind of limit it is:
//!
//! - If the server was back as soon as before, it is a fixed window, which is best used up at once.
//! - If more was accepted, it is a token bucket, whose rate follows from the two loads.
//! - Otherwise the limit lies between the rate that was achieved and the one that was refused.

use super::FEW;
use super::cycle::Review;
use super::history::Load;
use super::pace::{LONGEST_ROUND, Pace, ROUND};
use crate::gate::Seconds;

/// A fixed window is used up in this share of its length.
const BURST_SHARE: f64 = 0.08;

/// That takes at least this many round trips, or many would be on their way when it is spent.
const OVERRUN: f64 = 24.0;

/// Probes find the end of a stop to within this share of it.
const PERIOD_ERROR: f64 = 0.15;

/// After a short stop a search starts at this many times the least possible rate, and with two more
/// attempts for each length of the stop.
const SEARCH_START: f64 = 1.4;

/// It doubles its rate in this share of the stop.
pub(super) const SEARCH_SPEED: f64 = 0.3;

/// After a long stop it starts at this many times the least rate. Each round then lasts as long as
/// the stop, since a block costs far more than going a little under the limit does.
const LONG_SEARCH_START: f64 = 3.0;

/// The rate stays at this share of the limit.
const HEADROOM: f64 = 0.95;

/// A round lasts this many times what a refusal costs, so that probing wastes little. It doubles
/// twice at most, when the limit is met again where it was.
const COSTS_A_ROUND: f64 = 8.0;

/// A bucket fills up in a pause, which makes up for some of it. At least this share counts as lost.
const LEAST_LOSS: f64 = 0.3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::gate) struct Estimator {
    /// The load with which later ones are compared.
    burst: Option<Load>,
    /// The time from the start of the last load until the server was back.
    period: Seconds,
    /// How long the next stop will last, if they come regularly.
    pub(super) expected_stop: Seconds,
    /// How many attempts a window that stops so regularly takes.
    pub(super) quota: f64,
    pub(super) limit: Option<f64>,
}

impl Estimator {
    /// The pace after the server has refused everything for a while.
    pub(super) fn after_stop(&mut self, review: &Review, before: Option<Pace>) -> Pace {
        let Review { load, length, accepted, .. } = review;
        let (least, refused) = (review.least_rate(), review.refused_rate());
        let (busy, count) = load.busiest(*length);
        let last_period = std::mem::replace(&mut self.period, busy + length);
        let was_searching = before.is_some_and(|it| it.is_searching());
        // A block, unlike a window, starts when it is met, so going slower makes its period longer.
        let is_hinted = review.recovery.pause > 0.0;
        let error = if is_hinted { 1.0 } else { PERIOD_ERROR * last_period };
        let is_regular = self.period < last_period + error.max(busy / 2.0);
        let is_long = review.is_long() || !is_hinted || self.expected_stop > 0.0;
        let is_window = is_long && is_regular && *accepted >= FEW;
        self.expected_stop = if is_window { *length } else { 0.0 };
        if is_window {
            self.burst = Some(load.clone());
            self.quota = *accepted;
            self.limit = Some(least);
            let gap =
                (BURST_SHARE / least).max(OVERRUN * review.patience / accepted).min(1.0 / least);
            return Pace::new(gap, ROUND, self.period);
        }
        let Some(burst) = &self.burst else { return self.search(review) };
        if is_regular && !is_hinted {
            return Pace::following(before, review, true);
        }

        let rate = match load.bucket_rate(burst, least, refused) {
            Some(rate) => rate,
            // Windows last whole seconds.
            None if was_searching && count >= 3.0 && !review.is_long() => {
                count / self.period.floor().max(self.period.min(1.0))
            }
            None => (least * refused).sqrt(),
        };
        let rate = (HEADROOM * rate).min(1.0 / review.recovery.probe_gap());
        self.limit = Some(rate / HEADROOM);
        // Only another client explains a refusal after a pause that was kept, and it may leave.
        if is_hinted && review.recovery.has_outlasted_pause() && !review.is_long() {
            return Pace::doubling(1.0 / rate, SEARCH_SPEED * review.recovery.pause);
        }
        let saved = burst.tokens_used(rate) / rate;
        let cost = (length - saved).max(LEAST_LOSS * length);
        let confirmed = before.filter(|it| !was_searching && (0.5..2.0).contains(&it.rounds));
        let doubled = confirmed.map_or(0.0, |it| 2.0 * it.round_time);
        let round = doubled.clamp(COSTS_A_ROUND * cost, 4.0 * COSTS_A_ROUND * cost);
        Pace::new(1.0 / rate, ROUND, round)
    }

    /// The rate at which the server must have refilled to accept this load after that of the burst.
    pub(super) fn kept_up(&self, load: &Load) -> f64 {
        self.burst.as_ref().map_or(0.0, |burst| load.rate_beyond(burst.busiest(1.0).1))
    }

    fn search(&mut self, review: &Review) -> Pace {
        let (least, length) = (review.least_rate(), review.length);
        self.burst = Some(review.load.clone());
        if review.is_long() && review.accepted >= FEW {
            return Pace::new(1.0 / (LONG_SEARCH_START * least), ROUND, length.min(LONGEST_ROUND));
        }
        let start = SEARCH_START * least + 2.0 / length;
        Pace::doubling(1.0 / start, (SEARCH_SPEED * length).max(review.patience))
    }
}
