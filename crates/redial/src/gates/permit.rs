//! An account's turn at the declared rates that it shares with a fleet.

use std::time::Duration;

use redial_policy::{Next, Pacer, Rank};

use crate::Policy;
use crate::fleet::{Ask, Grant, REJOIN_AFTER};

/// How long after its time a permit may still be used. A rate's margin covers that much.
const LATENESS: Duration = Duration::from_millis(25);

/// A first request counts as having reached the server when its answer came, or this late at most.
const LATEST_ARRIVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Permit {
    /// An unused pacer for the declared rates. `None` unless they are shared with a fleet.
    rates: Option<Pacer>,
    state: State,
    first: First,
    /// How many processes were last seen to share the rates.
    members: u32,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    None,
    Wanted(Ask),
    Asked(Ask),
    Granted {
        at: Duration,
        tokens: u64,
    },
    /// There is no point in asking before this.
    Deferred(Duration),
    /// The fleet is out of reach, so until this time the process keeps to its own share.
    Alone(Duration),
}

/// The progress of the process's first request, which must connect and so is often late.
#[derive(Clone, Copy, Debug, Default)]
enum First {
    #[default]
    Waiting,
    /// Its turn has come, and it waits for other processes' first requests that were late.
    Due,
    /// It was admitted at this time by the store's clock, and at this time by the process's.
    Gone(Duration, Duration),
    /// The fleet has yet to be told when it arrived.
    Ended(Ask),
    Done,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) rates: Pacer,
    pub(super) ask: Ask,
}

impl Permit {
    pub(super) fn require(&mut self, policy: &Policy) {
        self.rates.get_or_insert_with(|| Pacer::new(policy)).adopt(policy);
    }

    pub(super) fn next(&mut self, now: Duration, tokens: u64) -> Next {
        match self.state {
            _ if self.rates.is_none() => Next::Send(Rank::First),
            State::Wanted(_) | State::Asked(_) => Next::Wait(None),
            State::Granted { at, .. } | State::Deferred(at) if now < at => Next::Wait(Some(at)),
            State::Granted { at, tokens: granted } if now <= at + LATENESS && tokens <= granted => {
                if !matches!(self.first, First::Waiting) {
                    return Next::Send(Rank::First);
                }
                self.first = First::Due;
                self.want(Ask::Departure(tokens))
            }
            State::Alone(until) if now < until => Next::Send(Rank::First),
            _ if matches!(self.first, First::Due) => self.want(Ask::Departure(tokens)),
            _ => self.want(Ask::Turn(tokens)),
        }
    }

    fn want(&mut self, ask: Ask) -> Next {
        self.state = State::Wanted(ask);
        Next::Wait(None)
    }

    /// The earliest time at which the fleet may let the account send.
    pub(super) fn due(&self) -> Duration {
        match self.state {
            State::Granted { at, .. } | State::Deferred(at) => at,
            _ => Duration::ZERO,
        }
    }

    /// Takes the pending request to the fleet, so that each permit is asked for only once.
    pub(super) fn take_request(&mut self) -> Option<Request> {
        let State::Wanted(ask) = self.state else { return None };
        self.state = State::Asked(ask);
        Some(Request { rates: self.rates.clone()?, ask })
    }

    /// There is no `grant` if the fleet is out of reach.
    pub(super) fn answered(&mut self, now: Duration, grant: Option<Grant>) {
        let State::Asked(ask @ (Ask::Turn(tokens) | Ask::Departure(tokens))) = self.state else {
            return;
        };
        match (ask, grant) {
            (Ask::Turn(_), Some(grant)) => self.members = grant.members,
            (_, Some(Grant { at, is_reserved: true, .. })) => self.first = First::Gone(at, now),
            (_, Some(_)) => {}
            (_, None) => self.first = First::Done,
        }
        self.state = match grant {
            Some(Grant { wait, is_reserved: true, .. }) => {
                State::Granted { at: now + wait, tokens }
            }
            Some(Grant { wait, .. }) => State::Deferred(now.saturating_add(wait)),
            None => State::Alone(now + REJOIN_AFTER),
        };
    }

    pub(super) fn first_ended(&mut self, now: Duration) {
        if let First::Gone(at, since) = self.first {
            let took = now.saturating_sub(since).min(LATEST_ARRIVAL);
            self.first = First::Ended(Ask::Arrival { at, took });
        }
    }

    /// Takes the report of the first request's arrival, so that the fleet gets it only once.
    pub(super) fn take_report(&mut self) -> Option<Request> {
        let First::Ended(ask) = self.first else { return None };
        self.first = First::Done;
        Some(Request { rates: self.rates.clone()?, ask })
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
