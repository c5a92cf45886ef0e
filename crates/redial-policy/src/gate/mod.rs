//! The gate: what the calls to one origin with one credential have learnt together.
//!
//! Each part has one job. [`Limits`] keeps what the server has stated. [`Health`] tells a limit or an
//! outage from bad luck. The [`Controller`] learns a rate and a window from refusals, and [`Overload`]
//! a window from timeouts. The scheduler asks them all, and says who goes when.

mod controller;
#[cfg(feature = "serde")]
mod format;
mod health;
mod limits;
mod overload;
mod recovery;
mod scheduler;
mod signal;

use std::time::Duration;

use self::controller::Controller;
use self::health::Health;
use self::limits::Limits;
use self::overload::Overload;
use self::recovery::{Recovery, RoundTrip};
use self::signal::Answer;
pub use self::signal::Signal;

type Seconds = f64;

/// Timers are coarse, so a pace may make up for this much lateness.
const TIMER_SLACK: Seconds = 0.002;

/// What was learnt is forgotten after this long with no refusal, since limits change.
const MEMORY: Seconds = 600.0;

/// A gate that is in use must also have sent this many since, which is more than between two probes.
const MEMORY_ATTEMPTS: u64 = 100;

/// Decides when the attempts of calls that share a limit may go. It only ever delays them.
///
/// Its driver keeps the queue, asks [`next`](Self::next) whenever something changes, and reports
/// each attempt through [`sent`](Self::sent), [`answered`](Self::answered) and
/// [`ended`](Self::ended). Every `now` is the time since any fixed moment.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "format::GateV1", into = "format::GateV1")
)]
pub struct Gate {
    limits: Limits,
    health: Health,
    controller: Controller,
    overload: Overload,
    recovery: Option<Recovery>,
    round_trip: RoundTrip,
    traffic: Traffic,
}

