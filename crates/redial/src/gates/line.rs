//! One gate and the calls that are waiting at it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use redial_policy::{Gate, Next, Queue, Rank, Reservation, Signal, Ticket, Tokens};
use tokio::runtime::{self, Handle};
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;

use super::allowance::Allowance;
use super::blame::{Blame, LONGEST_HOLD};
use super::notice::Reason;
use crate::key::Key;
use crate::route::Names;

/// A waiting attempt's place: by rank, and then in order of arrival.
pub(super) type Place = (Rank, u64);

#[derive(Debug)]
pub(crate) struct Waiter {
    pub(crate) deadline: Option<Duration>,
    /// Dropped unanswered if the gate is shut.
    reply: oneshot::Sender<Reply>,
    pub(super) route: Names,
    tokens: u64,
    /// The runtime on which to spawn its timer. The code that sets the timer, such as a `Drop`,
    /// may run outside any runtime.
    pub(super) runtime: Handle,
}

/// What ends a wait.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reply {
    Go(Pass),
    /// The waiter must queue again: its route belongs to another gate, or has a pause of its own.
    Moved,
}

/// The tickets of an attempt that has been let go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    /// Its place in the order of the line's own attempts.
    pub(super) number: u64,
    pub(super) ticket: Ticket,
    pub(super) reservation: Reservation,
    pub(super) at_account: Option<Ticket>,
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    pub(super) origin: String,
    pub(super) account: Key,
    /// A label for status output, with no secrets. `None` for an account's main gate.
    pub(super) scope: Option<String>,
    /// Whether this line is in its account's round-robin queue.
    pub(super) is_held_by_account: bool,
    /// The policy's budget, if it uses the gate.
    pub(super) budget: Option<Duration>,
    pub(crate) gate: Gate,
    pub(super) tokens: Tokens,
    pub(super) blame: Blame,
    pub(super) allowance: Allowance,
    /// How far the gate's clock is ahead of the client's. In a fleet it is Redis's.
    pub(crate) clock_offset: Duration,
    pub(crate) waiting: BTreeMap<Place, Waiter>,
    pub(super) arrivals: u64,
    /// The calls that are waiting, in flight or asleep.
    pub(super) calls: usize,
    /// The most that there have been since the line was last idle.
    pub(super) most_calls: usize,
    pub(crate) in_flight: usize,
    /// Whether the latest call arrived while the line was in use.
    pub(crate) shared: bool,
    pub(super) last_used: Duration,
    pub(super) last_sent: Duration,
    /// The last reason for a wait that the user was given, and when.
    pub(super) told: Option<(Reason, Duration)>,
    pub(super) alarm: Option<Alarm>,
    pub(crate) tie: Option<Tie>,
}

/// The timer for a line's next dispatch.
#[derive(Debug)]
pub(super) struct Alarm {
    pub(super) at: Duration,
    pub(super) runtime: runtime::Id,
    pub(super) timer: AbortHandle,
}

/// A line's tie to a fleet.
#[derive(Debug)]
pub(crate) struct Tie {
    /// Whether the fleet admits attempts. While it is unreachable, the client decides alone.
    pub(crate) live: bool,
    /// What the fleet has not been told yet.
    pub(crate) events: Vec<Event>,
    pub(crate) changed: Arc<Notify>,
    /// The client's slots that are set aside for attempts which the fleet has yet to let go.
    pub(crate) lent: usize,
    /// The fleet has said to wait, so no more slots are lent to this line: they would sit idle.
    pub(crate) is_held: bool,
}

/// An update to a gate's state, which can be replayed on the fleet's copy.
#[derive(Debug)]
pub(crate) enum Event {
    Answered(Duration, Ticket, Signal),
    /// The outcome of an attempt that was sent through another gate.
    Told(Duration, Signal),
    Ended {
        taken: bool,
    },
    /// The gate's refusals were for single calls, or for a branch that now has a gate of its own.
    Misled,
    /// The gate's pause turned out to be for some routes only.
    Lifted,
}

impl Event {
    pub(crate) fn apply(&self, gate: &mut Gate) {
        match self {
            Self::Answered(now, ticket, signal) => gate.answered(*now, ticket, signal),
            Self::Told(now, signal) => tell(gate, *now, signal),
            Self::Ended { taken } => gate.ended(*taken),
            Self::Misled => gate.forget(),
            Self::Lifted => gate.lift_pause(),
        }
    }
}

/// Feeds `gate` the outcome of an attempt that it did not admit, as if sent and answered just now.
pub(super) fn tell(gate: &mut Gate, now: Duration, signal: &Signal) {
    // The attempt went before the pause began, so its success must not end that pause.
    if !signal.is_refusal() && !signal.is_spent() && !gate.pause(now).is_zero() {
        return;
    }
    let ticket = gate.sent(now, Rank::First);
    gate.answered(now, &ticket, signal);
    gate.ended(false);
}

impl Line {
    pub(crate) fn is_idle(&self) -> bool {
        self.calls == 0 && self.in_flight == 0
    }

    /// How many of the client's slots it has.
    pub(super) fn occupied(&self) -> usize {
        self.in_flight + self.lent()
    }

    pub(super) fn lent(&self) -> usize {
        self.tie.as_ref().map_or(0, |tie| tie.lent)
    }

    /// Whether it could use another of the client's slots.
    pub(super) fn wants_slot(&self) -> bool {
        match self.tie.as_ref().filter(|tie| tie.live) {
            Some(tie) => self.waiting.len() > tie.lent && !tie.is_held,
            None => !self.waiting.is_empty(),
        }
    }

    pub(super) fn follows_fleet(&self) -> bool {
        self.tie.as_ref().is_some_and(|tie| tie.live)
    }

