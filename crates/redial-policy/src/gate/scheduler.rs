//! Who goes next, and when.
//!
//! First attempts do the probing, since they can best afford a refusal. A last attempt goes when
//! that is safest.

use std::time::Duration;

use super::recovery::Recovery;
use super::{BRIEF, Gate, Seconds, State, TICK, Traffic};

/// A gate that knows nothing lets this many go at once.
const OPENING_BURST: f64 = 16.0;

/// After n of these steps, 2^(n²) times as many may be in flight. That starts slowly, while a refusal
/// from afar may be on its way.
const OPENING_STEP: Seconds = 0.09;

/// A server that refuses for a limit is not away, and another client may have all of that limit for
/// a while. So the gate shuts only after this many budgets, or when a pause would be tested.
const STARVED_BUDGETS: f64 = 10.0;

/// A pause that shuts the gate may be the server's mistake, so one request tests it this often. That
/// is too rare for any server to take amiss.
const LONGEST_UNTESTED: Seconds = 15.0 * 60.0;

/// A last attempt that has found no safe moment goes this long before its budget ends.
const LAST_CHANCE: Seconds = 0.1;

/// Probes of a server that is down are this share of the outage's age apart, so that it is seen to be
/// back at most that much late.
const PROBE_SHARE: f64 = 0.07;

/// The share where a limit is the likely cause. Being late for a new window loses little.
const LIMITED_PROBE_SHARE: f64 = 0.25;

/// The first probes wait this many times the outage's age.
const EARLY_PROBE_FACTOR: f64 = 4.0;

/// Bounds on the time between later probes.
const CLOSEST_PROBES: Seconds = 0.5;
pub(super) const FURTHEST_PROBES: Seconds = 3.0;

/// After a pause that was kept, the next is made longer by this share of the time since the first.
const PAUSE_GROWTH: f64 = 0.4;

/// Keeps a timer from firing just before what it waits for.
const ROUNDING: Seconds = 1e-6;

/// How much a call can still afford to be refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Rank {
    /// Its last attempt, which goes only when that is safe.
    Last,
    /// A retry with another to follow.
    Retry,
    /// Its first attempt, which does the probing.
    #[default]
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

/// When an attempt may go.
#[derive(Clone, Copy)]
enum Turn {
    /// Those behind it wait too.
    At(Seconds),
    /// Those behind it may go first.
    Yield(Seconds),
}

impl Gate {
    pub(super) fn schedule(&self, now: Seconds, queue: Queue, budget: Seconds) -> Next {
        let Traffic { sent, in_flight, last_sent, .. } = self.traffic;
        let allowed = self.limits.allows_at(sent);
        if allowed > now + budget {
            let is_untested = sent > 0 && now >= last_sent + LONGEST_UNTESTED;
            let may_test = queue.first && in_flight == 0 && is_untested;
            return if may_test { Next::Send(Rank::First) } else { Next::Shut };
        }

        let allowed =
            if queue.alone { allowed } else { allowed.max(self.limits.keeps_until(sent)) };

        let order = match self.state {
            State::Open => [Rank::Last, Rank::Retry, Rank::First],
            State::Down(it) if !it.has_outlasted_pause() => [Rank::Last, Rank::First, Rank::Retry],
            _ => [Rank::First, Rank::Retry, Rank::Last],
        };
        let mut wake = f64::INFINITY;
        for rank in order {
            let last_chance = match (rank, queue.last) {
                (Rank::First, _) if queue.first => None,
                (Rank::Retry, _) if queue.retry => None,
                (Rank::Last, Some(end)) => Some(end.as_secs_f64() - LAST_CHANCE),
                _ => continue,
            };
            let turn = if queue.alone { Turn::At(0.0) } else { self.turn(now, rank, last_chance) };
            let (Turn::At(due) | Turn::Yield(due)) = turn;
            if due.max(allowed) <= now {
                return Next::Send(rank);
            }
            wake = wake.min(due.max(allowed));
            if matches!(turn, Turn::At(_)) {
                break;
            }
        }

        let is_away = |recovery: Recovery| {
            let is_starved = recovery.is_limited || self.is_at_limit();
            let starved = (STARVED_BUDGETS * budget).min(LONGEST_UNTESTED).max(budget);
            now >= recovery.since + if is_starved { starved } else { budget }
        };
        if self.state.recovery().is_some_and(is_away) && in_flight == 0 && allowed <= now {
            return Next::Shut;
        }
        let wake = self.probes().map(|(_, accepted_at)| accepted_at).fold(wake, f64::min);
        Next::Wait(Duration::try_from_secs_f64(wake + ROUNDING).ok())
    }

