//! What the processes of a fleet share of a [`Gate`], and the form in which that is stored.
//!
//! They share what the server has stated, the counts of attempts, the pace, the window, and any
//! recovery that is under way. What each has inferred on the way to those stays its own.
//!
//! Every release must be able to read the form, so it has all fields of the first release. Those
//! that are not shared are written as constants, and ignored when read. Times are seconds.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::controller::{Pace, Window};
use super::limits::{Quota, Refill};
use super::recovery::{Recovery, RoundTrip};
use super::{Gate, Rank, State, Ticket, Traffic};

impl Gate {
    /// Takes over the values that a fleet shares from `shared`, which was read from its store.
    pub fn follow(&mut self, shared: &Self) {
        self.limits = shared.limits.clone();
        self.round_trip = shared.round_trip;
        let has_cut = shared.controller.cycle.after != self.controller.cycle.after;
        let theirs = (shared.traffic.last_sent, shared.traffic.sent);
        let is_refused = has_cut || shared.state != State::Open;
        let last_refusal = if is_refused { Some(theirs) } else { self.traffic.last_refusal };
        self.traffic = Traffic { last_refusal, ..shared.traffic };
        self.controller.follow(&shared.controller);
        // Its own copy of the same recovery knows more than is stored.
        if stored_recovery(self.state) != stored_recovery(shared.state) {
            self.state = shared.state;
        }
    }
}

fn stored_recovery(state: State) -> Option<Value> {
    state.recovery().map(|it| {
        json!({
            "since": it.since, "last_refusal": it.last_refusal, "last_sent": it.last_sent,
            "gap": it.gap, "level": it.level, "stalled": it.is_down, "stated": it.is_limited,
            "pause": it.pause, "witness": it.probe, "first": it.first,
        })
    })
}

impl Serialize for Gate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { limits, controller, traffic, .. } = self;
        let quota = limits.quota.map(|it| {
            let refill = it.refill.map(|it| json!({ "since": it.since, "each": it.each }));
            json!({
                "last": it.last, "reset": it.reset, "refill": refill, "window": it.window,
                "is_expected": it.is_expected,
            })
        });
        let slots = controller.window.map(|it| {
            json!({
                "count": it.size, "probe": it.probe, "next_probe": it.next_probe,
                "accepted": it.accepted, "refused": it.refused, "known": it.known,
            })
        });
        let pace = controller.pace.map(|it| {
            json!({ "gap": it.gap, "round": [it.round_attempts, it.round_time], "rounds": it.rounds })
        });
        let cycle = &controller.cycle;
        let stored = json!({
            "told": { "paused_until": limits.paused_until, "slots": limits.slots, "quota": quota },
            "learner": {
                "slots": slots, "pace": pace, "setback": stored_recovery(self.state),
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

/// `None` if the field is missing, null or of another type.
fn get<T: DeserializeOwned>(object: &Value, name: &str) -> Option<T> {
    T::deserialize(&object[name]).ok()
}

fn read(stored: &Value) -> Option<Gate> {
    let (mut gate, told, learner) = (Gate::new(), &stored["told"], &stored["learner"]);
    gate.limits.paused_until = get(told, "paused_until")?;
    gate.limits.slots = get(told, "slots");
    gate.limits.quota = read_quota(&told["quota"]);
    gate.controller.window = read_window(&learner["slots"]);
    gate.controller.pace = read_pace(&learner["pace"]);
    gate.controller.cycle.after = get(&learner["cycle"], "after")?;
    gate.controller.cycle.refused = get(&learner["cycle"], "refused")?;
    gate.controller.cycle.time = get(&learner["cycle"], "time")?;
    gate.round_trip = RoundTrip(get(learner, "round_trip")?);
    gate.state = read_state(&learner["setback"]).unwrap_or_default();
    gate.traffic = Traffic {
        in_flight: get(stored, "in_flight")?,
        sent: get(stored, "sent")?,
        last_sent: get(stored, "last_sent")?,
        last_due: get(stored, "last_due")?,
        opened: get(stored, "opened")?,
        slot_freed: get(stored, "place_freed")?,
        ..Traffic::default()
    };
    Some(gate)
}

fn read_quota(it: &Value) -> Option<Quota> {
    let refill = get(&it["refill"], "since").zip(get(&it["refill"], "each"));
    Some(Quota {
        last: get(it, "last")?,
        reset: get(it, "reset")?,
        refill: refill.map(|(since, each)| Refill { since, each }),
        window: get(it, "window"),
        is_expected: get(it, "is_expected").unwrap_or(false),
        early_end: None,
    })
}

fn read_window(it: &Value) -> Option<Window> {
    let size = get(it, "count")?;
    Some(Window {
        size,
        known: get(it, "known").unwrap_or(size),
        probe: get(it, "probe"),
        next_probe: get(it, "next_probe")?,
        accepted: get(it, "accepted")?,
        refused: get(it, "refused")?,
        ..Window::default()
    })
}

fn read_pace(it: &Value) -> Option<Pace> {
    let (round_attempts, round_time) = get(it, "round")?;
    Some(Pace { gap: get(it, "gap")?, round_attempts, round_time, rounds: get(it, "rounds")? })
}

fn read_state(it: &Value) -> Option<State> {
    let (since, level) = (get(it, "since")?, get(it, "level")?);
    let recovery = Recovery {
        since,
        first: get(it, "first").unwrap_or(Ticket {
            number: 0,
            at: since,
            level,
            rank: Rank::First,
        }),
        last_refusal: get(it, "last_refusal")?,
        last_sent: get(it, "last_sent")?,
        gap: get(it, "gap")?,
        level,
        is_limited: get(it, "stated")?,
        is_down: get(it, "stalled")?,
        pause: get(it, "pause")?,
        probe: get(it, "witness"),
    };
    Some(State::during(recovery))
}
