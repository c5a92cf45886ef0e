//! Drives the gates: queues attempts, lets them go when the policy's state machine says so, and
//! tells it what became of them.
//!
//! A `Line` is one gate with its queue. The lines of an origin and a credential may share an
//! `Account`, and `Routes` says which line a request belongs in. The `Table` holds them all.

mod account;
mod allowance;
mod blame;
mod line;
mod newcomers;
mod notice;
#[cfg(feature = "fleet")]
mod permit;
mod routes;
mod slot;
mod table;
mod unread;
mod visit;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use self::line::Alarm;
pub(crate) use self::line::Line;
#[cfg(feature = "fleet")]
pub(crate) use self::line::Tie;
pub(crate) use self::slot::Slot;
pub(crate) use self::table::Table;
pub(crate) use self::visit::Visit;
use crate::Policy;
use crate::hooks::Warner;
use crate::key::Key;
use crate::stats::{Counters, GateStats};

#[derive(Debug)]
pub(crate) struct Gates {
    table: Mutex<Table>,
    epoch: Instant,
    unread: unread::Unread,
    pub(crate) counters: Counters,
    pub(crate) on_warning: Option<Warner>,
    #[cfg(feature = "fleet")]
    fleet: Option<crate::Fleet>,
}

#[cfg(feature = "fleet")]
impl Gates {
    pub(crate) fn in_fleet(self, fleet: Option<crate::Fleet>) -> Self {
        self.lock().shares_rates = fleet.is_some();
        Self { fleet, ..self }
    }

    fn decides_alone(&self, policy: &Policy) -> bool {
        self.fleet.is_none() || !policy.uses_gate()
    }

    fn tie(self: &Arc<Self>, key: Key, line: &mut Line) {
        if let Some((fleet, budget)) = self.fleet.as_ref().zip(line.budget) {
            fleet.tie(self, key, budget, line);
        }
    }

    /// Asks the fleet for the permits that the last dispatch needed.
    fn ask_fleet(self: &Arc<Self>, table: &mut Table) {
        for (key, permit::Request { rates, ask }) in std::mem::take(&mut table.asking) {
            let Some((fleet, line)) = self.fleet.as_ref().zip(table.lines.get(&key)) else {
                continue;
            };
            let (account, gates, asker) = (line.account, self.clone(), fleet.clone());
            let asking = async move {
                let grant = asker.ask(account, rates, ask).await;
                if matches!(ask, crate::fleet::Ask::Arrival { .. }) {
                    return;
                }
                gates.update(|table, now| {
                    if let Some(account) = table.accounts.get_mut(&account) {
                        account.permit.answered(now, grant);
                    }
                    table.call_front(account);
                });
            };
            let waiters = line.waiting.values().next().map(|waiter| waiter.runtime.clone());
            if let Some(runtime) = waiters.or_else(|| tokio::runtime::Handle::try_current().ok()) {
                fleet.links.spawn_on(asking, &runtime);
            }
        }
    }
}

#[cfg(not(feature = "fleet"))]
impl Gates {
    fn decides_alone(&self, _: &Policy) -> bool {
        true
    }

    fn tie(&self, _: Key, _: &mut Line) {}
}

impl Gates {
    pub(crate) fn new(concurrency: usize) -> Self {
        Self {
            table: Table::new(concurrency.min(usize::MAX / 4)).into(),
            epoch: Instant::now(),
            unread: unread::Unread::default(),
            counters: Counters::default(),
            on_warning: None,
            #[cfg(feature = "fleet")]
            fleet: None,
        }
    }

    pub(crate) fn stats(&self, with_idle: bool) -> Vec<GateStats> {
        let (table, now) = (self.lock(), self.now());
        let stats = |line: &Line| GateStats {
            origin: line.origin.clone(),
            account: (line.account.0 >> 96) as u32,
            scope: line.scope.clone(),
            in_flight: line.in_flight,
            waiting: line.waiting.len(),
            slots: line.gate.slots(),
            are_slots_stated: line
                .gate
                .stated_slots()
                .is_some_and(|it| Some(it) == line.gate.slots()),
            rate: line.gate.learnt_rate(),
            quota: line.gate.quota(now + line.clock_offset),
            tokens: line.tokens.left(now),
            pause: table.pause(now, line),
            is_probing: line.gate.is_stalled(),
        };
        table.lines.values().filter(|line| with_idle || !line.is_idle()).map(stats).collect()
    }

    /// Calls `look` with a line and the current time.
    pub(crate) fn inspect<T>(
        &self,
        key: Key,
        look: impl FnOnce(&Line, Duration) -> T,
    ) -> Option<T> {
        Some(look(self.lock().lines.get(&key)?, self.now()))
    }

    fn warn(&self, warning: &str) {
        match &self.on_warning {
            Some(Warner(observer)) => observer(warning),
            None => tracing::warn!(target: "redial", "{warning}"),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes a line, then admits every waiter that can now go.
    pub(crate) fn change(self: &Arc<Self>, key: Key, change: impl FnOnce(&mut Line, Duration)) {
        self.update(|table, now| _ = table.change(now, key, |line| change(line, now)));
    }

    /// Changes the table, then admits every waiter that can now go.
    pub(crate) fn update(self: &Arc<Self>, update: impl FnOnce(&mut Table, Duration)) {
        let mut table = self.lock();
        let now = self.now();
        update(&mut table, now);
        table.dispatch(now, |line, key, at| self.set_alarm(line, key, at));
        #[cfg(feature = "fleet")]
        self.ask_fleet(&mut table);
    }

    fn set_alarm(self: &Arc<Self>, line: &mut Line, key: Key, at: Duration) {
        let (Some(waiter), Some(then)) = (line.waiting.values().next(), self.epoch.checked_add(at))
        else {
            return;
        };
        // Put the timer on a current waiter's runtime: one with no calls may never be polled again.
        let runtime = waiter.runtime.id();
        let will_ring =
            |it: &Alarm| it.at <= at && it.runtime == runtime && !it.timer.is_finished();
        if line.alarm.as_ref().is_some_and(will_ring) {
            return;
        }
        let gates = Arc::downgrade(self);
        let timer = waiter.runtime.spawn(async move {
            sleep_until(then).await;
            if let Some(gates) = gates.upgrade() {
                gates.change(key, |line, _| line.alarm = None);
            }
        });
        if let Some(old) = line.alarm.replace(Alarm { at, runtime, timer: timer.abort_handle() }) {
            old.timer.abort();
        }
    }
}
