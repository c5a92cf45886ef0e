//! Shares gates between processes.
//!
//! Redis, or a folder, holds the state of each gate. A process reads it, runs the same state machine that it
//! would run alone, and writes it back unless another process was quicker.

mod board;
mod files;
mod link;
mod rates;
mod redis;
mod store;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use self::files::Files;
pub(crate) use self::rates::{Ask, Grant};
use self::redis::Redis;
use self::store::{Backend, PATIENCE, Store};
use crate::InvalidInput;

const CHANNEL: &str = "redial:v1:cancel";

/// How long to wait after a failure before trying the store again.
pub(crate) const REJOIN_AFTER: Duration = Duration::from_secs(1);

/// A Redis or Valkey server, or a folder, through which processes share their pauses, their limits and
/// their declared rates.
///
/// While it is slow or down, each process goes on with its own gates.
#[derive(Clone)]
pub struct Fleet {
    store: Arc<Store>,
    /// The tasks that a flush waits for.
    pub(crate) links: TaskTracker,
    id: u64,
}

impl Fleet {
    /// The fleet at a `redis://` or `rediss://` URL. Nothing is connected until it is needed.
    /// `on_change` is told when the server is lost and when it is back.
    ///
    /// # Errors
    ///
    /// If it is not a valid `redis://` or `rediss://` URL.
    pub fn new(
        url: &str,
        on_change: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, InvalidInput> {
        let client = ::redis::Client::open(url.trim()).map_err(|_| {
            InvalidInput::new("the fleet's URL is not usable: write redis://[:password@]host[:port][/db], or rediss:// for TLS")
        })?;
        Ok(Self::on(Backend::Redis(Redis::new(client).into()), Box::new(on_change)))
    }

    /// The fleet of the processes on this machine that name the same `folder`, which is made when it
    /// is needed. It passes no [cancels](Self::cancel).
    fn local(folder: impl Into<PathBuf>, on_change: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self::on(Backend::Files(Files(folder.into())), Box::new(on_change))
    }

    /// The fleet that a user has named: `local` for that of their processes on this machine, or a URL
    /// as for [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// If it is neither, or the user has no home folder.
    pub fn named(
        name: &str,
        on_change: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self, InvalidInput> {
        if !name.trim().eq_ignore_ascii_case("local") {
            return Self::new(name, on_change)
                .map_err(|it| InvalidInput::new(format!("{it}; or local, for one machine")));
        }
        // The path depends only on the home folder, since cron sets no other folder variables.
        let home = std::env::home_dir()
            .ok_or(InvalidInput::new("a local fleet needs a home folder; set HOME"))?;
        Ok(Self::local(home.join(".local/state/redial/fleet"), on_change))
    }

    fn on(backend: Backend, on_change: Box<dyn Fn(&str) + Send + Sync>) -> Self {
        let links = TaskTracker::new();
        links.close();
        Self { store: Store::new(backend, on_change).into(), links, id: fastrand::u64(..) }
    }

    /// Waits briefly until what the finished calls have learnt is written to the fleet. Call it
    /// before the process exits.
    pub async fn flush(&self) {
        if self.store.is_up() {
            let _ = timeout(PATIENCE, self.links.wait()).await;
        }
    }

    /// Tells every process that [listens](Self::on_cancel) that the call with this id has been
    /// cancelled. If Redis is down, none is told.
    pub async fn cancel(&self, id: u128) {
        let Backend::Redis(redis) = &self.store.backend else { return };
        let publish = ::redis::Cmd::publish(CHANNEL, id.to_string());
        self.store.within_patience(async { Ok(redis.send(&publish).await?) }).await;
    }

    /// Gives `cancelled` each id that is passed to [`cancel`](Self::cancel), until it is dropped.
    pub async fn on_cancel(&self, cancelled: impl Fn(u128)) {
        let Backend::Redis(redis) = &self.store.backend else {
            return std::future::pending().await;
        };
        loop {
            let _ = Self::listen(redis, &cancelled).await;
            sleep(REJOIN_AFTER).await;
        }
    }

    async fn listen(redis: &Redis, cancelled: &impl Fn(u128)) -> Option<()> {
        let subscription = timeout(4 * PATIENCE, redis.client.get_async_pubsub()).await.ok()?;
        let (mut sink, mut messages) = subscription.ok()?.split();
        timeout(4 * PATIENCE, sink.subscribe(CHANNEL)).await.ok()?.ok()?;
        loop {
            match timeout(10 * REJOIN_AFTER, messages.next()).await {
                Ok(message) => message?
                    .get_payload::<String>()
                    .iter()
                    .flat_map(|id| id.parse())
                    .for_each(cancelled),
                // Ping, since a connection that died silently would never report an error.
                Err(_) => timeout(4 * PATIENCE, sink.ping::<()>()).await.ok()?.ok()?,
            }
        }
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}
