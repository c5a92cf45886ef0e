//! Where a fleet keeps its states, with a time limit on everything.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::time::timeout;

use super::files::Files;
use super::redis::Redis;
use crate::failure::BoxError;

/// How long the store may take before a process goes on without it.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);

/// How long connecting may take, which is several round trips.
const CONNECT_PATIENCE: Duration = Duration::from_millis(1500);

/// The largest difference between two clocks that is put down to round-trip jitter.
pub(super) const CLOCK_JITTER: Duration = Duration::from_millis(40);

pub(super) enum Backend {
    Redis(Box<Redis>),
    Files(Files),
}

pub(super) struct Store {
    pub(super) backend: Backend,
    up: AtomicBool,
    /// Whether the store's clock was last seen to agree with this machine's.
    same_clock: AtomicBool,
    met_foreign_state: AtomicBool,
    on_change: Box<dyn Fn(&str) + Send + Sync>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stored {
    pub(super) version: String,
    pub(super) state: String,
}

pub(super) struct Swap {
    /// The store's own time.
    pub(super) clock: Duration,
    /// What another process has stored in the meantime.
    pub(super) conflict: Option<Stored>,
}

impl Store {
    pub(super) fn new(backend: Backend, on_change: Box<dyn Fn(&str) + Send + Sync>) -> Self {
        let (same_clock, met_foreign_state) = Default::default();
        Self { backend, up: true.into(), same_clock, met_foreign_state, on_change }
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// The state assumed for a gate that has not been read yet. Assuming an empty store saves a
    /// round trip, but the first write then uses this machine's clock. So unless the clocks are
    /// known to agree, this gives a version that never matches, which forces a read.
    pub(super) fn first_guess(&self) -> Stored {
        let version = if self.same_clock.load(Relaxed) { "" } else { "unread" };
        Stored { version: version.into(), state: String::new() }
    }

    pub(super) fn warn_of_foreign_state(&self) {
        if !self.met_foreign_state.swap(true, Relaxed) {
            (self.on_change)(
                "the fleet holds a state that this release does not understand, so this process keeps its pause and goes on with its own gate",
            );
        }
    }

    /// Stores `new` for `life` if the stored version is still `read`. If `new` has no state, it
    /// only compares.
    pub(super) async fn swap(
        &self,
        name: &str,
        read: &str,
        new: &Stored,
        life: Duration,
    ) -> Option<Swap> {
        let swapping = async {
            match &self.backend {
                Backend::Redis(redis) => Ok(redis.swap(name, read, new, life).await?),
                Backend::Files(files) => {
                    let (files, name, read, new) =
                        (files.clone(), name.to_owned(), read.to_owned(), new.clone());
                    let swapping = move || {
                        files
                            .swap(&name, &read, &new, life)
                            .map_err(|error| format!("{}: {error}", files.0.display()))
                    };
                    Ok(tokio::task::spawn_blocking(swapping).await??)
                }
            }
        };
        let swap = self.within_patience(swapping).await?;
        // Only a successful write shows recovery, since a full store can still be read.
        if swap.conflict.is_none() && !new.state.is_empty() && !self.up.swap(true, Relaxed) {
            (self.on_change)("the fleet is back");
        }
        let own_clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.same_clock.store(swap.clock.abs_diff(own_clock) <= CLOCK_JITTER, Relaxed);
        Some(swap)
    }

    /// `None` if the store is down or slow.
    pub(super) async fn within_patience<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Option<T> {
        let connected = async {
            if let Backend::Redis(redis) = &self.backend
                && let Err(error) = timeout(CONNECT_PATIENCE, redis.connect()).await?
            {
                return Ok(Err(error.into()));
            }
            timeout(PATIENCE, work).await
        };
        let why = match connected.await {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it did not answer in time".into(),
        };
        if let Backend::Redis(redis) = &self.backend {
            redis.disconnect();
        }
        if self.up.swap(false, Relaxed) {
            (self.on_change)(&format!(
                "the fleet is out of reach ({why}), so this process goes on with its own gate"
            ));
        }
        None
    }
}
