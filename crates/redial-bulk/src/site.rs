//! Whether a site is still worth calling.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use redial::CancellationToken;

#[derive(Debug, Default)]
pub(crate) struct Site {
    /// The number of consecutive failed calls.
    failures: AtomicU32,
    why_given_up: OnceLock<String>,
    given_up: CancellationToken,
}

impl Site {
    /// Counts a call that has ended, and gives up at `stop_after` failures in a row.
    pub(crate) fn count(&self, has_failed: bool, stop_after: Option<u32>) {
        let Some(most) = stop_after else { return };
        if !has_failed {
            self.failures.store(0, Relaxed);
        } else if self.failures.fetch_add(1, Relaxed).saturating_add(1) >= most {
            self.give_up(format!("its site was given up after {most} failures in a row"));
        }
    }

    pub(crate) fn give_up(&self, why: String) {
        self.why_given_up.get_or_init(|| why);
        self.given_up.cancel();
    }

    pub(crate) fn why_given_up(&self) -> Option<&str> {
        self.why_given_up.get().map(String::as_str)
    }

    /// Waits until it is given up, and says why.
    pub(crate) async fn given_up(&self) -> &str {
        self.given_up.cancelled().await;
        self.why_given_up().unwrap_or_default()
    }

    /// Whether there is anything to remember while it has no call.
    pub(crate) fn is_troubled(&self) -> bool {
        self.failures.load(Relaxed) > 0 || self.why_given_up().is_some()
    }
}
