//! One call's dealings with its gate.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use redial_policy::{Covers, Outcome, Rank, Signal};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::line::{Event, Pass, Place, Reply};
use super::suspect::Finding;
use super::table::Table;
use super::{Gates, Key, Route};
use crate::target::Target;
use crate::{Fate, InvalidInput};

/// A call's presence at its gate.
#[derive(Debug)]
pub(crate) struct Visit<'a> {
    gates: &'a Arc<Gates>,
    target: &'a Target<'a>,
    key: Key,
    /// The slot of a first attempt that did not have to wait.
    pub(crate) passed: Option<Slot>,
    place: Option<(Place, oneshot::Receiver<Reply>)>,
}

impl<'a> Visit<'a> {
    /// Makes a call known to its gate until the visit is dropped, unless it could never go.
    pub(crate) fn new(gates: &'a Arc<Gates>, target: &'a Target<'a>) -> Result<Self, InvalidInput> {
        let too_large = |limit: String| {
            InvalidInput::new(format!(
                "the request counts as {} tokens, with the most that its answer may have, and can never fit {limit}",
                target.tokens
            ))
        };
        if let Some(rate) = target.policy.rate_below(target.tokens) {
            return Err(too_large(format!("the declared rate of {rate}")));
        }
        let (mut table, now) = (gates.lock(), gates.now());
        let key = table.enter(now, target);
        // Only a cost given by the caller is rejected here. An estimate may be far too high, as
        // for an image, so the server decides.
        let stated = target.is_cost_given.then(|| table.lines.get(&key)?.tokens.limit()).flatten();
        if let Some(limit) = stated.filter(|limit| *limit < target.tokens) {
            table.leave(key);
            return Err(too_large(format!("the server's limit of {limit}")));
        }
        let pass = gates
            .decides_alone(target.policy)
            .then(|| table.pass(now, key, target.tokens))
            .flatten();
        let warning = table.newcomers.warning.take();
        drop(table);
        if let Some(warning) = warning {
            gates.warn(&warning);
        }
        let passed = pass.map(|pass| Slot::new(gates, key, pass));
        Ok(Self { gates, target, key, passed, place: None })
    }

    /// Waits until an attempt may go, or returns `None` if the gate is shut. A call that stops
    /// waiting must drop its visit.
    pub(crate) async fn turn(&mut self, rank: Rank, deadline: Option<Instant>) -> Option<Slot> {
        let (gates, route) = (self.gates, self.target.route());
        let (deadline, names) = (deadline.map(|deadline| deadline - gates.epoch), route.names());
        loop {
            gates.update(|table, now| {
                if table.routes.find(&names).unwrap_or(route.scope) != self.key {
                    table.leave(self.key);
                    self.key = table.enter(now, self.target);
                }
                self.place = table.change(now, self.key, |line| {
                    gates.tie(self.key, line);
                    line.join(rank, deadline, names, self.target.tokens)
                });
            });
            let reply = (&mut self.place.as_mut()?.1).await;
            self.place = None;
            if let Reply::Go(pass) = reply.ok()? {
                return Some(Slot::new(gates, self.key, pass));
            }
        }
    }

    /// How much longer the server has asked this call to stay away.
    pub(crate) fn pause(&self) -> Duration {
        let table = self.gates.lock();
        table
            .lines
            .get(&self.key)
            .map_or(Duration::ZERO, |line| table.pause(self.gates.now(), line))
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if let Some((place, mut reply)) = self.place.take() {
            self.gates.update(|table, now| {
                table.change(now, self.key, |line| line.waiting.remove(&place));
                if let Ok(Reply::Go(pass)) = reply.try_recv() {
                    table.end(now, self.key, pass, false);
                }
            });
        }
        self.gates.lock().leave(self.key);
    }
}

/// A request's place among those in flight.
#[derive(Debug)]
pub(crate) struct Slot {
    gates: Arc<Gates>,
    key: Key,
    pass: Pass,
    /// What would be known of the request if the slot were dropped now.
    pub(crate) fate: Option<Fate>,
}

impl Slot {
    fn new(gates: &Arc<Gates>, key: Key, pass: Pass) -> Self {
        Self { gates: gates.clone(), key, pass, fate: None }
    }

