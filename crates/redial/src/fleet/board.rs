//! What the processes of a fleet keep in Redis for one gate.

use std::collections::BTreeMap;
use std::time::Duration;

use redial_policy::Gate;
use serde::{Deserialize, Serialize};

/// How long a process keeps its slots without a sign of life.
pub(super) const LEASE: Duration = Duration::from_secs(2);

/// How long others make room for a process that was left waiting.
const CLAIM: Duration = Duration::from_millis(100);

/// How many turns a process may be ahead of one that is waiting.
const LEAD: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Board {
    pub(super) gate: Gate,
    members: BTreeMap<u64, Member>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    pub(super) in_flight: u32,
    pub(super) turns: u64,
    lease_ends: Duration,
    claim_ends: Duration,
}

impl Board {
    pub(super) fn new(gate: Gate) -> Self {
        Self { gate, members: BTreeMap::new() }
    }

    /// Takes this process's own entry off the board, and those whose leases have ended.
    pub(super) fn take(&mut self, now: Duration, id: u64) -> Member {
        self.members.retain(|_, member| member.lease_ends > now);
        let mut member = self.members.remove(&id).unwrap_or_default();
        // Time spent idle earns no turns.
        let most = self.members.values().map(|other| other.turns).max().unwrap_or(0);
        member.turns = member.turns.max(most.saturating_sub(LEAD));
        member
    }

    /// Puts it back. Times are renewed only when half spent, so that most polls write nothing.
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

    /// Whether `member` has had so many turns that it must leave the next to another.
    pub(super) fn is_ahead(&self, now: Duration, member: &Member) -> bool {
        let mut waiting = self.members.values().filter(|other| other.claim_ends > now);
        waiting.any(|other| member.turns >= other.turns.saturating_add(LEAD))
    }
}
