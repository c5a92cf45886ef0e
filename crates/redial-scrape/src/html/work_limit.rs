//! A limit on the processor time that one page may take.

use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// A base time plus a time per byte: over fifty times what a real page takes.
const BASE: Duration = Duration::from_secs(2);
const PER_BYTE: Duration = Duration::from_micros(2);

/// Counts only this thread's own work, so that a busy machine cannot fail a good page.
pub(super) struct WorkLimit {
    began: Instant,
    /// `None` on a system that has no such clock.
    worked: Option<ThreadTime>,
}

impl WorkLimit {
    pub(super) fn start() -> Self {
        Self { began: Instant::now(), worked: ThreadTime::try_now().ok() }
    }

    pub(super) fn is_passed(&self, page_bytes: usize) -> bool {
        let allowed = BASE + PER_BYTE * u32::try_from(page_bytes).unwrap_or(u32::MAX);
        // Check the wall clock first: it is far cheaper, and CPU time cannot exceed it.
        self.began.elapsed() > allowed && self.worked.is_none_or(|it| it.elapsed() > allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_the_thread_did_not_run_is_not_counted() {
        let limit = WorkLimit { began: Instant::now() - 2 * BASE, ..WorkLimit::start() };
        assert!(!limit.is_passed(0));
    }
}