/// What has passed a gate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Traffic {
    in_flight: u32,
    sent: u64,
    last_sent: Seconds,
    /// When the last attempt was due, which is a little before it was sent.
    last_due: Seconds,
    /// When the first attempt went, or the first after a quota had run out.
    opened: Seconds,
    /// An attempt that the server took has ended, and none has taken its slot yet.
    slot_freed: bool,
    /// The newest attempt was its call's last.
    was_last: bool,
    /// When the last refusal came, and how many attempts had been sent by then.
    last_refusal: Option<(Seconds, u64)>,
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
        let now = now.as_secs_f64();
        for (probe, _) in self.probes().filter(|(_, accepted_at)| *accepted_at <= now) {
            self.accepted(&probe);
        }
        self.overload.expire(now);
        let Traffic { sent, in_flight, last_sent, .. } = self.traffic;
        let is_stale = |(at, then): &mut (Seconds, u64)| {
            now - *at > MEMORY
                && (now - last_sent > MEMORY || sent > then.saturating_add(MEMORY_ATTEMPTS))
        };
        let forgets = self.traffic.last_refusal.take_if(is_stale).is_some();
        if forgets {
            self.forget();
        }
        if self.limits.renew(now, sent, in_flight) || sent == 0 || forgets {
            self.traffic.opened = now;
        }
        self.controller.window.iter_mut().for_each(|window| window.yield_if_due(now, in_flight));
        self.schedule(now, queue, budget.as_secs_f64())
    }

    /// Notes that an attempt goes now.
    pub fn sent(&mut self, now: Duration, rank: Rank) -> Ticket {
        let (now, gap, traffic) = (now.as_secs_f64(), self.gap(), &mut self.traffic);
        traffic.sent += 1;
        let ticket = Ticket { number: traffic.sent, at: now, level: traffic.in_flight, rank };
        let elapsed = (now - traffic.last_sent).max(0.0);
        let due = traffic.last_due + gap;
        traffic.last_due = if (now - TIMER_SLACK..now).contains(&due) { due } else { now };
        (traffic.last_sent, traffic.slot_freed, traffic.was_last) =
            (now, false, rank == Rank::Last);
        traffic.in_flight = traffic.in_flight.saturating_add(1);
        self.controller.sent(&ticket, elapsed, self.recovery.is_some());
        if let Some(recovery) = &mut self.recovery {
            recovery.sent(&ticket);
        }
        ticket
    }

    /// Notes what became of an attempt. Its body may still be arriving.
    pub fn answered(&mut self, now: Duration, ticket: &Ticket, signal: &Signal) {
        let (now, sent) = (now.as_secs_f64(), self.traffic.sent);
        let others = self.traffic.in_flight.saturating_sub(1);
        let ended = sent.saturating_sub(others.into());
        self.limits.note(now, ticket, signal, ticket.number == sent, ended);
        let is_over_stated =
            self.limits.own_slots().is_some_and(|it| ticket.level.max(others) >= it);
        match signal.answer {
            // It passed another copy of this gate, while a fleet was out of reach.
            _ if ticket.number > sent => {}
            Answer::Accepted => {
                self.overload.answered(now, ticket);
                self.accepted(ticket);
            }
            Answer::TimedOut => self.overload.timed_out(now, ticket, sent),
            // The stated limit explains it, and is obeyed from now on.
            _ if is_over_stated => {}
            Answer::Limited | Answer::Failed => self.refused(now, ticket, signal, others),
            Answer::Unknown => {}
        }
    }

    /// Notes that an attempt is no longer in flight, and whether the server had taken it.
    pub fn ended(&mut self, taken: bool) {
        self.traffic.in_flight = self.traffic.in_flight.saturating_sub(1);
        self.traffic.slot_freed |= taken;
        if let Some(window) = self.controller.window.as_mut().filter(|_| taken) {
            window.slot_freed();
        }
    }

    /// Sets how many attempts are in flight, for a driver that has lost track of some.
    pub fn recount(&mut self, in_flight: u32) {
        self.traffic.in_flight = in_flight;
    }

    /// Keeps one of `parts` equal shares of its limits, for a driver that must go on without the
    /// others that it shared them with. With 1, it has all of a stated limit again.
    pub fn divide(&mut self, parts: u32) {
        let parts = parts.max(1);
        self.limits.others = parts - 1;
        self.controller.divide(parts);
    }

    /// Forgets what refusals have taught it, for a driver that has found them to be about another
    /// gate's limit. What the server has stated still holds.
    pub fn forget(&mut self) {
        (self.health, self.recovery) = Default::default();
        self.controller = Controller::starting_after(self.traffic.sent);
    }

    /// Whether the server takes nothing, so that an attempt which goes now is a probe.
    pub fn is_stalled(&self) -> bool {
        self.recovery.is_some_and(|recovery| recovery.is_down && recovery.pause == 0.0)
    }

    /// The most requests that it lets be in flight, if it knows of such a limit.
    pub fn slots(&self) -> Option<u32> {
        let window = self.controller.window.map(|window| window.size);
        [self.limits.own_slots(), window, self.overload.window()].into_iter().flatten().min()
    }

    /// The limit on requests in flight that the server has stated, if any.
    pub fn stated_slots(&self) -> Option<u32> {
        self.limits.own_slots()
    }

    /// The requests that are left of a stated quota, and the time until it is reset.
    pub fn quota(&self, now: Duration) -> Option<(u64, Duration)> {
        let quota = self.limits.quota.filter(|quota| !quota.is_expected)?;
        let reset = Duration::try_from_secs_f64(quota.reset - now.as_secs_f64()).ok()?;
        Some((quota.last.saturating_sub(self.traffic.sent), reset))
    }

    /// The requests a second that it lets go, if it is pacing them.
    pub fn rate(&self) -> Option<f64> {
        self.controller.pace.map(|pace| 1.0 / pace.gap).filter(|rate| rate.is_finite())
    }

    /// How much longer the server has asked to be left alone.
    pub fn pause(&self, now: Duration) -> Duration {
        let left = self.limits.allows_at(self.traffic.sent) - now.as_secs_f64();
        Duration::try_from_secs_f64(left.max(0.0)).unwrap_or(Duration::MAX)
    }

    /// The time from one attempt to the next.
    fn gap(&self) -> Seconds {
        let paced = self.controller.pace.map_or(0.0, |pace| pace.gap);
        self.recovery.map_or(paced, |recovery| recovery.probe_gap())
    }

    /// The attempts whose acceptance will change something, and when each counts as accepted.
    fn probes(&self) -> impl Iterator<Item = (Ticket, Seconds)> + use<> {
        let probes =
            [self.recovery.and_then(|it| it.probe), self.controller.window.and_then(|it| it.probe)];
        let patience = self.round_trip.patience();
        probes.into_iter().flatten().map(move |probe| (probe, probe.at + patience))
    }

    fn accepted(&mut self, ticket: &Ticket) {
        self.health.accepted(ticket);
        self.controller.accepted(ticket);
        if let Some(recovery) = self.recovery.take_if(|it| it.probe == Some(*ticket)) {
            let noise = self.controller.cut(&recovery, ticket, self.round_trip.patience());
            self.health.recovered(noise);
        }
    }

    /// `others` counts the attempts that are still in flight.
    fn refused(&mut self, now: Seconds, ticket: &Ticket, signal: &Signal, others: u32) {
        self.round_trip.sample(now - ticket.at);
        self.traffic.last_refusal = Some((now, self.traffic.sent));
        let pause = signal.pause.unwrap_or_default().as_secs_f64();
        if !self.controller.refused(ticket, pause) {
            return;
        }
        self.health.failed(ticket, self.recovery.is_some());
        let is_limited = signal.answer == Answer::Limited;
        let is_expected = is_limited || self.controller.has_found_limit();
        if self.recovery.is_none() && pause == 0.0 && !self.health.is_trouble(is_expected) {
            return;
        }
        let recovery = self.recovery.get_or_insert_with(|| {
            // Those whose answers were on their way back held no slot any more.
            let sent_since = u32::try_from(self.traffic.sent - ticket.number).unwrap_or(u32::MAX);
            let level = others.saturating_sub(sent_since).min(ticket.level);
            Recovery::new(now, &Ticket { level, ..*ticket }, self.controller.gap_before(ticket))
        });
        recovery.refused(now, ticket, others);
        recovery.is_down |= pause > 0.0 || self.health.is_down();
        recovery.is_limited |= is_limited;
        recovery.pause = recovery.pause.max(pause);
    }
}
