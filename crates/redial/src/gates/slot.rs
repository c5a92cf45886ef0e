//! A request in flight, and what its answer tells the gates.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use redial_policy::{Covers, Outcome, Signal};
use tokio::time::Instant;

use super::Gates;
use super::blame::{Attempt, Finding, Record, Verdict};
use super::line::{Event, Line, Pass};
use super::table::Table;
use crate::Fate;
use crate::key::Key;
use crate::route::Route;
use crate::target::Target;

/// A request's place among those in flight.
#[derive(Debug)]
pub(crate) struct Slot {
    gates: Arc<Gates>,
    key: Key,
    pass: Pass,
    /// What would be known of the request if the slot were dropped now.
    pub(crate) fate: Option<Fate>,
    is_unread: bool,
}

impl Slot {
    pub(super) fn new(gates: &Arc<Gates>, key: Key, pass: Pass) -> Self {
        Self { gates: gates.clone(), key, pass, fate: None, is_unread: false }
    }

    /// Notes whether a reader is waiting for more of the answer's body.
    pub(crate) fn set_awaited(&mut self, is_awaited: bool) {
        let was_unread = std::mem::replace(&mut self.is_unread, !is_awaited);
        self.gates.unread.note(self.gates.now(), was_unread, self.is_unread);
    }

    /// Delays the account's pacer if this call woke up late to use its slot.
    pub(super) fn note_lateness(&self, account: Key) {
        let (mut table, now) = (self.gates.lock(), self.gates.now());
        if let Some(account) = table.accounts.get_mut(&account) {
            account.leaves(now, self.pass.reservation.at());
        }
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

    /// Reports the outcome of the request, which was sent at `sent`, to every gate that it affects.
    pub(super) fn answered(
        &self,
        target: &Target<'_>,
        record: &mut Record,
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

        let is_explained = outcome.covers.is_some() || counted.is_some() || signal.is_spent();
        let (number, is_served) = (self.pass.number, outcome.fate == Fate::Served);

        self.gates.update(|table, now| {
            let Some(line) = table.lines.get_mut(&self.key) else { return };
            let may_be_branchs = is_unexplained && table.routes.gate_of(&route) == route.scope;
            let attempt =
                Attempt { number, sent, route: &route, signal, is_explained, may_be_branchs };
            let verdict = signal.is_refusal().then(|| line.blame.refused(now, &attempt, record));
            verdict.into_iter().for_each(|it| carry_out(it, table, now, self.key, &route));
            let is_own = matches!(verdict, Some(Verdict::Call { .. }));
            let signal = if is_own { signal.muted() } else { signal };
            let branch = (is_unexplained && !is_own).then(|| route.branch_key());
            let branch = branch.filter(|branch| table.routes.gate_of(&route) == *branch);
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
                let routes = &mut account.held_routes;
                let is_in_doubt = for_others.is_refusal() && routes.refused(now, &attempt);
                if is_served {
                    routes.served(now, &attempt);
                }
                let told = if is_in_doubt { for_others.muted() } else { for_others };
                account.answered(now, self.pass.at_account, &told);
            }
            let own = if home == self.key { signal } else { for_others };
            table.change(now, self.key, |line| {
                if is_served {
                    note_served(line, now, &attempt, record);
                } else if own.is_refusal() && line.blame.routes.refused(now, &attempt) {
                    line.pick_witness(now);
                }
                line.dismiss_witness(now, number);
                line.tokens.answered(now, &self.pass.reservation, &own);
                line.note(Event::Answered(now + line.clock_offset, self.pass.ticket, own));
            });
        });
    }
}

fn note_served(line: &mut Line, now: Duration, attempt: &Attempt<'_>, record: &Record) {
    line.allowance.deposit();
    if line.blame.served(now, attempt, record) {
        line.note(Event::Lifted);
        let held = std::mem::take(&mut line.blame.routes);
        line.send_on(|names| !held.pause(now, || names[0]).is_zero());
        line.blame.routes = held;
    }
}

/// Acts on what a refusal for this `route` has shown of the gate with this `key`.
fn carry_out(verdict: Verdict, table: &mut Table, now: Duration, key: Key, route: &Route<'_>) {
    match verdict {
        Verdict::Server | Verdict::Call { is_misled: false } => {}
        Verdict::Call { is_misled: true } => {
            _ = table.change(now, key, |it| it.note(Event::Misled))
        }
        Verdict::Branch(Finding::OwnLimit) => {
            table.routes.split_off_branch(route);
            table.change(now, key, |line| line.note(Event::Misled));
        }
        Verdict::Branch(Finding::SharedLimit(branch)) => {
            // The branch keeps its gate until the pause that it was asked for is over.
            let own = table.routes.find(&[branch]).and_then(|own| table.lines.get(&own));
            if own.is_none_or(|line| line.pause(now).is_zero()) {
                table.routes.rejoin(branch);
                table.change(now, key, |line| line.blame.branches.take_back_guess());
            }
        }
    }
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
        if self.is_unread {
            self.set_awaited(true);
        }
        if let Some(fate) = self.fate {
            self.gates.counters.attempt(fate);
        }
        let taken = self.fate == Some(Fate::Served);
        self.gates.update(|table, now| table.end(now, self.key, self.pass, taken));
    }
}