    /// Corrects the declared rates of tokens by what the answer says the request has `used`.
    pub(crate) fn settle_tokens(&self, reserved: u64, used: u64) {
        self.gates.update(|table, _| {
            let Some(key) = table.lines.get(&self.key).map(|line| line.account) else { return };
            if let Some(account) = table.accounts.get_mut(&key) {
                account.settle_tokens(self.pass.reservation.at(), reserved, used);
            }
            table.call_front(key);
        });
    }

    /// Tells each gate that it concerns what became of the request, which went at `sent`.
    pub(crate) fn answered(
        &self,
        target: &Target<'_>,
        outcome: &Outcome,
        headers: &HeaderMap,
        signal: Signal,
        sent: Instant,
    ) {
        let (route, sent) = (target.route(), sent - self.gates.epoch);
        let counted = signal.speaks_of_limit().then(|| target.policy.counted(headers)).flatten();
        let is_apart = counted.is_some()
            || (outcome.covers == Some(Covers::Route) && signal.speaks_of_limit());
        let named = is_apart.then(|| route.key(counted));
        let is_unexplained = matches!(
            outcome.status,
            Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
        ) && outcome.fate == Fate::Refused
            && !(is_apart || outcome.covers.is_some() || target.is_scoped());
        let covers_all = match outcome.covers {
            Some(covers) => covers == Covers::Account,
            None if outcome.status == Some(StatusCode::SERVICE_UNAVAILABLE) => true,
            // If the named quota is not spent, a wider limit must have caused the refusal.
            None => !(target.is_scoped() || (counted.is_some() && signal.is_spent())),
        };

        self.gates.update(|table, now| {
            let branch = is_unexplained
                .then(|| limited_branch(table, now, self.key, &route, sent, &signal))
                .flatten();
            let for_others =
                if branch.is_some() { signal.muted() } else { signal.for_others(covers_all) };
            let home = named.or(branch).unwrap_or(self.key);
            if home != self.key {
                if is_apart {
                    table.routes.learn(&route, counted, home);
                }
                let name = route.name(counted, is_apart);
                table.line(now, home, target).scope = target.shown_scope(Some(&name));
                table.change(now, home, |line| {
                    self.gates.tie(home, line);
                    line.note(Event::Told(now + line.clock_offset, signal));
                });
                move_waiters(table, now, self.key);
            }
            if let Some(account) = table.accounts.get_mut(&target.account) {
                account.answered(now, self.pass.at_account, &for_others);
            }
            let own = if home == self.key { signal } else { for_others };
            table.change(now, self.key, |line| {
                if outcome.fate == Fate::Served {
                    line.suspect.accepted(|| route.branch(), sent);
                }
                line.tokens.answered(now, &self.pass.reservation, &own);
                line.note(Event::Answered(now + line.clock_offset, self.pass.ticket, own));
            });
        });
    }
}

/// Weighs a refusal that says nothing of what it covers, and gives the gate of its branch if that has
/// a limit of its own.
fn limited_branch(
    table: &mut Table,
    now: Duration,
    key: Key,
    route: &Route<'_>,
    sent: Duration,
    signal: &Signal,
) -> Option<Key> {
    let line = table.lines.get_mut(&key).filter(|_| table.routes.gate_of(route) == route.scope);
    match line.map_or(Finding::Nothing, |line| {
        line.suspect.refused(route.branch(), sent, signal.speaks_of_limit())
    }) {
        Finding::Nothing => {}
        Finding::OwnLimit => {
            table.routes.split_off_branch(route);
            table.change(now, key, |line| line.note(Event::Split));
        }
        Finding::SharedLimit(branch) => {
            // The branch keeps its gate until the pause that it was asked for is over.
            let own = table.routes.find(&[branch]).and_then(|own| table.lines.get(&own));
            if own.is_none_or(|line| line.pause(now).is_zero()) {
                table.routes.rejoin(branch);
                table.change(now, key, |line| line.suspect.take_back_guess());
            }
        }
    }
    Some(route.branch_key()).filter(|branch| table.routes.gate_of(route) == *branch)
}

/// Wakes the waiters whose route now maps to another gate, so that they queue there.
fn move_waiters(table: &mut Table, now: Duration, key: Key) {
    let routes = std::mem::take(&mut table.routes);
    table.change(now, key, |line| {
        line.send_on(|names| routes.find(names).is_some_and(|home| home != key))
    });
    table.routes = routes;
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(fate) = self.fate {
            self.gates.counters.attempt(fate);
        }
        let taken = self.fate == Some(Fate::Served);
        self.gates.update(|table, now| table.end(now, self.key, self.pass, taken));
    }
}
