//! The gate: what the calls to one origin with one credential have learnt together.

mod cycle;
#[cfg(feature = "serde")]
mod format;
mod learner;
mod pace;
mod scatter;
mod signal;
mod slots;
mod told;

use std::time::Duration;

use self::cycle::Setback;
use self::learner::Learner;
use self::signal::Answer;
pub use self::signal::Signal;
use self::told::Told;

type Seconds = f64;

/// A gate that knows nothing lets this many go at once, and twice as many after each step.
const OPENING: (f64, Seconds) = (16.0, 0.025);

/// A pause that shuts the gate may be the server's mistake, so one request tests it this often. That
/// is too rare for any server to take amiss.
const LONGEST_UNTESTED: Seconds = 15.0 * 60.0;

/// Timers are coarse, so a pace may make up for this much lateness.
const TIMER_SLACK: Seconds = 0.002;

/// Decides when the attempts of calls that share a limit may go. It only ever delays them.
///
/// Its driver keeps the queue, asks [`next`](Self::next) whenever something changes, and reports
/// each attempt through [`sent`](Self::sent), [`answered`](Self::answered) and
/// [`ended`](Self::ended). Every `now` is the time since any fixed moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    told: Told,
    learner: Learner,
    in_flight: u32,
    sent: u64,
    last_sent: Seconds,
    /// When the last attempt was due, which is a little before it was sent.
    last_due: Seconds,
    opened: Seconds,
    /// An attempt that the server took has ended, and none has taken its place yet.
    place_freed: bool,
}

/// How much a call can still afford to be refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Rank {
    /// Its last attempt, which goes only when that is safe.
    Last,
    /// A retry with another to follow.
    Retry,
    /// Its first attempt, which does the probing.
    First,
}

/// Who is waiting at a gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queue {
    /// Whether a first attempt is.
    pub first: bool,
    /// Whether a retry is.
    pub retry: bool,
    /// When the budget ends for the longest waiting last attempt, if there is one.
    pub last: Option<Duration>,
    /// Whether there is one call and no other, waiting, in flight or asleep.
    pub alone: bool,
}

/// What the driver of a [`Gate`] does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Send the longest waiting attempt of this rank.
    Send(Rank),
    /// Ask again at this time, or when something changes.
    Wait(Option<Duration>),
    /// Fail every waiting call: the server has been or will be away for a whole budget.
    Shut,
}

/// An attempt that has passed a [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket {
    number: u64,
    at: Seconds,
    /// How many others were in flight.
    level: u32,
    rank: Rank,
}

impl Gate {
    /// A gate that knows of no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Who may go now, if anyone. `budget` is the policy's.
    pub fn next(&mut self, now: Duration, queue: Queue, budget: Duration) -> Next {
        let (now, budget) = (now.as_secs_f64(), budget.as_secs_f64());
        for (ticket, _) in self.learner.awaited().filter(|(_, at)| *at <= now) {
            self.learner.accepted(&ticket);
        }
        if self.told.renew(now, self.sent, self.in_flight) || self.sent == 0 {
            self.opened = now;
        }
        let allowed = self.told.allows_at(self.sent);
        if allowed > now + budget {
            let is_untested = self.sent > 0 && now >= self.last_sent + LONGEST_UNTESTED;
            let may_test = queue.first && self.in_flight == 0 && is_untested;
            return if may_test { Next::Send(Rank::First) } else { Next::Shut };
        }

        let order = match self.learner.setback {
            Some(_) => [Rank::First, Rank::Retry, Rank::Last],
            None => [Rank::Last, Rank::Retry, Rank::First],
        };
        let mut wake = f64::INFINITY;
        for rank in order {
            let (waiting, deadline) = match rank {
                Rank::First => (queue.first, None),
                Rank::Retry => (queue.retry, None),
                Rank::Last => (queue.last.is_some(), queue.last.map(|it| it.as_secs_f64())),
            };
            if !waiting {
                continue;
            }
            let turn = if queue.alone { Turn::At(0.0) } else { self.turn(now, rank, deadline) };
            let (Turn::At(due) | Turn::Yield(due)) = turn;
            if due.max(allowed) <= now {
                return Next::Send(rank);
            }
            wake = wake.min(due.max(allowed));
            if matches!(turn, Turn::At(_)) {
                break;
            }
        }

        let wake = self.learner.awaited().map(|(_, at)| at).fold(wake, f64::min);
        let away = |setback: Setback| now >= setback.since + budget;
        if self.in_flight == 0 && allowed <= now && self.learner.setback.is_some_and(away) {
            return Next::Shut;
        }
        Next::Wait(Duration::try_from_secs_f64(wake + 1e-6).ok())
    }

