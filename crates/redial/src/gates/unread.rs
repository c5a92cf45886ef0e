//! Detects the deadlock in which every slot is held by a response that nobody reads.
//!
//! A caller that makes another call before it reads those responses would wait for ever, so that
//! call is admitted beyond the limit.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use redial_policy::Rank;

use super::notice::LONG_WAIT;
use super::table::Table;
use crate::key::Key;

/// The answers of a client whose bodies are open, and which no reader is waiting for.
#[derive(Debug, Default)]
pub(super) struct Unread {
    count: AtomicUsize,
    /// When any response was last handed over or read, in milliseconds.
    last_read: AtomicU64,
}

impl Unread {
    pub(super) fn note(&self, now: Duration, was_unread: bool, is_unread: bool) {
        self.last_read.store(now.as_millis() as u64, Relaxed);
        match (was_unread, is_unread) {
            (false, true) => _ = self.count.fetch_add(1, Relaxed),
            (true, false) => _ = self.count.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    /// The number of unread responses, or 0 if any was touched within `LONG_WAIT`.
    pub(super) fn abandoned(&self, now: Duration) -> usize {
        let last_read = Duration::from_millis(self.last_read.load(Relaxed));
        if now >= last_read + LONG_WAIT { self.count.load(Relaxed) } else { 0 }
    }
}

impl Table {
    /// Admits a waiter of this rank beyond the limit, if the `abandoned` responses could account
    /// for every slot that blocks it. Returns a warning for the user.
    pub(super) fn pass_unread(
        &mut self,
        now: Duration,
        key: Key,
        rank: Rank,
        abandoned: usize,
    ) -> Option<String> {
        let line = self.lines.get(&key).filter(|_| abandoned > 0)?;
        let is_full = line.gate.slots().is_some_and(|slots| line.in_flight >= slots as usize);
        let holders = match self.free_slots {
            _ if is_full => line.in_flight,
            0 => self.lines.values().map(|line| line.in_flight).sum(),
            _ => return None,
        };
        if abandoned < holders
            || line.of_rank(rank).next().is_none()
            || self.reason(now, line).is_some()
        {
            return None;
        }
        let warning = format!(
            "every slot for {} is held by an answer that is not being read, so a call goes beyond \
             the limit; read or close each answer",
            line.origin
        );
        self.free_slots += 1;
        self.borrowed_slots += 1;
        let line = self.lines.get_mut(&key)?;
        let ticket = line.gate.sent(now + line.clock_offset, rank);
        self.admit(now, key, rank, ticket);
        Some(warning)
    }
}