    pub(super) fn pause(&self, now: Duration) -> Duration {
        self.gate.pause(now + self.clock_offset)
    }

    /// What its gate says, by the client's clock. With no gate, retries go first, since their budget
    /// is running.
    pub(super) fn next(&mut self, now: Duration, queue: Queue) -> Next {
        if let Some(next) = self.next_in_doubt(now) {
            return next;
        }
        match self.budget.map(|budget| self.gate.next(now + self.clock_offset, queue, budget)) {
            Some(Next::Wait(until)) => {
                Next::Wait(until.map(|at| at.saturating_sub(self.clock_offset)))
            }
            Some(next) => next,
            None if queue.last.is_some() => Next::Send(Rank::Last),
            None => Next::Send(if queue.retry { Rank::Retry } else { Rank::First }),
        }
    }

    /// The waiters of this rank, longest waiting first.
    pub(crate) fn of_rank(&self, rank: Rank) -> impl DoubleEndedIterator<Item = (&Place, &Waiter)> {
        self.waiting.range((rank, 0)..=(rank, u64::MAX))
    }

    pub(super) fn queue(&self) -> Queue {
        self.queue_of(|rank| self.of_rank(rank).next().map(|(_, waiter)| waiter.deadline))
    }

    /// `head` gives the deadline of the first attempt of a rank, if one is waiting.
    pub(crate) fn queue_of(&self, head: impl Fn(Rank) -> Option<Option<Duration>>) -> Queue {
        let mut queue = Queue::default();
        queue.retry = head(Rank::Retry).is_some();
        queue.first = head(Rank::First).is_some() && !(queue.retry && self.is_retrys_turn());
        queue.last =
            head(Rank::Last).map(|end| end.map_or(Duration::MAX, |end| end + self.clock_offset));
        queue.alone = !self.shared;
        queue
    }

    pub(super) fn join(
        &mut self,
        now: Duration,
        rank: Rank,
        deadline: Option<Duration>,
        route: Names,
        tokens: u64,
    ) -> (Place, oneshot::Receiver<Reply>) {
        let (reply, ticket) = oneshot::channel();
        self.arrivals += 1;
        self.waiting.insert(
            (rank, self.arrivals),
            Waiter { deadline, reply, route, tokens, runtime: Handle::current() },
        );
        if self.blame.routes.is_tested_by(now, route[0]) {
            self.pick_witness(now);
        }
        self.wake_fleet();
        ((rank, self.arrivals), ticket)
    }

    /// The token cost of the next waiter of this rank. Cheaper calls never overtake it, so a large
    /// call is not starved.
    pub(super) fn cost_of(&self, rank: Rank) -> u64 {
        self.head(rank).map_or(0, |(_, waiter)| waiter.tokens)
    }

    /// The highest token cost that the next attempt can have, whichever rank is admitted.
    pub(super) fn highest_cost(&self) -> u64 {
        [Rank::Last, Rank::Retry, Rank::First]
            .map(|rank| self.cost_of(rank))
            .into_iter()
            .max()
            .unwrap_or(0)
    }

    /// When the stated token quota has room for `cost`. If that is beyond the budget, one request
    /// is still let through after `LONGEST_HOLD` without any, in case the stated reset was wrong.
    pub(super) fn tokens_due(&self, now: Duration, cost: u64) -> Duration {
        let due = self.tokens.due(cost);
        let is_untested = self.in_flight == 0 && now >= self.last_sent + LONGEST_HOLD;
        if is_untested && self.is_beyond_budget(now, due) { now } else { due }
    }

    pub(super) fn is_beyond_budget(&self, now: Duration, due: Duration) -> bool {
        self.budget.is_some_and(|budget| due.saturating_sub(now) > budget)
    }

    /// Fails the waiters whose token cost will not fit the quota within the budget.
    pub(super) fn fail_costly(&mut self, now: Duration) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|_, waiter| !self.is_beyond_budget(now, self.tokens.due(waiter.tokens)));
        self.waiting = waiting;
    }

    /// Counts an attempt that goes now with these tickets.
    pub(super) fn pass(
        &mut self,
        now: Duration,
        tokens: u64,
        ticket: Ticket,
        at_account: Option<Ticket>,
    ) -> Pass {
        self.last_sent = now;
        let reservation = self.tokens.sent(now, tokens);
        Pass { number: self.blame.calls.sent(), ticket, reservation, at_account }
    }

    /// Lets the first of this rank go, and returns whether there was one.
    pub(super) fn admit(&mut self, now: Duration, rank: Rank, pass: Pass) -> bool {
        let place = self.head(rank).map(|(place, _)| *place);
        let waiter = place.and_then(|place| self.waiting.remove(&place));
        place.into_iter().for_each(|place| self.dequeued(now, place, Some(pass.number)));
        let admitted = waiter.is_some_and(|waiter| waiter.reply.send(Reply::Go(pass)).is_ok());
        self.in_flight += usize::from(admitted);
        admitted
    }

    pub(super) fn lend_slot(&mut self) {
        self.tie.iter_mut().for_each(|tie| tie.lent += 1);
        self.wake_fleet();
    }

    pub(super) fn send_on(&mut self, has_moved: impl Fn(&Names) -> bool) {
        for (_, waiter) in self.waiting.extract_if(.., |_, waiter| has_moved(&waiter.route)) {
            let _ = waiter.reply.send(Reply::Moved);
        }
    }

    pub(crate) fn note(&mut self, event: Event) {
        event.apply(&mut self.gate);
        if let Some(tie) = self.tie.as_mut().filter(|tie| tie.live) {
            tie.events.push(event);
        }
        self.wake_fleet();
    }

    pub(super) fn wake_fleet(&self) {
        if let Some(tie) = &self.tie {
            tie.changed.notify_one();
        }
    }
}
