//! Every gate of one client, and the client's own limit on requests in flight.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redial_policy::{Next, Rank, Ticket};

use super::account::Account;
use super::line::{Event, Line, Pass};
use super::newcomers::Newcomers;
use super::routes::Routes;
use crate::key::Key;
use crate::target::Target;

/// How long a gate that no call uses is kept.
const IDLE_LIFE: Duration = Duration::from_secs(600);

/// How many such gates are kept at most.
const MOST_IDLE: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(super) lines: BTreeMap<Key, Line>,
    pub(super) accounts: BTreeMap<Key, Account>,
    pub(super) routes: Routes,
    pub(super) newcomers: Newcomers,
    /// Lines that may have a waiter to admit, ordered by slots in use. The line with the fewest
    /// goes first, so that a slow origin cannot take all of the client's slots.
    ready: BTreeSet<(usize, Key)>,
    pub(super) free_slots: usize,
    /// How many slots are in use beyond the concurrency.
    pub(super) borrowed_slots: usize,
    /// Whether declared rates are a fleet's.
    #[cfg(feature = "fleet")]
    pub(super) shares_rates: bool,
    /// The lines whose accounts need the fleet's permit, which has yet to be asked for.
    #[cfg(feature = "fleet")]
    pub(super) asking: Vec<(Key, super::permit::Request)>,
    sweep_at: (usize, Duration),
}

impl Table {
    pub(super) fn new(free_slots: usize) -> Self {
        Self { free_slots, ..Self::default() }
    }

    /// Registers a call at the gate of its route, and returns that gate's key.
    pub(super) fn enter(&mut self, now: Duration, target: &Target<'_>) -> Key {
        let key = self.routes.gate_of(&target.route());
        let line = self.line(now, key, target);
        line.shared = !line.is_idle();
        line.calls += 1;
        line.most_calls = if line.shared { line.most_calls.max(line.calls) } else { 1 };
        if let Some(account) = self.accounts.get_mut(&target.account) {
            (account.shared, account.calls) = (account.calls > 0, account.calls + 1);
        }
        key
    }

    pub(super) fn leave(&mut self, key: Key) {
        if let Some(line) = self.lines.get_mut(&key) {
            line.calls -= 1;
            line.wake_fleet();
            self.accounts.get_mut(&line.account).into_iter().for_each(|it| it.calls -= 1);
        }
    }

    /// The line with this key in the account of `target`. Both are made if they are missing.
    pub(super) fn line(&mut self, now: Duration, key: Key, target: &Target<'_>) -> &mut Line {
        if self.lines.len() >= self.sweep_at.0 || now >= self.sweep_at.1 {
            self.forget_idle(now);
        }
        let (policy, is_split) = (target.policy, key != target.account);
        let budget = policy.uses_gate().then(|| policy.budget());
        if is_split || policy.has_rates() {
            let calls = || self.lines.get(&target.account).map_or(0, |line| line.calls);
            let account = self.accounts.entry(target.account).or_insert_with(|| {
                self.newcomers.add(target);
                Account::new(policy, calls())
            });
            account.adopt_rates(policy);
            #[cfg(feature = "fleet")]
            if self.shares_rates {
                account.share_rates(policy);
            }
            account.budget = account.budget.or(budget.filter(|_| is_split));
        }
        let new = || Line {
            origin: target.origin.to_string(),
            account: target.account,
            scope: target.shown_scope(None).filter(|_| is_split),
            ..Line::default()
        };
        let line = self.lines.entry(key).or_insert_with(new);
        (line.budget, line.last_used) = (budget, now);
        line
    }

    fn forget_idle(&mut self, now: Duration) {
        let needed_until = |line: &Line| line.last_used.saturating_add(line.pause(line.last_used));
        let idle: Vec<_> =
            self.lines.values().filter(|it| it.is_idle()).map(needed_until).collect();
        let (idle_count, cutoff) = (idle.len(), cutoff(now, idle));
        self.lines.retain(|_, line| {
            !line.is_idle() || line.tie.is_some() || Some(needed_until(line)) > cutoff
        });

        // An account outlives its lines while its pacer or its pause still matters.
        let in_use: BTreeSet<_> = self.lines.values().map(|line| line.account).collect();
        let unused = self.accounts.iter().filter(|(key, _)| !in_use.contains(key));
        let crowded_out =
            self::cutoff(now, unused.map(|(_, it)| it.needed_until(now)).collect()).max(Some(now));
        self.accounts
            .retain(|key, it| in_use.contains(key) || Some(it.needed_until(now)) > crowded_out);

        let room = (MOST_IDLE / 2).max(self.lines.len().saturating_sub(idle_count));
        self.sweep_at = (self.lines.len() + room, now + IDLE_LIFE / 10);
    }

