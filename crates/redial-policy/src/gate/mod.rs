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

use http::StatusCode;

use self::controller::{Controller, Pace};
use self::health::Health;
use self::limits::Limits;
use self::overload::Overload;
use self::recovery::{Recovery, RoundTrip};
pub use self::scheduler::{Next, Queue, Rank};
use self::signal::Answer;
pub use self::signal::Signal;

type Seconds = f64;

/// Timers fire no more often than this, so a pace makes up for two of them in lateness.
const TICK: Seconds = 0.001;

/// A pause or an outage that is shorter costs about as much as a refused request.
const BRIEF: Seconds = 0.2;

/// What was learnt is forgotten after this long with no refusal, since limits change.
const MEMORY: Seconds = 600.0;

/// A gate that is in use must also have sent this many since, which is more than between two probes.
const MEMORY_ATTEMPTS: u64 = 100;

/// An attempt that seems to lie this far in the future shows that a fleet's clock was set back.
const CLOCK_STEP: Seconds = 1.0;

/// Decides when the attempts of calls that share a limit may go. It only ever delays them.
///
/// Its driver keeps the queue, asks [`next`](Self::next) whenever something changes, and reports
/// each attempt through [`sent`](Self::sent), [`answered`](Self::answered) and
/// [`ended`](Self::ended). Every `now` is the time since any fixed moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    limits: Limits,
    health: Health,
    controller: Controller,
    overload: Overload,
    state: State,
    round_trip: RoundTrip,
    traffic: Traffic,
    /// The status of the last refusal, and of the last that was followed by an accepted probe.
    refused_with: Option<StatusCode>,
    limited_with: Option<StatusCode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    /// Attempts go as the limits allow, if any are known.
    #[default]
    Open,
    /// Refusals have come, and attempts go on a little more slowly until one is accepted.
    Recovering(Recovery),
    /// The server takes nothing, so only single probes go.
    Down(Recovery),
}

impl State {
    fn recovery(self) -> Option<Recovery> {
        match self {
            Self::Open => None,
            Self::Recovering(recovery) | Self::Down(recovery) => Some(recovery),
        }
    }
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
    /// When the last refusal came, and how many attempts had been sent by then.
    last_refusal: Option<(Seconds, u64)>,
}

