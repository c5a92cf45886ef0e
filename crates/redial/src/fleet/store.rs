//! Compare-and-swap on Redis, with a time limit on everything.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{RedisResult, Script};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::gates::Key;

/// How long Redis may take before a process goes on without it.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);

/// Stores a new state if the version is still the one that was read. An empty one only checks.
static SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local stored, time = redis.call('HMGET', KEYS[1], 'version', 'state'), redis.call('TIME')
        if (stored[1] or '') ~= ARGV[1] then
            return {0, time[1], time[2], stored[1] or '', stored[2] or ''}
        end
        if ARGV[3] ~= '' then
            redis.call('HSET', KEYS[1], 'version', ARGV[2], 'state', ARGV[3])
            redis.call('EXPIRE', KEYS[1], ARGV[4])
        end
        return {1, time[1], time[2], '', ''}",
    )
});

pub(super) struct Store {
    pub(super) client: redis::Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    up: AtomicBool,
    on_change: Box<dyn Fn(&str) + Send + Sync>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Stored {
    pub(super) version: String,
    pub(super) state: String,
}

pub(super) struct Swap {
    /// Redis's own time.
    pub(super) clock: Duration,
    /// What another process has stored in the meantime.
    pub(super) conflict: Option<Stored>,
}

impl Store {
    pub(super) fn new(client: redis::Client, on_change: Box<dyn Fn(&str) + Send + Sync>) -> Self {
        Self { client, connection: Mutex::default(), up: true.into(), on_change }
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    pub(super) async fn swap(
        &self,
        key: Key,
        read: &str,
        new: &Stored,
        life: Duration,
    ) -> Option<Swap> {
        let mut swap = SWAP.key(format!("redial:v1:gate:{:032x}", key.0));
        swap.arg(read).arg(&new.version).arg(&new.state).arg(life.as_secs());
        let (done, seconds, micros, version, state): (bool, u32, u32, _, _) =
            self.run(async |mut redis| swap.invoke_async(&mut redis).await).await?;
        // Only a write counts, since a Redis that is full can still be read.
        if done && !new.state.is_empty() && !self.up.swap(true, Relaxed) {
            (self.on_change)("the fleet is back");
        }
        let clock = Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
        Some(Swap { clock, conflict: (!done).then_some(Stored { version, state }) })
    }

    /// `None` if Redis is down or slow.
    pub(super) async fn run<T>(
        &self,
        command: impl AsyncFnOnce(MultiplexedConnection) -> RedisResult<T>,
    ) -> Option<T> {
        let result = timeout(PATIENCE, async { command(self.connect().await?).await }).await;
        let result = result
            .map_err(|_| "it did not answer in time".into())
            .and_then(|it| it.map_err(|error| error.to_string()));
        if let (Err(_), Ok(mut connection)) = (&result, self.connection.try_lock()) {
            *connection = None;
        }
        if let Err(why) = &result
            && self.up.swap(false, Relaxed)
        {
            (self.on_change)(&format!(
                "the fleet is out of reach ({why}), so this process goes on with its own gate"
            ));
        }
        result.ok()
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        match &*connection {
            Some(open) => Ok(open.clone()),
            None => {
                Ok(connection.insert(self.client.get_multiplexed_async_connection().await?).clone())
            }
        }
    }
}