    /// Changes a line, and marks it for [`dispatch`](Self::dispatch).
    pub(crate) fn change<T>(
        &mut self,
        now: Duration,
        key: Key,
        change: impl FnOnce(&mut Line) -> T,
    ) -> Option<T> {
        let line = self.lines.get_mut(&key)?;
        let before = line.occupied();
        if !line.waiting.is_empty() {
            self.ready.remove(&(before, key));
        }
        line.last_used = now;
        let result = change(line);
        self.free_slots = self.free_slots + before - line.occupied();
        if line.wants_slot() {
            self.ready.insert((line.occupied(), key));
        }
        if !self.accounts.is_empty() {
            let account = line.account;
            self.call_front(account);
        }
        Some(result)
    }

    /// Marks the first line in the account's round-robin queue as ready, after removing lines at
    /// the front that no longer want a slot.
    pub(super) fn call_front(&mut self, account: Key) {
        let Some(account) = self.accounts.get_mut(&account) else { return };
        while let Some(&key) = account.held.front() {
            match self.lines.get_mut(&key) {
                Some(line) if line.lent() > 0 => return,
                Some(line) if line.wants_slot() => {
                    self.ready.insert((line.occupied(), key));
                    return;
                }
                line => line.into_iter().for_each(|line| line.is_held_by_account = false),
            }
            account.held.pop_front();
        }
    }

    /// Removes a line from its account's round-robin queue, if it is at the front.
    fn step_aside(&mut self, key: Key) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        let account = line.account;
        if self
            .accounts
            .get_mut(&account)
            .and_then(|it| it.held.pop_front_if(|it| *it == key))
            .is_some()
        {
            line.is_held_by_account = false;
            self.call_front(account);
        }
    }

    /// Lets an attempt go without queueing it, if nobody is waiting and it may go now.
    pub(super) fn pass(&mut self, now: Duration, key: Key, tokens: u64) -> Option<Pass> {
        let line = self
            .lines
            .get_mut(&key)
            .filter(|line| line.waiting.is_empty() && self.free_slots > 0)?;
        let queue = line.queue_of(|rank| (rank == Rank::First).then_some(None));
        let mut account = self.accounts.get_mut(&line.account);
        let go = Next::Send(Rank::First);
        let may_go = line.next(now, queue) == go
            && line.tokens.due(tokens) <= now
            && account.as_mut().is_none_or(|it| it.held.is_empty() && it.next(now, tokens) == go);
        may_go.then(|| {
            (line.in_flight, self.free_slots) = (line.in_flight + 1, self.free_slots - 1);
            let ticket = line.gate.sent(now, Rank::First);
            line.pass(now, tokens, ticket, account.map(|it| it.sent(now, tokens)))
        })
    }

    /// Lets the first of this rank go with a `ticket` of its gate.
    pub(crate) fn admit(&mut self, now: Duration, key: Key, rank: Rank, ticket: Ticket) {
        let Some(line) = self.lines.get_mut(&key) else { return };
        let tokens = line.cost_of(rank);
        let at_account = self.accounts.get_mut(&line.account).map(|it| it.sent(now, tokens));
        let pass = line.pass(now, tokens, ticket, at_account);
        self.step_aside(key);
        if self.change(now, key, |line| line.admit(now, rank, pass)) == Some(false) {
            self.change(now, key, |line| line.in_flight += 1);
            self.end(now, key, pass, false);
        }
    }

    /// Notes that an attempt is no longer in flight, and whether the server had taken it.
    pub(super) fn end(&mut self, now: Duration, key: Key, pass: Pass, taken: bool) {
        if pass.at_account.is_some() {
            let account =
                self.lines.get(&key).and_then(|line| self.accounts.get_mut(&line.account));
            if let Some(account) = account {
                account.ended(now, taken);
                #[cfg(feature = "fleet")]
                self.asking.extend(account.permit.take_report().map(|report| (key, report)));
            }
        }
        self.change(now, key, |line| {
            line.in_flight -= 1;
            line.dismiss_witness(now, pass.number);
            line.note(Event::Ended { taken });
        });
        if self.borrowed_slots > 0 && self.free_slots > 0 {
            self.borrowed_slots -= 1;
            self.free_slots -= 1;
        }
    }

    /// How much longer the server has asked the calls of this line to stay away.
    pub(super) fn pause(&self, now: Duration, line: &Line) -> Duration {
        line.pause(now)
            .max(self.accounts.get(&line.account).map_or(Duration::ZERO, |it| it.pause(now)))
    }

    /// Admits every waiter that can go, and calls `wake` for each line that needs a timer.
    pub(super) fn dispatch(
        &mut self,
        now: Duration,
        mut wake: impl FnMut(&mut Line, Key, Duration),
    ) {
        while self.free_slots > 0
            && let Some((_, key)) = self.ready.pop_first()
            && let Some(line) = self.lines.get_mut(&key)
        {
            let own = if line.follows_fleet() {
                Next::Send(Rank::First)
            } else {
                line.next(now, line.queue())
            };
            let tokens = match own {
                Next::Send(rank) if !line.follows_fleet() => line.cost_of(rank),
                _ => line.highest_cost(),
            };
            let own = match (own, line.tokens_due(now, tokens)) {
                (Next::Send(_), due) if line.is_beyond_budget(now, due) => {
                    self.change(now, key, |line| line.fail_costly(now));
                    continue;
                }
                (Next::Send(_), due) if due > now => Next::Wait(Some(due)),
                // Tokens are charged only after the fleet answers, so ask for one attempt at a
                // time.
                (Next::Send(_), _) if tokens > 0 && line.lent() > 0 => continue,
                _ => own,
            };
            let (next, keeps_turn) = match (own, self.accounts.get_mut(&line.account)) {
                (Next::Send(_), Some(account)) => {
                    if !std::mem::replace(&mut line.is_held_by_account, true) {
                        account.held.push_back(key);
                    }
                    // A turn lasts until the fleet has answered, so that no two lines share one.
                    if account.held.front() != Some(&key) || line.lent() > 0 {
                        continue;
                    }
                    let next = account.next(now, tokens);
                    #[cfg(feature = "fleet")]
                    self.asking.extend(account.permit.take_request().map(|request| (key, request)));
                    (
                        match next {
                            Next::Send(_) => own,
                            other => other,
                        },
                        true,
                    )
                }
                _ => (own, false),
            };
            match next {
                Next::Send(_) if line.follows_fleet() => _ = self.change(now, key, Line::lend_slot),
                Next::Send(rank) => {
                    let ticket = line.gate.sent(now + line.clock_offset, rank);
                    self.admit(now, key, rank, ticket);
                }
                Next::Wait(until) => {
                    until.into_iter().for_each(|until| wake(line, key, until));
                    if !keeps_turn {
                        self.step_aside(key);
                    }
                }
                Next::Shut => _ = self.change(now, key, |line| line.waiting.clear()),
            }
        }
    }
}

