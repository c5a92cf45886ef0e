//! The form in which a [`Gate`] is stored, which processes of different releases share.
//!
//! These names are frozen, whatever the gate's own fields are called. A state with any other field
//! is refused, since writing it back would lose that field. Times are seconds.

use serde::{Deserialize, Serialize};

use super::cycle::{Cycle, Setback};
use super::learner::Learner;
use super::pace::Pace;
use super::scatter::Scatter;
use super::slots::Slots;
use super::told::{Quota, Told};
use super::{Gate, Rank, Ticket};

/// Declares the stored form of a type, with each field as `stored name = field: stored type`.
macro_rules! stored {
    ($live:ident as $form:ident { $($name:ident = $field:ident: $kind:ty,)* $(..$rest:expr)? }) => {
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        struct $form { $($name: $kind,)* }

        impl Serialize for $live {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $form { $($name: Clone::clone(&self.$field),)* }.serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $live {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let form = $form::deserialize(deserializer)?;
                Ok(Self { $($field: form.$name,)* $(..$rest)? })
            }
        }
    };
}

stored!(Gate as GateV1 {
    told = told: Told,
    learner = learner: Learner,
    in_flight = in_flight: u32,
    sent = sent: u64,
    last_sent = last_sent: f64,
    last_due = last_due: f64,
    opened = opened: f64,
    place_freed = place_freed: bool,
});

stored!(Ticket as TicketV1 {
    number = number: u64,
    at = at: f64,
    level = level: u32,
    rank = rank: Rank,
});

stored!(Told as ToldV1 {
    paused_until = paused_until: f64,
    slots = slots: Option<u32>,
    quota = quota: Option<Quota>,
    ..Told::default()
});

stored!(Quota as QuotaV1 {
    last = last: u64,
    reset = reset: f64,
    ..Quota::default()
});

stored!(Learner as LearnerV1 {
    slots = slots: Option<Slots>,
    pace = pace: Option<Pace>,
    setback = setback: Option<Setback>,
    reopened = reopened: Option<f64>,
    cycle = cycle: Cycle,
    scatter = scatter: Scatter,
    round_trip = round_trip: f64,
    recent_gap = recent_gap: f64,
    last_level = last_level: u32,
    had_outage = had_outage: bool,
    fresh_refusals = fresh_refusals: (u32, u64),
});

stored!(Slots as SlotsV1 {
    count = count: u32,
    probe = probe: Option<Ticket>,
    next_probe = next_probe: (u64, f64),
    accepted = accepted: u32,
    refused = refused: u32,
});

stored!(Pace as PaceV1 {
    gap = gap: f64,
    round = round: (f64, f64),
    rounds = rounds: f64,
    caution = caution: Option<(f64, f64)>,
});

stored!(Setback as SetbackV1 {
    since = since: f64,
    last_refusal = last_refusal: f64,
    last_sent = last_sent: f64,
    gap = gap: f64,
    level = level: u32,
    stalled = stalled: bool,
    stated = stated: bool,
    pause = pause: f64,
    witness = witness: Option<Ticket>,
});

stored!(Cycle as CycleV1 {
    after = after: u64,
    refused = refused: u64,
    time = time: f64,
});

stored!(Scatter as ScatterV1 {
    failed = failed: u32,
    newest = newest: u64,
    flakiness = flakiness: u32,
    futile_cuts = futile_cuts: u32,
    last_gap = last_gap: f64,
});
