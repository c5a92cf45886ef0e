//! What the processes of a fleet share of a [`Gate`], and the form in which that is stored.
//!
//! They share what the server has stated, the counts of attempts, the pace, the window, and any
//! recovery that is under way. What each has inferred on the way to those stays its own.
//!
//! Every release must be able to read the form, so it has all fields of the first release. Those
//! that are not shared are written as constants, and ignored when read. Times are seconds.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::controller::{Pace, Window};
use super::limits::{Limits, Quota, Refill};
use super::recovery::Recovery;
use super::{Gate, State, Ticket, Traffic};

impl Gate {
    /// Takes over the values that a fleet shares from `shared`, which was read from its store.
    pub fn follow(&mut self, shared: &Self) {
        let has_cut = shared.controller.cycle.after != self.controller.cycle.after;
        let theirs = (shared.traffic.last_sent, shared.traffic.sent);
        let is_refused = has_cut || shared.state != State::Open;
        let last_refusal = if is_refused { Some(theirs) } else { self.traffic.last_refusal };
        self.traffic = Traffic { last_refusal, ..shared.traffic };
        (self.limits, self.state) = (shared.limits, shared.state);
        self.round_trip = shared.round_trip;
        self.controller.follow(&shared.controller);
    }
}

/// The first release does not write these fields, which then have their defaults.
const LATER_FIELDS: [&str; 3] = ["is_expected", "known", "first"];

/// Stores the listed fields of each type under these names.
macro_rules! stored {
    ($($kind:ident { $($name:literal: $field:ident),* })*) => {$(
        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                json!({ $($name: self.$field),* }).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let (stored, mut read) = (Value::deserialize(deserializer)?, Self::default());
                $(if stored.get($name).is_some() || !LATER_FIELDS.contains(&$name) {
                    read.$field = Deserialize::deserialize(&stored[$name]).map_err(D::Error::custom)?;
                })*
                Ok(read)
            }
        }
    )*};
}

stored! {
    Limits { "paused_until": paused_until, "slots": slots, "quota": quota }
    Quota {
        "last": last, "reset": reset, "refill": refill, "window": window, "is_expected": is_expected
    }
    Refill { "since": since, "each": each }
    Pace { "gap": gap, "round": round, "rounds": rounds }
    Window {
        "count": size, "known": known, "probe": probe, "next_probe": next_probe,
        "accepted": accepted, "refused": refused
    }
    Recovery {
        "since": since, "first": first, "last_refusal": last_refusal, "last_sent": last_sent,
        "gap": gap, "level": level, "stated": is_limited, "pause": pause, "witness": probe
    }
}

impl Serialize for Gate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self { controller, traffic, .. }, cycle) = (self, &self.controller.cycle);
        let mut setback = json!(self.state.recovery());
        if self.state != State::Open {
            setback["stalled"] = matches!(self.state, State::Down(_)).into();
        }
        let stored = json!({
            "told": self.limits,
            "learner": {
                "slots": controller.window, "pace": controller.pace, "setback": setback,
                "cycle": { "after": cycle.after, "refused": cycle.refused, "time": cycle.time },
                "round_trip": self.round_trip.0, "fresh_refusals": [0, 0],
                "scatter": { "failed": 0, "newest": 0, "flakiness": 0, "futile_cuts": 0, "last_gap": 0.0 },
                "last_level": 0, "recent_gap": 0.0, "had_outage": false,
            },
            "in_flight": traffic.in_flight, "sent": traffic.sent, "last_sent": traffic.last_sent,
            "last_due": traffic.last_due, "opened": traffic.opened, "place_freed": traffic.slot_freed,
        });
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Gate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Some(Value::deserialize(deserializer)?).filter(is_known);
        stored.as_ref().and_then(read).ok_or(D::Error::custom("not the state of a gate"))
    }
}

/// Whether it has only fields that some release so far has written. Writing back a state with any
/// other would lose that field.
fn is_known(stored: &Value) -> bool {
    const NAMES: &str = "told paused_until slots quota last reset refill since each window \
        is_expected learner count probe number at level rank next_probe accepted refused known \
        is_blurred cuts proven_after last_gap yields_until pace gap round rounds caution setback \
        last_refusal last_sent stalled stated pause witness first has_new_call reopened cycle after \
        time history earlier scatter failed newest flakiness futile_cuts round_trip recent_gap \
        last_level had_outage fresh_refusals in_flight sent last_due opened place_freed";
    stored.as_object().into_iter().flatten().all(|(name, value)| {
        name == "added" || (NAMES.split(' ').any(|it| it == name) && is_known(value))
    })
}

fn read(stored: &Value) -> Option<Gate> {
    fn get<'a, T: Deserialize<'a>>(value: &'a Value) -> Option<T> {
        T::deserialize(value).ok()
    }
    let (mut gate, learner) = (Gate::new(), &stored["learner"]);
    let (Gate { controller, traffic, .. }, cycle) = (&mut gate, &learner["cycle"]);
    (traffic.in_flight, traffic.sent) = (get(&stored["in_flight"])?, get(&stored["sent"])?);
    (traffic.last_sent, traffic.last_due) = (get(&stored["last_sent"])?, get(&stored["last_due"])?);
    (traffic.opened, traffic.slot_freed) = (get(&stored["opened"])?, get(&stored["place_freed"])?);
    (controller.window, controller.pace) = (get(&learner["slots"])?, get(&learner["pace"])?);
    controller.window.iter_mut().filter(|it| it.known == 0).for_each(|it| it.known = it.size);
    controller.cycle.after = get(&cycle["after"])?;
    controller.cycle.refused = get(&cycle["refused"])?;
    controller.cycle.time = get(&cycle["time"])?;
    gate.limits = get(&stored["told"])?;
    gate.round_trip.0 = get(&learner["round_trip"])?;
    if let Some(mut recovery) = get::<Option<Recovery>>(&learner["setback"])? {
        if recovery.first.number == 0 {
            recovery.first = Ticket { at: recovery.since, level: recovery.level, ..recovery.first };
        }
        let is_down = get(&learner["setback"]["stalled"])?;
        gate.state = if is_down { State::Down(recovery) } else { State::Recovering(recovery) };
    }
    Some(gate)
}