/// Idle entries that are needed no later than the returned time are evicted, by age or by count.
fn cutoff(now: Duration, mut needed_until: Vec<Duration>) -> Option<Duration> {
    needed_until.sort_unstable();
    let crowded_out = needed_until.iter().rev().nth(MOST_IDLE / 2).copied();
    now.checked_sub(IDLE_LIFE).max(crowded_out)
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method};

    use super::*;
    use crate::target::Given;
    use crate::{Policy, Scope, Url};

    #[test]
    fn idle_gates_are_bounded_and_forgotten_and_busy_ones_are_kept() {
        let (mut table, headers) = (Table::new(1), HeaderMap::new());
        let rate = ["1/h".parse().unwrap()];
        let policy = Policy::standard().into_builder().rates(rate).build().unwrap();
        let busy: Url = "http://busy.test".parse().unwrap();
        let busy = Target::new(&policy, &Method::GET, &busy, &headers, &[], &Given::default());
        table.enter(Duration::ZERO, &busy);
        for number in 1..20_000 {
            let now = Duration::from_millis(number);
            let url: Url = format!("http://idle.test/?apikey={}", number / 2).parse().unwrap();
            let scope = Scope::new(&number.to_string());
            let target = Target::new(
                &policy,
                &Method::GET,
                &url,
                &headers,
                &[],
                &Given { scope: Some(scope), ..Given::default() },
            );
            let key = table.enter(now, &target);
            table.accounts.get_mut(&target.account).unwrap().sent(now, 0);
            table.leave(key);
            assert!(table.lines.len() <= MOST_IDLE + 1 && table.accounts.len() <= 2 * MOST_IDLE);
        }
        let key = table.enter(Duration::from_secs(2 * 3600), &busy);
        assert_eq!((table.lines.keys().collect(), table.accounts.len()), (vec![&key], 1));
    }
}
