//! Estimates a limit from few refusals, for servers where each refusal costs a pause.
//!
//! The first refusal shows the burst that the server takes. A *search* then starts slowly and doubles
//! the rate until the second, which shows what kind of limit it is:
//!
//! - If more was accepted, it is a token bucket, whose rate follows from the two loads.
//! - If as many were in flight, it is a number of slots.
//! - If as many were accepted, it is a fixed window.

use super::cycle::Review;
use super::history::Load;
use super::{Pace, Window};
use crate::gate::Rank;

/// A long fixed window is used up quickly and waited out, if that serves this many calls for each refusal.
const WORTH_A_REFUSAL: f64 = 12.0;

/// Fewer accepted attempts than this are no count of a window.
const FEW: f64 = 3.0;

/// Refusals for one number of slots come at levels within this share of each other.
const SAME_LEVEL: f64 = 0.04;

/// A bucket fills up in a pause, which makes up for some of it. At least this share counts as lost.
const LEAST_LOSS: f64 = 0.3;

/// An outage is taken for a penalty on a bucket if that allows this many times the rate of waiting it out.
const PENALTY_GAIN: f64 = 1.5;

/// The accepted attempts needed to infer such a penalty. With fewer, a search that spans two fixed
/// windows looks the same.
const PENALTY_ATTEMPTS: f64 = 20.0;

/// A rate below this has been measured on too few attempts to count as proven.
const LEAST_PROVEN: f64 = 5.0;

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(in crate::gate) struct Estimator {
    /// The load with which later ones are compared.
    burst: Option<Load>,
    /// The pace to go on with, should the window prove to be a coincidence.
    fallback: Option<Pace>,
    /// Whether a window has proved to be a coincidence, so that none is believed again.
    is_window_ruled_out: bool,
    /// The highest rate that the server has kept up. Pauses for URLs that are always refused would
    /// otherwise cut the pace without end.
    proven_rate: f64,
    /// Whether the last pause began with a first attempt.
    was_new_call: bool,
}

impl Estimator {
    /// The limits after the server has asked for a pause, given those from before.
    pub(super) fn after_pause(
        &mut self,
        review: Review,
        pace: Option<Pace>,
        window: Option<Window>,
    ) -> (Pace, Option<Window>) {
        let new_window =
            self.slots(&review, window).map(|size| Window::after(window, size, &review));
        let (reopening, fallback) = (Pace::reopening(None, &review), self.fallback.take());
        let new_pace = self.pace_after_pause(review, pace, window.is_some());
        if new_window.is_some() {
            self.fallback = Some(new_pace).filter(|_| window.is_none());
            return (reopening, new_window);
        }
        self.is_window_ruled_out |= fallback.is_some();
        (fallback.unwrap_or(new_pace), None)
    }

    /// The pace after the server has refused everything for a while, and has not said for how long.
    pub(super) fn after_outage(
        &mut self,
        review: Review,
        pace: Option<Pace>,
        has_window: bool,
        is_first: bool,
    ) -> Pace {
        let is_estimating =
            pace.is_some_and(|it| it.is_searching() || it.round_time > review.round_time());
        let is_penalty = |rate: &f64| {
            is_estimating
                && *rate > PENALTY_GAIN * review.least_rate()
                && review.accepted >= PENALTY_ATTEMPTS
        };
        if review.least_rate() == 0.0 || (has_window && pace.is_none_or(|it| it.is_searching())) {
            Pace::reopening(pace.filter(|_| !has_window), &review)
        } else if let Some(rate) = self.bucket_rate(&review).filter(is_penalty) {
            Pace::below(rate, pace, &review, review.length)
        } else if is_first && !review.recovery.is_limited {
            Pace::reopening(None, &review)
        } else if self.burst.is_none() {
            self.search(review)
        } else {
            Pace::following(pace, &review)
        }
    }

    /// Notes that the window was a coincidence, and gives the pace that it had replaced.
    pub(super) fn rule_out_window(&mut self) -> Option<Pace> {
        self.is_window_ruled_out |= self.fallback.is_some();
        self.fallback.take()
    }

    /// Infers a concurrency limit. Short requests all finish during a pause, so the limit then
    /// shows only in how many were in flight when the refusals began.
    fn slots(&self, review: &Review, window: Option<Window>) -> Option<u32> {
        let (recovery, level) = (&review.recovery, review.recovery.first.level);
        let is_same =
            |first: &u32| f64::from(level.abs_diff(*first)) <= SAME_LEVEL * f64::from(level);
        let outlasted_pause = recovery.last_refusal - recovery.since >= recovery.pause;
        match window {
            _ if outlasted_pause && review.was_full() => Some(recovery.level),
            Some(window) => Some(level).filter(|_| window.may_have_shrunk(&recovery.first)),
            None if level == 0 || self.is_window_ruled_out => None,
            None => {
                self.burst.as_ref().map(|burst| burst.level).filter(is_same).map(|it| it.min(level))
            }
        }
    }

    fn pace_after_pause(&mut self, review: Review, before: Option<Pace>, had_window: bool) -> Pace {
        let least = review.least_rate();
        // A URL that is always refused causes pauses for its retries too. Two pauses in a row for new
        // calls mean that the limit has fallen.
        let is_new_call = review.recovery.first.rank == Rank::First;
        let has_fallen = std::mem::replace(&mut self.was_new_call, is_new_call) && is_new_call;
        self.proven_rate = if has_fallen { least } else { self.proven_rate.max(least) };

        let mut pace = match self.rate_after_pause(&review, before, had_window) {
            _ if review.was_for_one_call() => Pace::searching(&review),
            _ if least == 0.0 => {
                before.filter(|_| !had_window).unwrap_or(Pace::reopening(None, &review))
            }
            Some(rate) => {
                let saved = self.burst.as_ref().map_or(0.0, |burst| burst.tokens_used(rate) / rate);
                Pace::below(
                    rate,
                    before,
                    &review,
                    (review.length - saved).max(LEAST_LOSS * review.length),
                )
            }
            None => self.search(review),
        };
        if self.proven_rate > least.max(LEAST_PROVEN) {
            pace.gap = pace.gap.min(1.0 / self.proven_rate);
        }
        pace
    }

    /// The estimated rate limit, or `None` if a new search should start instead.
    fn rate_after_pause(
        &self,
        review: &Review,
        before: Option<Pace>,
        had_window: bool,
    ) -> Option<f64> {
        self.bucket_rate(review).or_else(|| {
            let is_long_window =
                review.has_long_pause() && review.accepted >= WORTH_A_REFUSAL * review.refused;
            let burst = self.burst.as_ref().filter(|_| !had_window && !is_long_window)?;
            if before.is_none_or(|it| it.is_searching()) && review.accepted >= FEW {
                return review.load.fixed_window_rate(burst, review.length);
            }
            // All that is known is that the limit lies between these two.
            Some((review.least_rate() * review.refused_rate()).sqrt())
        })
    }

    fn bucket_rate(&self, review: &Review) -> Option<f64> {
        review.load.bucket_rate(self.burst.as_ref()?, review.least_rate(), review.refused_rate())
    }

    fn search(&mut self, review: Review) -> Pace {
        let pace = Pace::searching(&review);
        self.burst = Some(review.load);
        pace
    }
}
