//! One gate and the calls that are waiting at it.

use std::collections::BTreeMap;
use std::time::Duration;

use redial_policy::{Gate, Queue, Rank, Ticket};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// A waiting attempt's place: by rank, and then in order of arrival.
pub(super) type Place = (Rank, u64);

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) deadline: Option<Duration>,
    /// Dropped unanswered if the gate is shut.
    pub(super) reply: oneshot::Sender<Ticket>,
}

#[derive(Debug)]
pub(super) struct Line {
    pub(super) origin: String,
    pub(super) gate: Gate,
    pub(super) waiting: BTreeMap<Place, Waiter>,
    pub(super) arrivals: u64,
    /// The calls that are waiting, in flight or asleep.
    pub(super) calls: usize,
    pub(super) in_flight: usize,
    /// Whether two calls have met here since it was last idle.
    pub(super) shared: bool,
    pub(super) last_used: Duration,
    /// The timer that will have it looked at again.
    pub(super) alarm: Option<(Duration, AbortHandle)>,
}

impl Line {
    pub(super) fn new(origin: &str) -> Self {
        let (gate, waiting, arrivals, calls, in_flight, shared, last_used, alarm) =
            Default::default();
        Self {
            origin: origin.to_owned(),
            gate,
            waiting,
            arrivals,
            calls,
            in_flight,
            shared,
            last_used,
            alarm,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls == 0 && self.in_flight == 0
    }

    /// Those of this rank, longest waiting first.
    pub(super) fn of_rank(&self, rank: Rank) -> impl Iterator<Item = (&Place, &Waiter)> {
        self.waiting.range((rank, 0)..=(rank, u64::MAX))
    }

    pub(super) fn queue(&self) -> Queue {
        self.queue_of(|rank| self.of_rank(rank).next().map(|(_, waiter)| waiter.deadline))
    }

    /// `head` gives the deadline of the first attempt of a rank, if one is waiting.
    pub(super) fn queue_of(&self, head: impl Fn(Rank) -> Option<Option<Duration>>) -> Queue {
        let mut queue = Queue::default();
        queue.first = head(Rank::First).is_some();
        queue.retry = head(Rank::Retry).is_some();
        queue.last = head(Rank::Last).map(|deadline| deadline.unwrap_or(Duration::MAX));
        queue.alone = !self.shared;
        queue
    }

    pub(super) fn end(&mut self, taken: bool) {
        self.in_flight -= 1;
        self.gate.ended(taken);
    }

    /// Lets the first of this rank go.
    pub(super) fn admit(&mut self, rank: Rank, ticket: Ticket) {
        let place = self.of_rank(rank).next().map(|(place, _)| *place);
        if let Some(waiter) = place.and_then(|place| self.waiting.remove(&place)) {
            self.in_flight += 1;
            // A waiter leaves the line before it drops its receiver.
            let _ = waiter.reply.send(ticket);
        }
    }
}
