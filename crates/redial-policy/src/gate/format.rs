//! The form in which a [`Gate`] is stored, which processes of different releases share.
//!
//! These names are frozen, whatever the gate's own fields are called. The first release drops the
//! `added` fields when it writes, so each has a value to fall back on, and it needs the `retired`
//! ones. A state with any other field is refused, since writing it back would lose that field.
//! Times are seconds.

use serde::{Deserialize, Serialize};

use super::controller::{Controller, Cycle, Decline, Estimator, History, Pace, Window};
use super::health::Health;
use super::limits::{Limits, Quota, Refill};
use super::overload::Overload;
use super::recovery::{Recovery, RoundTrip};
use super::{Gate, Rank, Ticket, Traffic};

/// Declares the stored form of a type, with each field as `stored name = field: type`.
macro_rules! stored {
    (
        $live:ident as $form:ident { $($name:ident = $field:ident: $kind:ty,)* $(..$rest:expr)? }
        $(added { $($new:ident: $new_kind:ty = $fallback:expr,)* })?
    ) => {
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $form { $($name: $kind,)* $($($new: Option<$new_kind>,)*)? }

        impl Serialize for $live {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $form { $($name: self.$field,)* $($($new: Some(Clone::clone(&self.$new)),)*)? }.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $live {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let $form { $($name,)* $($($new,)*)? } = $form::deserialize(deserializer)?;
                Ok(Self { $($field: $name,)* $($($new: $new.unwrap_or($fallback),)*)? $(..$rest)? })
            }
        }
    };
}

stored!(Ticket as TicketV1 {
    number = number: u64,
    at = at: f64,
    level = level: u32,
    rank = rank: Rank,
});

stored!(Limits as LimitsV1 {
    paused_until = paused_until: f64,
    slots = slots: Option<u32>,
    quota = quota: Option<Quota>,
    ..Limits::default()
});

stored!(Quota as QuotaV1 {
    last = last: u64,
    reset = reset: f64,
} added {
    refill: Option<Refill> = None,
    window: Option<(u64, f64)> = None,
    is_expected: bool = false,
});

stored!(Window as WindowV1 {
    count = size: u32,
    probe = probe: Option<Ticket>,
    next_probe = next_probe: (u64, f64),
    accepted = accepted: u32,
    refused = refused: u32,
} added {
    known: u32 = count,
    is_blurred: bool = true,
    cuts: u32 = 0,
    proven_after: u64 = 0,
    last_gap: f64 = 0.0,
    yields_until: f64 = 0.0,
});

stored!(Recovery as RecoveryV1 {
    since = since: f64,
    last_refusal = last_refusal: f64,
    last_sent = last_sent: f64,
    gap = gap: f64,
    level = level: u32,
    stalled = is_down: bool,
    stated = is_limited: bool,
    pause = pause: f64,
    witness = probe: Option<Ticket>,
} added {
    first: Ticket = Ticket { number: 0, at: since, level, rank: Rank::First },
    has_new_call: bool = true,
});

stored!(Cycle as CycleV1 {
    after = after: u64,
    refused = refused: u64,
    time = time: f64,
} added {
    history: History = History::default(),
    earlier: (f64, f64) = (0.0, 0.0),
});

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PaceV1 {
    gap: f64,
    round: (f64, f64),
    rounds: f64,
    #[serde(rename = "caution")]
    retired: Option<(f64, f64)>,
}

impl From<Pace> for PaceV1 {
    fn from(Pace { gap, round_attempts, round_time, rounds }: Pace) -> Self {
        Self { gap, round: (round_attempts, round_time), rounds, retired: None }
    }
}

impl From<PaceV1> for Pace {
    fn from(PaceV1 { gap, round: (round_attempts, round_time), rounds, .. }: PaceV1) -> Self {
        Self { gap, round_attempts, round_time, rounds }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GateV1 {
    told: Limits,
    learner: LearnerV1,
    in_flight: u32,
    sent: u64,
    last_sent: f64,
    last_due: f64,
    opened: f64,
    place_freed: bool,
    #[serde(default)]
    added: Added,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LearnerV1 {
    slots: Option<Window>,
    pace: Option<Pace>,
    setback: Option<Recovery>,
    cycle: Cycle,
    scatter: FailuresV1,
    round_trip: f64,
    last_level: u32,
    fresh_refusals: (u32, u64),
    // Retired.
    reopened: Option<f64>,
    recent_gap: f64,
    had_outage: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FailuresV1 {
    failed: u32,
    newest: u64,
    // Retired.
    flakiness: u32,
    futile_cuts: u32,
    last_gap: f64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Added {
    noise: f64,
    recent_share: f64,
    cuts: u32,
    last_outage: f64,
    estimator: Estimator,
    decline: Decline,
    overload: Overload,
    was_last: bool,
    last_refusal: Option<(f64, u64)>,
}

impl From<Gate> for GateV1 {
    fn from(gate: Gate) -> Self {
        let Gate { limits, health, controller, overload, recovery, round_trip, traffic } = gate;
        let Health { failed, newest, noise, recent_share, new_calls_failed, last_new_call } =
            health;
        let Controller { pace, window, cycle, cuts, last_level, last_outage, estimator, decline } =
            controller;
        let Traffic {
            in_flight,
            sent,
            last_sent,
            last_due,
            opened,
            slot_freed,
            was_last,
            last_refusal,
        } = traffic;
        let learner = LearnerV1 {
            slots: window,
            pace,
            setback: recovery,
            cycle,
            scatter: FailuresV1 { failed, newest, ..FailuresV1::default() },
            round_trip: round_trip.0,
            last_level,
            fresh_refusals: (new_calls_failed, last_new_call),
            reopened: None,
            recent_gap: pace.map_or(0.0, |pace| pace.gap),
            had_outage: cuts > 0,
        };
        let added = Added {
            noise,
            recent_share,
            cuts,
            last_outage,
            estimator,
            decline,
            overload,
            was_last,
            last_refusal,
        };
        Self {
            told: limits,
            learner,
            in_flight,
            sent,
            last_sent,
            last_due,
            opened,
            place_freed: slot_freed,
            added,
        }
    }
}

impl From<GateV1> for Gate {
    fn from(stored: GateV1) -> Self {
        let GateV1 {
            told,
            learner,
            in_flight,
            sent,
            last_sent,
            last_due,
            opened,
            place_freed,
            added,
        } = stored;
        let LearnerV1 {
            slots,
            pace,
            setback,
            cycle,
            scatter,
            round_trip,
            last_level,
            fresh_refusals,
            ..
        } = learner;
        let Added {
            noise,
            recent_share,
            cuts,
            last_outage,
            estimator,
            decline,
            overload,
            was_last,
            last_refusal,
        } = added;
        let (FailuresV1 { failed, newest, .. }, (new_calls_failed, last_new_call)) =
            (scatter, fresh_refusals);
        Self {
            limits: told,
            health: Health { failed, newest, noise, recent_share, new_calls_failed, last_new_call },
            controller: Controller {
                pace,
                window: slots,
                cycle,
                cuts,
                last_level,
                last_outage,
                estimator,
                decline,
            },
            overload,
            recovery: setback,
            round_trip: RoundTrip(round_trip),
            traffic: Traffic {
                in_flight,
                sent,
                last_sent,
                last_due,
                opened,
                slot_freed: place_freed,
                was_last,
                last_refusal,
            },
        }
    }
}
