//! Who goes next, and when.
//!
//! First attempts do the probing, since they can best afford a refusal. A last attempt goes when
//! that is safest.

use std::time::Duration;

use super::recovery::Recovery;
use super::{Gate, Next, Queue, Rank, Seconds, Traffic};

/// A gate that knows nothing lets this many go at once.
const OPENING_BURST: f64 = 16.0;

/// It doubles that each time this has passed, which is time enough for a refusal from afar.
const OPENING_STEP: Seconds = 0.1;

/// Once a quick answer has come it doubles as quickly, but no more often than this.
const QUICKEST_OPENING_STEP: Seconds = 0.025;

/// A pause that shuts the gate may be the server's mistake, so one request tests it this often. That
/// is too rare for any server to take amiss.
const LONGEST_UNTESTED: Seconds = 15.0 * 60.0;

/// A last attempt that has found no safe moment goes this long before its budget ends.
const LAST_CHANCE: Seconds = 0.1;

/// Nothing follows a last attempt for this long, so that it is not overtaken on the way.
const HEAD_START: Seconds = 0.002;

/// Probes of a server that is down are this share of the outage's age apart, so that it is seen to be
/// back at most that much late.
const PROBE_SHARE: f64 = 0.07;

/// The share where retries must do the probing, or where a limit is the likely cause. Being late for
/// a new window loses nothing.
const LIMITED_PROBE_SHARE: f64 = 0.4;

/// A server is likely to be down for about as long as last time, so probes are this share of that apart.
const LAST_OUTAGE_SHARE: f64 = 0.25;

/// The first probes wait this many times the outage's age.
const EARLY_PROBE_FACTOR: f64 = 2.0;

/// Bounds on the time between later probes.
const CLOSEST_PROBES: Seconds = 0.5;
const FURTHEST_PROBES: Seconds = 3.0;

/// A last attempt probes only after this many times the outage's age, since its call ends if it fails.
const LAST_PROBE_FACTOR: f64 = 4.0;

/// It waits at least this long, which outlasts most restarts.
const SOONEST_LAST_PROBE: Seconds = 1.0;

/// Keeps a timer from firing just before what it waits for.
const ROUNDING: Seconds = 1e-6;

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

        let order = match self.recovery {
            Some(_) => [Rank::First, Rank::Retry, Rank::Last],
            None => [Rank::Last, Rank::Retry, Rank::First],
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

        let is_away = self.recovery.is_some_and(|recovery| now >= recovery.since + budget);
        if is_away && in_flight == 0 && allowed <= now {
            return Next::Shut;
        }
        let wake = self.probes().map(|(_, accepted_at)| accepted_at).fold(wake, f64::min);
        Next::Wait(Duration::try_from_secs_f64(wake + ROUNDING).ok())
    }

    /// Only a last attempt has a `last_chance`.
    fn turn(&self, now: Seconds, rank: Rank, last_chance: Option<Seconds>) -> Turn {
        let Traffic { in_flight, slot_freed, last_due, .. } = self.traffic;
        // Stated and overload limits are never probed, so wait until a request ends.
        if self
            .limits
            .own_slots()
            .into_iter()
            .chain(self.overload.window())
            .any(|it| in_flight >= it)
        {
            return Turn::Yield(f64::INFINITY);
        }
        if let Some(window) = self.controller.window {
            let due = window.room_at(rank, &self.traffic).min(last_chance.unwrap_or(f64::INFINITY));
            if due > now {
                return Turn::Yield(due);
            }
        }
        let head_start = if self.traffic.was_last && rank != Rank::Last { HEAD_START } else { 0.0 };
        let paced = (last_due + self.gap().max(head_start)).max(self.opening_time());
        match (self.recovery, last_chance) {
            (Some(Recovery { is_down: true, probe: Some(_), .. }), _) => Turn::At(f64::INFINITY),
            (Some(recovery), _) if recovery.is_down => {
                Turn::At(self.probe_time(&recovery, rank, last_chance))
            }
            (_, None) => Turn::At(paced),
            _ if self.limits.own_slots().is_some() => Turn::At(paced),
            // A learnt limit may be shared with a client that takes any slot left free.
            _ if slot_freed || in_flight == 0 => Turn::At(paced + self.gap()),
            (_, Some(last_chance)) => Turn::Yield(last_chance.max(paced)),
        }
    }

    /// When a gate that has just opened has room for one more.
    fn opening_time(&self) -> Seconds {
        let took = self.overload.answered.map_or(OPENING_STEP, |(ticket, at)| at - ticket.at);
        let doublings = (f64::from(self.traffic.in_flight + 1) / OPENING_BURST).log2();
        self.traffic.opened + took.clamp(QUICKEST_OPENING_STEP, OPENING_STEP) * doublings
    }

    /// Probes thin out as an outage goes on. A call's last attempt is spent on one only late.
    fn probe_time(&self, recovery: &Recovery, rank: Rank, last_chance: Option<Seconds>) -> Seconds {
        let Traffic { in_flight, slot_freed, last_sent, .. } = self.traffic;
        if slot_freed && in_flight < recovery.level {
            return 0.0;
        }
        let age = (last_sent - recovery.since).max(0.0);
        let is_limited = recovery.is_limited || self.controller.has_found_limit();
        let is_doubted = !is_limited && in_flight == 0;
        let believed_until =
            if is_doubted { recovery.since + self.health.belief() } else { f64::MAX };
        let last_chance = last_chance.map(|end| end.min(believed_until));
        let share =
            if is_limited || rank == Rank::Retry { LIMITED_PROBE_SHARE } else { PROBE_SHARE };
        let closest =
            self.gap().max(self.controller.last_outage * LAST_OUTAGE_SHARE).min(FURTHEST_PROBES);
        let wait = match last_chance {
            None => (EARLY_PROBE_FACTOR * age)
                .min((age * share).clamp(CLOSEST_PROBES, FURTHEST_PROBES))
                .max(closest),
            Some(_) if in_flight > 0 => f64::INFINITY,
            Some(end) => {
                (LAST_PROBE_FACTOR * age).max(SOONEST_LAST_PROBE).min((end - last_sent) / 2.0)
            }
        };
        (last_sent + wait.max(self.round_trip.patience()))
            .min(last_chance.unwrap_or(believed_until))
    }
}
