//! Compare-and-swap on Redis.

use std::sync::LazyLock;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Client, Cmd, RedisResult, Script};
use tokio::sync::Mutex;

use super::store::{Stored, Swap};

/// Stores a new state if the version is still the one that was read. An empty state only compares.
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

pub(super) struct Redis {
    pub(super) client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Redis {
    pub(super) fn new(client: Client) -> Self {
        Self { client, connection: Mutex::default() }
    }

    pub(super) async fn swap(
        &self,
        name: &str,
        read: &str,
        new: &Stored,
        life: Duration,
    ) -> RedisResult<Swap> {
        let mut swap = SWAP.key(name);
        swap.arg(read).arg(&new.version).arg(&new.state).arg(life.as_secs());
        let swap = &swap;
        let (done, seconds, micros, version, state): (bool, u32, u32, String, _) =
            self.run(|mut redis| async move { swap.invoke_async(&mut redis).await }).await?;
        // The swap may have succeeded just before the connection was lost, and then been retried.
        let done = done || (version == new.version && !new.state.is_empty());
        let clock = Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
        Ok(Swap { clock, conflict: (!done).then_some(Stored { version, state }) })
    }

    pub(super) async fn send(&self, command: &Cmd) -> RedisResult<()> {
        self.run(|mut redis| async move { command.exec_async(&mut redis).await }).await
    }

    /// Makes the next command connect anew.
    pub(super) fn disconnect(&self) {
        if let Ok(mut connection) = self.connection.try_lock() {
            *connection = None;
        }
    }

    async fn run<T, F>(&self, command: impl Fn(MultiplexedConnection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        match command(self.connect().await?).await {
            // Redis, or something on the way, may have closed a connection that was idle.
            Err(error) if error.is_connection_dropped() => {
                *self.connection.lock().await = None;
                command(self.connect().await?).await
            }
            result => result,
        }
    }

    /// Connects if need be, and loads the script, so that each later swap is one round trip.
    pub(super) async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        match &*connection {
            Some(open) => Ok(open.clone()),
            None => {
                let mut new = self.client.get_multiplexed_async_connection().await?;
                SWAP.load_async(&mut new).await?;
                Ok(connection.insert(new).clone())
            }
        }
    }
}
