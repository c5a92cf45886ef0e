//! When a cycle's attempts went, and what that says of a token bucket that refused one.
//!
//! A bucket of rate `r` refuses once some stretch of `t` seconds has held more than its burst and
//! `r * t` attempts. One refusal cannot tell a high rate from a large burst, but two at different
//! paces can.

use super::pace::FINEST_GAP;
use crate::gate::{Seconds, TICK, Ticket};

/// How many moments are remembered. They lie closer together the more recent they are.
const MARKS: usize = 24;

/// The steps in which a rate is searched for.
const PRECISION: f64 = 1.01;

/// A bucket refuses when less than a whole token is left, and not only when it is empty.
const PART_OF_A_TOKEN: f64 = 0.75;

/// A burst is taken to be spread over this long.
const MOMENT: Seconds = 0.02;

/// Some moments, each with the number of the first attempt that went then.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::gate) struct History(Vec<(Seconds, u64)>);

/// What led up to a refusal.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Load {
    /// Stretches of time that end with it, and how many attempts were accepted in each.
    stretches: Vec<(Seconds, f64)>,
}

impl History {
    pub(super) fn sent(&mut self, ticket: &Ticket) {
        let marks = &mut self.0;
        if marks.last().is_some_and(|(at, _)| ticket.at - at < TICK / 2.0) {
            return;
        }
        if marks.len() >= MARKS {
            let hole = |index: usize| {
                (marks[index + 1].0 - marks[index - 1].0) / (ticket.at - marks[index - 1].0)
            };
            let least_missed = (1..marks.len() - 1).min_by(|a, b| hole(*a).total_cmp(&hole(*b)));
            marks.remove(least_missed.unwrap_or(0));
        }
        marks.push((ticket.at, ticket.number));
    }

    pub(super) fn load(&self, refused: &Ticket) -> Load {
        let before = self.0.iter().filter(|(_, number)| *number < refused.number);
        let stretches = before
            .map(|(at, number)| ((refused.at - at).max(0.0), (refused.number - number) as f64));
        Load { stretches: stretches.collect() }
    }
}

impl Load {
    /// The gap between attempts at the highest rate that it kept up for more than a moment.
    pub(super) fn peak_gap(&self) -> Seconds {
        let (time, count) = self.busiest(MOMENT);
        if count > 0.0 { (time + MOMENT) / count } else { 0.0 }.max(FINEST_GAP)
    }

    /// The gap before the last attempt that was accepted.
    pub(super) fn last_gap(&self) -> Option<Seconds> {
        let [(earlier, more), (later, fewer)] = self.stretches.last_chunk()?;
        Some((earlier - later) / (more - fewer))
    }

    /// The length and the count of the stretch that has the highest rate, with this `pause` added.
    pub(super) fn busiest(&self, pause: Seconds) -> (Seconds, f64) {
        let rate = |(time, count): &(Seconds, f64)| count / (time + pause);
        self.stretches
            .iter()
            .copied()
            .max_by(|a, b| rate(a).total_cmp(&rate(b)))
            .unwrap_or_default()
    }

    /// The lowest refill rate, from `least` to `most`, at which one bucket size explains both this
    /// refusal and that of the quicker `burst`. `None` if going slower got no more through.
    pub(super) fn bucket_rate(&self, burst: &Self, least: f64, most: f64) -> Option<f64> {
        let fits =
            |rate: &f64| self.tokens_used(*rate) <= burst.tokens_used(*rate) - PART_OF_A_TOKEN;
        let rates = std::iter::successors(Some(least), |rate| Some(rate * PRECISION));
        let has_gained = least > 0.0 && self.tokens_used(least) > burst.tokens_used(least);
        has_gained.then(|| rates.take_while(|rate| *rate < most).find(fits).unwrap_or(most))
    }

    /// How far it has drained a bucket that refills at this rate.
    fn tokens_used(&self, rate: f64) -> f64 {
        self.stretches.iter().map(|(time, count)| count - rate * time).fold(0.0, f64::max)
    }
}
