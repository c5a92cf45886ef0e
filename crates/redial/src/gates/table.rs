//! Every gate of one client, and the client's own limit on requests in flight.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redial_policy::{Next, Queue, Rank, Ticket};

use super::Key;
use super::line::Line;

/// How long a gate that no call uses is kept.
const IDLE_LIFE: Duration = Duration::from_secs(600);

/// How many such gates are kept at most.
const MOST_IDLE: usize = 4096;

#[derive(Debug)]
pub(super) struct Table {
    pub(super) lines: BTreeMap<Key, Line>,
    /// The lines that may have someone to let go, by their requests in flight. The first is served
    /// first, so that a slow origin cannot gather all of the client's slots.
    ready: BTreeSet<(usize, Key)>,
    free_slots: usize,
    /// The policy's budget, if it uses the gate.
    pub(super) budget: Option<Duration>,
    sweep_at: (usize, Duration),
}

impl Table {
    pub(super) fn new(free_slots: usize, budget: Option<Duration>) -> Self {
        let (lines, ready, sweep_at) = Default::default();
        Self { lines, ready, free_slots, budget, sweep_at }
    }

    pub(super) fn enter(&mut self, now: Duration, key: Key, origin: &str) {
        if self.lines.len() >= self.sweep_at.0 || now >= self.sweep_at.1 {
            self.forget_idle(now);
        }
        let line = self
            .lines
            .entry(key)
            .or_insert_with(|| Line { origin: origin.to_owned(), ..Line::default() });
        line.shared = !line.is_idle();
        (line.calls, line.last_used) = (line.calls + 1, now);
    }

    pub(super) fn leave(&mut self, key: Key) {
        if let Some(line) = self.lines.get_mut(&key) {
            line.calls -= 1;
            line.wake_fleet();
        }
    }

    fn forget_idle(&mut self, now: Duration) {
        let needed_until = |line: &Line| line.last_used.saturating_add(line.pause(line.last_used));
        let mut idle: Vec<_> =
            self.lines.values().filter(|it| it.is_idle()).map(needed_until).collect();
        idle.sort_unstable();
        let crowded_out = idle.iter().rev().nth(MOST_IDLE / 2).copied();
        let cutoff = now.checked_sub(IDLE_LIFE).max(crowded_out);
        self.lines.retain(|_, line| {
            !line.is_idle() || line.tie.is_some() || Some(needed_until(line)) > cutoff
        });
        let room = (MOST_IDLE / 2).max(self.lines.len().saturating_sub(idle.len()));
        self.sweep_at = (self.lines.len() + room, now + IDLE_LIFE / 10);
    }

    /// Changes a line, and marks it for [`dispatch`](Self::dispatch).
    pub(super) fn change<T>(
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
        Some(result)
    }

    /// Lets an attempt go without queueing it, if nobody is waiting and it may go now.
    pub(super) fn pass(&mut self, now: Duration, key: Key) -> Option<Ticket> {
        let line = self
            .lines
            .get_mut(&key)
            .filter(|line| line.waiting.is_empty() && self.free_slots > 0)?;
        let queue = line.queue_of(|rank| (rank == Rank::First).then_some(None));
        let next = self.budget.map_or(ungated(queue), |budget| line.gate.next(now, queue, budget));
        (next == Next::Send(Rank::First)).then(|| {
            (line.in_flight, self.free_slots) = (line.in_flight + 1, self.free_slots - 1);
            line.gate.sent(now, Rank::First)
        })
    }

    /// Lets go everyone who may, and tells `wake` when to look at a line again.
    pub(super) fn dispatch(
        &mut self,
        now: Duration,
        mut wake: impl FnMut(&mut Line, Key, Duration),
    ) {
        while self.free_slots > 0
            && let Some((_, key)) = self.ready.pop_first()
            && let Some(line) = self.lines.get_mut(&key)
        {
            if line.follows_fleet() {
                self.change(now, key, Line::lend_slot);
                continue;
            }
            let (queue, offset) = (line.queue(), line.clock_offset);
            match self
                .budget
                .map_or(ungated(queue), |budget| line.gate.next(now + offset, queue, budget))
            {
                Next::Send(rank) => {
                    self.change(now, key, |line| {
                        let ticket = line.gate.sent(now + offset, rank);
                        line.admit(rank, ticket);
                    });
                }
                Next::Wait(Some(until)) => wake(line, key, until.saturating_sub(offset)),
                Next::Wait(None) => {}
                Next::Shut => line.waiting.clear(),
            }
        }
    }
}

/// Retries go first, since their budget is running.
fn ungated(queue: Queue) -> Next {
    Next::Send(match queue {
        Queue { last: Some(_), .. } => Rank::Last,
        Queue { retry: true, .. } => Rank::Retry,
        _ => Rank::First,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_gates_are_bounded_and_forgotten_and_busy_ones_are_kept() {
        let mut table = Table::new(1, None);
        table.enter(Duration::ZERO, Key(0), "http://busy.test");
        for number in 1..50_000 {
            let (now, key) = (Duration::from_millis(number), Key(number.into()));
            table.enter(now, key, "http://idle.test");
            table.leave(key);
            assert!(table.lines.len() <= MOST_IDLE + 1);
        }
        table.enter(IDLE_LIFE * 2, Key(0), "http://busy.test");
        assert_eq!(table.lines.keys().collect::<Vec<_>>(), [&Key(0)]);
    }
}
