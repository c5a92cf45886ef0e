//! Drives the gates: queues attempts, lets them go when the policy's state machine says so, and
//! tells it what became of them.

mod key;
mod line;
mod table;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redial_policy::{Rank, Signal, Ticket};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::key::Key;
use self::line::Place;
#[cfg(feature = "fleet")]
pub(crate) use self::line::Tie;
pub(crate) use self::line::{Event, Line};
use self::table::Table;
use crate::stats::{Counters, GateStats};
use crate::{Fate, Policy};

#[derive(Debug)]
pub(crate) struct Gates {
    table: Mutex<Table>,
    epoch: Instant,
    pub(crate) counters: Counters,
    /// With the policy's budget.
    #[cfg(feature = "fleet")]
    fleet: Option<(crate::Fleet, Duration)>,
}

impl Gates {
    pub(crate) fn new(policy: &Policy, concurrency: usize) -> Self {
        let slots = concurrency.min(usize::MAX / 4);
        Self {
            table: Table::new(slots, policy.uses_gate().then(|| policy.budget())).into(),
            epoch: Instant::now(),
            counters: Counters::default(),
            #[cfg(feature = "fleet")]
            fleet: None,
        }
    }

    #[cfg(feature = "fleet")]
    pub(crate) fn in_fleet(self, fleet: Option<crate::Fleet>) -> Self {
        let fleet = fleet.zip(self.lock().budget);
        Self { fleet, ..self }
    }

    /// Makes a call known to its gate until the visit is dropped.
    pub(crate) fn enter(self: &Arc<Self>, key: Key, origin: &str) -> Visit<'_> {
        let (mut table, now) = (self.lock(), self.now());
        table.enter(now, key, origin);
        let ticket = self.decides_alone().then(|| table.pass(now, key)).flatten();
        Visit { gates: self, key, passed: ticket.map(|ticket| self.slot(key, ticket)), place: None }
    }

    fn decides_alone(&self) -> bool {
        #[cfg(feature = "fleet")]
        return self.fleet.is_none();
        #[cfg(not(feature = "fleet"))]
        true
    }

    fn slot(self: &Arc<Self>, key: Key, ticket: Ticket) -> Slot {
        Slot { gates: self.clone(), key, ticket, fate: None }
    }

    pub(crate) fn stats(&self) -> Vec<GateStats> {
        let now = self.now();
        let stats = |line: &Line| GateStats {
            origin: line.origin.clone(),
            in_flight: line.in_flight,
            waiting: line.waiting.len(),
            slots: line.gate.slots(),
            rate: line.gate.rate(),
            pause: line.pause(now),
        };
        self.lock().lines.values().filter(|line| !line.is_idle()).map(stats).collect()
    }

    pub(crate) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// Shows `look` a line and the time.
    #[cfg(feature = "fleet")]
    pub(crate) fn inspect<T>(
        &self,
        key: Key,
        look: impl FnOnce(&Line, Duration) -> T,
    ) -> Option<T> {
        Some(look(self.lock().lines.get(&key)?, self.now()))
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes a line, and lets go everyone who then may.
    pub(crate) fn change(self: &Arc<Self>, key: Key, change: impl FnOnce(&mut Line, Duration)) {
        let mut table = self.lock();
        let now = self.now();
        table.change(now, key, |line| change(line, now));
        table.dispatch(now, |line, key, at| self.set_alarm(line, key, at));
    }

    fn set_alarm(self: &Arc<Self>, line: &mut Line, key: Key, at: Duration) {
        if line.alarm.as_ref().is_some_and(|(set, timer)| *set <= at && !timer.is_finished()) {
            return;
        }
        let (Some(waiter), Some(then)) = (line.waiting.values().next(), self.epoch.checked_add(at))
        else {
            return;
        };
        let gates = Arc::downgrade(self);
        let timer = waiter.runtime.spawn(async move {
            sleep_until(then).await;
            if let Some(gates) = gates.upgrade() {
                gates.change(key, |line, _| line.alarm = None);
            }
        });
        if let Some((_, later)) = line.alarm.replace((at, timer.abort_handle())) {
            later.abort();
        }
    }
}

/// A call's presence at its gate.
#[derive(Debug)]
pub(crate) struct Visit<'a> {
    gates: &'a Arc<Gates>,
    key: Key,
    /// The slot of a first attempt that did not have to wait.
    pub(crate) passed: Option<Slot>,
    place: Option<(Place, oneshot::Receiver<Ticket>)>,
}

impl Visit<'_> {
    /// Waits until an attempt may go, or returns `None` if the gate is shut. A call that stops
    /// waiting must drop its visit.
    pub(crate) async fn turn(&mut self, rank: Rank, deadline: Option<Instant>) -> Option<Slot> {
        let deadline = deadline.map(|deadline| deadline - self.gates.epoch);
        self.gates.change(self.key, |line, _| {
            #[cfg(feature = "fleet")]
            if let Some((fleet, budget)) = &self.gates.fleet {
                fleet.tie(self.gates, self.key, *budget, line);
            }
            self.place = Some(line.join(rank, deadline));
        });
        let ticket = (&mut self.place.as_mut()?.1).await;
        self.place = None;
        Some(self.gates.slot(self.key, ticket.ok()?))
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        if let Some((place, mut ticket)) = self.place.take() {
            self.gates.change(self.key, |line, _| {
                if line.waiting.remove(&place).is_none() && ticket.try_recv().is_ok() {
                    line.end(false);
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
    ticket: Ticket,
    /// What would be known of the request if the slot were dropped now.
    pub(crate) fate: Option<Fate>,
}

impl Slot {
    pub(crate) fn answered(&mut self, fate: Fate, signal: Option<Signal>) {
        self.fate = Some(fate);
        if let Some(signal) = signal {
            self.gates.change(self.key, |line, now| {
                line.note(Event::Answered(now + line.clock_offset, self.ticket, signal))
            });
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(fate) = self.fate {
            self.gates.counters.attempt(fate);
        }
        self.gates.change(self.key, |line, _| line.end(self.fate == Some(Fate::Served)));
    }
}
