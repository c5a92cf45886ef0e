//! The periodic progress lines of a long run, for when stderr is not a terminal.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use redial::Retry;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::console::note;

/// The gap between lines doubles from `FIRST_GAP` up to `LAST_GAP`, so that a long run prints few.
const FIRST_GAP: Duration = Duration::from_secs(5);
const LAST_GAP: Duration = Duration::from_secs(60);

/// This many retries are logged, to show the kind of trouble. Later ones are only counted.
const NAMED_RETRIES: u64 = 5;

static RETRIES: AtomicU64 = AtomicU64::new(0);

/// Periodically prints `line(elapsed seconds)`, until the returned set is dropped.
pub(super) fn keep(line: impl Fn(f64) -> String + Send + 'static) -> JoinSet<()> {
    let mut task = JoinSet::new();
    if io::stderr().is_terminal() {
        return task;
    }
    task.spawn(async move {
        let (start, mut gap) = (Instant::now(), FIRST_GAP);
        loop {
            sleep(gap).await;
            note!("{}, retries {}", line(start.elapsed().as_secs_f64()), RETRIES.load(Relaxed));
            gap = LAST_GAP.min(gap * 2);
        }
    });
    task
}

/// Tells of a retry of a call to `address`.
pub(crate) fn note_retry(address: &str, retry: &Retry<'_>) {
    let earlier = RETRIES.fetch_add(1, Relaxed);
    if earlier < NAMED_RETRIES || io::stderr().is_terminal() {
        note!("{address}: {retry}");
    } else if earlier == NAMED_RETRIES {
        note!("further retries are only counted; each row's record has its attempts");
    }
}
