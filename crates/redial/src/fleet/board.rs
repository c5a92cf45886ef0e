//! What the processes of a fleet keep in Redis for one gate.
//!
//! This is the `redial:v1` format, which processes of different releases share. Its names are
//! frozen: `board-v1.json` pins the first release's, `board-v1-added.json` the second's, and
//! `board-v1-shared.json` those that are written today.

use std::collections::BTreeMap;
use std::time::Duration;

use redial_policy::Gate;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long a process keeps its slots without renewing its lease.
pub(super) const LEASE: Duration = Duration::from_secs(2);

/// How long others make room for a process that was left waiting.
const CLAIM: Duration = Duration::from_millis(100);

/// How many turns a process may be ahead of one that is waiting.
const LEAD: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Board {
    pub(super) gate: Gate,
    members: BTreeMap<u64, Member>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Member {
    pub(super) in_flight: u32,
    pub(super) turns: u64,
    lease_ends: Duration,
    claim_ends: Duration,
}

impl Board {
    /// Takes this process's own entry off the board, and those whose leases have ended.
    pub(super) fn take(&mut self, now: Duration, id: u64) -> Member {
        // A lease that is far too long is from before the clock was set back.
        self.members.retain(|_, it| it.lease_ends > now && it.lease_ends < now + 2 * LEASE);
        let mut member = self.members.remove(&id).unwrap_or_default();
        // Time spent idle earns no turns.
        let most = self.members.values().map(|other| other.turns).max().unwrap_or(0);
        member.turns = member.turns.max(most.saturating_sub(LEAD));
        member
    }

    /// Stores this process's entry. Its lease and claim are extended only when half spent, so that
    /// most polls need no write.
    pub(super) fn put(&mut self, now: Duration, id: u64, mut member: Member, waiting: bool) {
        let renewed = |end: Duration, length: Duration| {
            if end < now + length / 2 { now + length } else { end }
        };
        member.lease_ends = renewed(member.lease_ends, LEASE);
        member.claim_ends =
            if waiting { renewed(member.claim_ends, CLAIM) } else { Duration::ZERO };
        self.members.insert(id, member);
    }

    pub(super) fn size(&self) -> u32 {
        self.members.len() as u32
    }

    pub(super) fn has_others(&self) -> bool {
        !self.members.is_empty()
    }

    pub(super) fn others_in_flight(&self) -> u32 {
        self.members.values().fold(0, |sum, other| sum.saturating_add(other.in_flight))
    }

    /// Whether `member` is so far ahead of a waiting process that it must yield the next turn.
    pub(super) fn is_ahead(&self, now: Duration, member: &Member) -> bool {
        let mut waiting = self.members.values().filter(|other| other.claim_ends > now);
        waiting.any(|other| member.turns >= other.turns.saturating_add(LEAD))
    }
}

/// Copies the pause from a stored `state` in an unknown format into `gate`, if it ends later.
pub(super) fn keep_pause_of(state: &str, gate: &mut Gate) -> Option<()> {
    let theirs: Value = serde_json::from_str(state).ok()?;
    let mut ours = serde_json::to_value(&*gate).ok()?;
    let pause = ours.pointer_mut("/told/paused_until")?;
    *pause = theirs.pointer("/gate/told/paused_until")?.as_f64()?.max(pause.as_f64()?).into();
    gate.follow(&serde_json::from_value(ours).ok()?);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every field, and every optional one present.
    const GOLDEN: &str = include_str!("board-v1.json");
    const ADDED: &str = include_str!("board-v1-added.json");
    const NOW: Duration = Duration::from_secs(1_800_000_000);

    fn json(text: &str) -> Value {
        serde_json::from_str(text).unwrap()
    }

    /// The paths of all values in it.
    fn fields(value: &Value) -> Vec<String> {
        let Some(object) = value.as_object() else { return vec![String::new()] };
        let within =
            |(name, inner)| fields(inner).into_iter().map(move |rest| format!("/{name}{rest}"));
        object.iter().flat_map(within).collect()
    }

    #[test]
    fn the_first_releases_state_is_read_and_is_written_so_that_it_can_read_it() {
        let board: Board = serde_json::from_str(GOLDEN).unwrap();
        assert_eq!(board.gate.pause(NOW), Duration::from_millis(30_500));
        assert_eq!((board.gate.slots(), board.gate.rate()), (Some(7), Some(8.0)));
        assert_eq!((board.size(), board.others_in_flight()), (1, 3));

        // The first release needs each of its fields but these, and the second refuses any that it lacks.
        let optional = ["/gate/learner/pace/caution", "/gate/learner/reopened"];
        let (first, second) = (json(GOLDEN), json(ADDED));
        let written = serde_json::to_value(&board).unwrap();
        for field in fields(&first).iter().filter(|it| !optional.iter().any(|name| it == name)) {
            let (old, new) = (first.pointer(field).unwrap(), written.pointer(field).unwrap());
            let is_own = ["scatter", "recent_gap", "last_level", "fresh_refusals"]
                .iter()
                .any(|name| field.contains(name));
            assert!(old == new || (is_own && old.is_f64() == new.is_f64()), "{field}");
        }
        assert!(fields(&written).iter().all(|field| second.pointer(field).is_some()));
    }

    #[test]
    fn the_second_releases_state_is_read_and_what_is_shared_of_it_is_written_back() {
        let written = serde_json::to_value(serde_json::from_str::<Board>(ADDED).unwrap()).unwrap();
        assert_eq!(written, json(include_str!("board-v1-shared.json")));
        for part in
            ["/gate/told", "/gate/learner/pace/gap", "/gate/learner/slots/count", "/members"]
        {
            assert_eq!(written.pointer(part), json(ADDED).pointer(part), "{part}");
        }
    }

    #[test]
    fn a_state_with_a_field_more_or_less_is_not_understood_but_its_pause_is() {
        for other in [r#""time""#, r#""new": 1, "last_due""#] {
            let (state, mut gate) = (GOLDEN.replace(r#""last_due""#, other), Gate::new());
            assert!(serde_json::from_str::<Board>(&state).is_err());
            keep_pause_of(&state, &mut gate).unwrap();
            assert_eq!(gate.pause(NOW), Duration::from_millis(30_500));
        }
    }

    #[test]
    fn a_state_with_an_empty_part_is_not_understood() {
        for part in ["/gate/told", "/gate/learner/pace"] {
            let mut state = json(GOLDEN);
            *state.pointer_mut(part).unwrap() = json("{}");
            assert!(serde_json::from_value::<Board>(state).is_err(), "{part}");
        }
    }

    #[test]
    fn a_clock_that_is_set_back_lengthens_no_pause_and_no_lease() {
        let (mut board, now) = (serde_json::from_str::<Board>(ADDED).unwrap(), NOW - 1800 * LEASE);
        board.take(now, 1);
        board.gate.next(now, redial_policy::Queue::default(), LEASE);
        assert_eq!((board.gate.pause(now).as_secs(), board.size()), (30, 0));
    }
}
