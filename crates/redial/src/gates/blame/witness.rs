//! Picks the attempt that goes while a gate holds the rest, so that its answer tells the most.

use std::time::Duration;

use redial_policy::{Next, Rank};

use crate::gates::line::{Line, Place, Waiter};

/// The attempt that shows whether a long pause is for every route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Witness {
    #[default]
    None,
    Waiting(Place),
    /// It is in flight, with this number.
    Sent(u64),
}

impl Line {
    /// Overrides the gate's decision while a witness is queued or in flight.
    pub(crate) fn next_in_doubt(&self, now: Duration) -> Option<Next> {
        match self.blame.witness {
            _ if !self.blame.routes.is_in_doubt(now) => None,
            Witness::Waiting(at) if self.waiting.contains_key(&at) => Some(Next::Send(Rank::First)),
            // One that hangs holds the others no longer than the pause would.
            Witness::Sent(_) => Some(Next::Wait(Some(now.saturating_add(self.pause(now))))),
            _ => None,
        }
    }

    /// The next waiter of this rank. A witness or a probe is the newest call, which is the least
    /// like those that were refused.
    pub(in crate::gates) fn head(&self, rank: Rank) -> Option<(&Place, &Waiter)> {
        match (rank, self.blame.witness) {
            (Rank::First, Witness::Waiting(at)) if self.waiting.contains_key(&at) => {
                self.waiting.get_key_value(&at)
            }
            (Rank::First, _) if self.gate.is_stalled() => self.of_rank(rank).next_back(),
            _ => self.of_rank(rank).next(),
        }
    }

    /// Whether a retry goes before any new call, so that both have the same chances.
    pub(in crate::gates) fn is_retrys_turn(&self) -> bool {
        self.blame.calls.is_retrys_turn && self.blame.witness == Witness::None
    }

    /// Picks a witness to a pause of unknown reach, unless one is in flight.
    pub(in crate::gates) fn pick_witness(&mut self, now: Duration) {
        let routes = &self.blame.routes;
        if routes.is_in_doubt(now) && !matches!(self.blame.witness, Witness::Sent(_)) {
            let newest =
                self.of_rank(Rank::First).rfind(|(_, it)| routes.is_tested_by(now, it.route[0]));
            self.blame.witness = newest.map_or(Witness::None, |(at, _)| Witness::Waiting(*at));
        }
    }

    /// Notes that the waiter at this place has left the queue, as the attempt with a `number` if it goes.
    pub(in crate::gates) fn dequeued(&mut self, now: Duration, place: Place, number: Option<u64>) {
        if self.blame.witness == Witness::Waiting(place) {
            self.blame.witness = number.map_or(Witness::None, Witness::Sent);
            self.pick_witness(now);
        }
    }

    /// Notes that the attempt with this number has its answer, or never will.
    pub(in crate::gates) fn dismiss_witness(&mut self, now: Duration, number: u64) {
        if self.blame.witness == Witness::Sent(number) {
            self.blame.witness = Witness::None;
            self.pick_witness(now);
        }
    }
}