/// An attempt that has passed a [`Gate`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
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
        if self.traffic.last_sent > now + CLOCK_STEP {
            self.restart_clock(now);
        }
        for (probe, _) in self.probes().filter(|(_, accepted_at)| *accepted_at <= now) {
            self.accepted(&probe);
        }
        let Traffic { sent, in_flight, last_sent, .. } = self.traffic;
        self.overload.expire(now);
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
        if let Some(window) = &mut self.controller.window {
            window.yield_if_due(now, in_flight);
        }
        self.schedule(now, queue, budget.as_secs_f64())
    }

    /// Notes that an attempt goes now.
    pub fn sent(&mut self, now: Duration, rank: Rank) -> Ticket {
        let (now, gap, traffic) = (now.as_secs_f64(), self.gap(), &mut self.traffic);
        traffic.sent += 1;
        let ticket = Ticket { number: traffic.sent, at: now, level: traffic.in_flight, rank };
        let elapsed = (now - traffic.last_sent).max(0.0);
        let due = traffic.last_due + gap;
        traffic.last_due = if (now - 2.0 * TICK..now).contains(&due) { due } else { now };
        if rank == Rank::Last {
            // A head start, so that the next attempt cannot overtake it and take its place at the server.
            traffic.last_due += 2.0 * TICK;
        }
        traffic.last_sent = now;
        traffic.slot_freed = false;
        traffic.in_flight = traffic.in_flight.saturating_add(1);
        self.controller.sent(&ticket, elapsed, self.state != State::Open);
        if let State::Recovering(recovery) | State::Down(recovery) = &mut self.state {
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
                self.controller.cycle.served(ticket);
                self.overload.answered(now, ticket, signal.timeout.as_secs_f64());
                self.accepted(ticket);
            }
            Answer::TimedOut => self.overload.timed_out(now, ticket, sent),
            // The stated limit explains it, and is obeyed from now on.
            _ if is_over_stated => {}
            // Another client shares the quota. In the next window, answers get time to say what is left.
            Answer::Limited if signal.is_spent() && self.limits.has_window() => {
                self.controller.pace = Some(Pace::reopening(self.round_trip.patience()));
            }
            Answer::Limited | Answer::Failed => self.refused(now, ticket, signal, others),
            Answer::Unknown => _ = self.controller.cycle.discount(ticket),
        }
    }

    /// Notes that an attempt is no longer in flight, and whether the server had taken it.
    pub fn ended(&mut self, taken: bool) {
        self.traffic.in_flight = self.traffic.in_flight.saturating_sub(1);
        self.traffic.slot_freed |= taken;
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
        self.health = Health::default();
        self.state = State::Open;
        self.controller = Controller::starting_after(self.traffic.sent);
    }

    /// Ends its pause, for a driver that has found that to be for some routes only.
    pub fn lift_pause(&mut self) {
        self.limits.paused_until = 0.0;
        self.traffic.opened = self.traffic.last_sent;
        self.state = State::Open;
    }

    /// Whether it has found a limit, and the server last refused as it does for that limit. A server
    /// that goes on refusing so is busy with another client, and not away.
    pub fn is_at_limit(&self) -> bool {
        let is_alike = self.refused_with.is_some() && self.refused_with == self.limited_with;
        is_alike && self.controller.has_found_limit()
    }

    /// Whether the server takes nothing, so that an attempt which goes now is a probe.
    pub fn is_stalled(&self) -> bool {
        matches!(self.state, State::Down(recovery) if recovery.has_outlasted_pause())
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

    /// The requests a second that the server was found to take, if it is pacing them. The
    /// [`rate`](Self::rate) is higher while it probes, or uses up a window.
    pub fn learnt_rate(&self) -> Option<f64> {
        self.controller.pace.and(self.controller.throughput.rate())
    }

    /// How much longer the server has asked to be left alone.
    pub fn pause(&self, now: Duration) -> Duration {
        let left = self.limits.allows_at(self.traffic.sent) - now.as_secs_f64();
        Duration::try_from_secs_f64(left.max(0.0)).unwrap_or(Duration::MAX)
    }

    /// Keeps only the counts, and what was left of a pause, since its times mean nothing any more.
    fn restart_clock(&mut self, now: Seconds) {
        let Traffic { sent, in_flight, last_sent, .. } = self.traffic;
        let paused_until = self.limits.paused_until - (last_sent - now);
        self.limits = Limits { paused_until, quota: None, ..self.limits };
        self.traffic = Traffic { sent, in_flight, opened: now, ..Traffic::default() };
        self.forget();
    }

    /// The time from one attempt to the next.
    fn gap(&self) -> Seconds {
        let paced = self.controller.pace.map_or(0.0, |pace| pace.gap);
        self.state.recovery().map_or(paced, |recovery| recovery.probe_gap())
    }

    /// The attempts whose acceptance will change something, and when each counts as accepted.
    fn probes(&self) -> impl Iterator<Item = (Ticket, Seconds)> + use<> {
        let probes = [
            self.state.recovery().and_then(|it| it.probe),
            self.controller.window.and_then(|it| it.probe),
        ];
        let patience = self.round_trip.patience();
        probes.into_iter().flatten().map(move |probe| (probe, probe.at + patience))
    }

    fn accepted(&mut self, ticket: &Ticket) {
        if let Some(window) = &mut self.controller.window {
            window.accepted(ticket);
        }
        if let Some(recovery) = self.state.recovery().filter(|it| it.probe == Some(*ticket)) {
            let was_down = matches!(std::mem::take(&mut self.state), State::Down(_));
            let expected = self.controller.expected_stop(&recovery.first);
            let (cycle, patience) = (&mut self.controller.cycle, self.round_trip.patience());
            let review = cycle.restart(recovery, was_down, *ticket, patience, expected);
            self.controller.cut(&review);
            self.health = Health::default();
            // A server that has a 429 for its limit means something else by any other status.
            if self.limited_with != Some(StatusCode::TOO_MANY_REQUESTS) {
                self.limited_with = self.refused_with;
            }
        }
    }

    /// `others` counts the attempts that are still in flight.
    fn refused(&mut self, now: Seconds, ticket: &Ticket, signal: &Signal, others: u32) {
        self.round_trip.sample(now - ticket.at);
        self.refused_with = signal.status;
        self.traffic.last_refusal = Some((now, self.traffic.sent));
        let pause = signal.pause.unwrap_or_default().as_secs_f64();
        let pause = if pause < BRIEF { 0.0 } else { pause };
        // Neither an attempt from before the last cut nor a probe beyond the window starts a recovery.
        let Controller { cycle, window, .. } = &mut self.controller;
        if !cycle.discount(ticket)
            || window.as_mut().is_some_and(|it| it.refused(ticket, pause))
            || (cycle.went_before_cut(ticket) && pause == 0.0)
        {
            return;
        }
        self.health.failed(ticket.number);
        let is_limited = signal.answer == Answer::Limited;
        let is_expected = is_limited || self.controller.has_found_limit();
        if self.state == State::Open && pause == 0.0 && !is_expected && !self.health.is_trouble() {
            return;
        }
        let mut recovery = self.state.recovery().unwrap_or_else(|| {
            // Those whose answers were on their way back held no slot any more.
            let sent_since = u32::try_from(self.traffic.sent - ticket.number).unwrap_or(u32::MAX);
            let level = others.saturating_sub(sent_since).min(ticket.level);
            Recovery::new(now, &Ticket { level, ..*ticket }, self.controller.gap_before(ticket))
        });
        let was_down = matches!(self.state, State::Down(_));
        recovery.refused(now, ticket, others);
        recovery.is_limited = is_limited;
        recovery.pause = recovery.pause.max(pause);
        let is_spent = self.controller.has_spent_window(&recovery.first);
        let is_down = was_down || pause > 0.0 || is_spent || self.health.is_down();
        self.state = if is_down { State::Down(recovery) } else { State::Recovering(recovery) };
    }
}
