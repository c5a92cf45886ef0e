//! An account's turn at the declared rates that it shares with a fleet.

use std::time::Duration;

use redial_policy::{Next, Pacer, Rank};

use crate::Policy;
use crate::fleet::{Grant, REJOIN_AFTER};

/// How long after its time a permit may still be used. A rate's margin covers that much.
const LATENESS: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub(super) struct Permit {
    /// The rates, as if nothing had been sent. There are none unless they are shared.
    rates: Option<Pacer>,
    state: State,
    /// How many processes were last seen to share them.
    members: u32,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    None,
    Wanted {
        tokens: u64,
    },
    Asked {
        tokens: u64,
    },
    Granted {
        at: Duration,
        tokens: u64,
    },
    /// There is no point in asking before this.
    Deferred(Duration),
    /// The fleet is out of reach, so until this time the process keeps to its own share.
    Alone(Duration),
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) rates: Pacer,
    pub(super) tokens: u64,
}

impl Permit {
    pub(super) fn require(&mut self, policy: &Policy) {
        self.rates.get_or_insert_with(|| Pacer::new(policy)).adopt(policy);
    }

    pub(super) fn next(&mut self, now: Duration, tokens: u64) -> Next {
        match self.state {
            _ if self.rates.is_none() => Next::Send(Rank::First),
            State::Wanted { .. } | State::Asked { .. } => Next::Wait(None),
            State::Granted { at, .. } | State::Deferred(at) if now < at => Next::Wait(Some(at)),
            State::Granted { at, tokens: granted } if now <= at + LATENESS && tokens <= granted => {
                Next::Send(Rank::First)
            }
            State::Alone(until) if now < until => Next::Send(Rank::First),
            _ => {
                self.state = State::Wanted { tokens };
                Next::Wait(None)
            }
        }
    }

    /// What is to be asked of the fleet, once for each time that a permit is wanted.
    pub(super) fn take_request(&mut self) -> Option<Request> {
        let State::Wanted { tokens } = self.state else { return None };
        self.state = State::Asked { tokens };
        Some(Request { rates: self.rates.clone()?, tokens })
    }

    /// There is no `grant` if the fleet is out of reach.
    pub(super) fn answered(&mut self, now: Duration, grant: Option<Grant>) {
        let State::Asked { tokens } = self.state else { return };
        self.members = grant.map_or(self.members, |grant| grant.members);
        self.state = match grant {
            Some(Grant { wait, is_reserved: true, .. }) => {
                State::Granted { at: now + wait, tokens }
            }
            Some(Grant { wait, .. }) => State::Deferred(now.saturating_add(wait)),
            None => State::Alone(now + REJOIN_AFTER),
        };
    }

    /// Consumes the permit, and returns the request's weight in the local pacer: 1, or the number
    /// of processes while the fleet is unreachable, so that each keeps to its share.
    pub(super) fn spend(&mut self) -> u32 {
        match self.state {
            State::Alone(_) => return self.members.max(1),
            State::Granted { .. } => self.state = State::None,
            _ => {}
        }
        1
    }
}