    fn turn(&self, now: Seconds, rank: Rank, deadline: Option<Seconds>) -> Turn {
        let room = self.learner.slots.map_or(u32::MAX, |slots| slots.room(now, rank, self.sent));
        let room = room.min(self.told.own_slots().unwrap_or(u32::MAX));
        if self.in_flight >= room {
            return Turn::Yield(f64::INFINITY);
        }
        let (burst, step) = OPENING;
        let steps = f64::from(self.in_flight + 1).log2();
        let reopening = self.learner.reopened.map_or(0.0, |at| at + step * steps);
        let opening = reopening.max(self.opened + step * (steps - burst.log2()));
        let gap = self.learner.gap();
        let paced = (self.last_due + gap).max(opening);

        let last_chance = deadline.map(|deadline| deadline - 0.1);
        match (self.learner.setback, last_chance) {
            (Some(Setback { stalled: true, witness: Some(_), .. }), _) => Turn::At(f64::INFINITY),
            (Some(setback @ Setback { stalled: true, .. }), _) => {
                Turn::At(self.probe_time(&setback, last_chance))
            }
            (_, None) => Turn::At(paced),
            // A learnt limit may be shared with a client that takes any slot left free.
            _ if self.told.own_slots().is_some() => Turn::At(paced),
            _ if self.place_freed || self.in_flight == 0 => Turn::At(paced + gap),
            (_, Some(last_chance)) => Turn::Yield(last_chance.max(paced)),
        }
    }

    /// Probes thin out as a stall goes on. A call's last attempt is spent on one only late.
    fn probe_time(&self, setback: &Setback, last_chance: Option<Seconds>) -> Seconds {
        let age = (self.last_sent - setback.since).max(0.0);
        if self.place_freed && self.in_flight < setback.level {
            return 0.0;
        }
        let doubted = !setback.stated && self.in_flight == 0;
        let believed_until =
            if doubted { setback.since + self.learner.credence() } else { f64::MAX };
        let last_chance = last_chance.map(|end| end.min(believed_until));
        let wait = match last_chance {
            None => age.min((age / 10.0).clamp(0.5, 5.0)).max(self.learner.gap()),
            Some(_) if self.in_flight > 0 => f64::INFINITY,
            Some(end) => (4.0 * age).max(1.0).min((end - self.last_sent) / 2.0),
        };
        (self.last_sent + wait.max(self.learner.patience()))
            .min(last_chance.unwrap_or(believed_until))
    }

    /// Notes that an attempt goes now.
    pub fn sent(&mut self, now: Duration, rank: Rank) -> Ticket {
        let now = now.as_secs_f64();
        self.sent += 1;
        let ticket = Ticket { number: self.sent, at: now, level: self.in_flight, rank };
        let due = self.last_due + self.learner.gap();
        self.last_due = if (now - TIMER_SLACK..now).contains(&due) { due } else { now };
        self.learner.sent(&ticket, (now - self.last_sent).max(0.0));
        (self.last_sent, self.place_freed) = (now, false);
        self.in_flight = self.in_flight.saturating_add(1);
        ticket
    }

    /// Notes what became of an attempt. Its body may still be arriving.
    pub fn answered(&mut self, now: Duration, ticket: &Ticket, signal: &Signal) {
        let now = now.as_secs_f64();
        let ended = self.sent.saturating_sub(self.in_flight.saturating_sub(1).into());
        self.told.note(now, ticket, signal, ticket.number == self.sent, ended);
        match signal.answer {
            // It passed another copy of this gate, while a fleet was out of reach.
            _ if ticket.number > self.sent => {}
            Answer::Accepted => self.learner.accepted(ticket),
            // The stated limit explains it, and is obeyed from now on.
            _ if self.told.own_slots().is_some_and(|slots| {
                ticket.level.max(self.in_flight.saturating_sub(1)) >= slots
            }) => {}
            Answer::Limited | Answer::Failed => {
                self.learner.refused(now, ticket, signal, self.in_flight.saturating_sub(1));
            }
            Answer::Unknown => {}
        }
    }

    /// Notes that an attempt is no longer in flight, and whether the server had taken it.
    pub fn ended(&mut self, taken: bool) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.place_freed |= taken;
    }

    /// Sets how many attempts are in flight, for a driver that has lost track of some.
    pub fn recount(&mut self, in_flight: u32) {
        self.in_flight = in_flight;
    }

    /// Keeps one of `parts` equal shares of its limits, for a driver that must go on without the
    /// others that it shared them with. With 1, it has all of a stated limit again.
    pub fn divide(&mut self, parts: u32) {
        let parts = parts.max(1);
        self.told.others = parts - 1;
        if let Some(slots) = &mut self.learner.slots {
            slots.count = (slots.count / parts).max(1);
        }
        if let Some(pace) = &mut self.learner.pace {
            pace.gap *= f64::from(parts);
        }
    }

    /// Whether the server takes nothing, so that an attempt which goes now is a probe.
    pub fn is_stalled(&self) -> bool {
        self.learner.setback.is_some_and(|setback| setback.stalled && setback.pause == 0.0)
    }

    /// The most requests that it lets be in flight, if it knows of such a limit.
    pub fn slots(&self) -> Option<u32> {
        self.told.own_slots().into_iter().chain(self.learner.slots.map(|slots| slots.count)).min()
    }

    /// The requests a second that it lets go, if it is pacing them.
    pub fn rate(&self) -> Option<f64> {
        self.learner.pace.map(|pace| 1.0 / pace.gap).filter(|rate| rate.is_finite())
    }

    /// How much longer the server has asked to be left alone.
    pub fn pause(&self, now: Duration) -> Duration {
        let left = self.told.allows_at(self.sent) - now.as_secs_f64();
        Duration::try_from_secs_f64(left.max(0.0)).unwrap_or(Duration::MAX)
    }
}

/// When an attempt may go.
#[derive(Clone, Copy)]
enum Turn {
    /// Those behind it wait too.
    At(Seconds),
    /// Those behind it may go first.
    Yield(Seconds),
}