    /// Only a last attempt has a `last_chance`.
    fn turn(&self, now: Seconds, rank: Rank, last_chance: Option<Seconds>) -> Turn {
        let Traffic { in_flight, slot_freed, last_due, .. } = self.traffic;
        // Stated and overload limits are never probed, so wait until a request ends.
        let fixed = [self.limits.own_slots(), self.overload.window()];
        if fixed.into_iter().flatten().any(|slots| in_flight >= slots) {
            return Turn::Yield(f64::INFINITY);
        }
        if let Some(window) = self.controller.window {
            let due = window.room_at(rank, &self.traffic).min(last_chance.unwrap_or(f64::INFINITY));
            if due > now {
                return Turn::Yield(due);
            }
        }
        let paced = (last_due + self.gap()).max(self.opening_time()).max(self.overload.busy_until);
        match (self.state, last_chance) {
            (State::Down(Recovery { probe: Some(_), .. }), _) => Turn::At(f64::INFINITY),
            (State::Down(recovery), _) => Turn::At(self.probe_time(&recovery, last_chance)),
            (_, None) => Turn::At(paced),
            // A learnt limit may be shared with a client that takes any slot left free.
            _ if slot_freed || in_flight == 0 => Turn::At(paced + self.gap()),
            (_, Some(last_chance)) => Turn::Yield(last_chance.max(paced)),
        }
    }

    /// When a gate that has just opened has room for one more.
    fn opening_time(&self) -> Seconds {
        let level = f64::from(self.traffic.in_flight);
        let doublings = ((level + 1.0) / OPENING_BURST).log2().max(0.0);
        // Those in the second half of the burst go two ticks apart, so that a near server can refuse.
        let ticks = (2.0 * level - OPENING_BURST).clamp(0.0, OPENING_BURST);
        self.traffic.opened + (OPENING_STEP * doublings.sqrt()).max(ticks * TICK)
    }

    /// Probes thin out as an outage goes on. A call's last attempt is spent on one only late.
    fn probe_time(&self, recovery: &Recovery, last_chance: Option<Seconds>) -> Seconds {
        let Traffic { in_flight, slot_freed, last_sent, .. } = self.traffic;
        let expected = self.controller.expected_stop(&recovery.first);
        if slot_freed && in_flight < recovery.level && recovery.is_still_full() && expected == 0.0 {
            return 0.0;
        }
        let age = (last_sent - recovery.since).max(0.0);
        let is_limited = recovery.is_limited || self.controller.has_found_limit();
        let share = if is_limited { LIMITED_PROBE_SHARE } else { PROBE_SHARE };
        let wait = match last_chance {
            None if recovery.pause == 0.0 && age < 2.0 * expected => {
                ((1.0 - PROBE_SHARE) * expected - age).max(PROBE_SHARE * expected)
            }
            None => {
                (EARLY_PROBE_FACTOR * age).min((age * share).clamp(CLOSEST_PROBES, FURTHEST_PROBES))
            }
            Some(_) if !recovery.has_outlasted_pause() => 0.0,
            Some(end) if in_flight > 0 && !slot_freed => (end - last_sent) / 2.0,
            Some(end) => (age + 2.0 * CLOSEST_PROBES).min((end - last_sent) / 2.0),
        };
        let due = (last_sent + wait.max(self.round_trip.patience())).max(self.pause_end(recovery));
        due.min(last_chance.unwrap_or(f64::MAX))
    }

    /// When a probe follows a pause. That is a gap later than asked, or one that has collided with a
    /// steady client would do so again whole seconds later.
    fn pause_end(&self, recovery: &Recovery) -> Seconds {
        let paused_until = self.limits.paused_until;
        // A pause that was kept has not been enough. If refusals restart the server's window, two
        // clients that each wait just that long would block each other for ever.
        let was_kept = recovery.has_outlasted_pause() && self.traffic.in_flight == 0;
        let refusing = if was_kept { recovery.last_refusal - recovery.since } else { 0.0 };
        let longest = (paused_until - recovery.last_refusal).max(0.0) + BRIEF;
        paused_until
            + (PAUSE_GROWTH * refusing)
                .max(recovery.gap.min(recovery.pause).min(BRIEF))
                .min(longest)
    }
}
