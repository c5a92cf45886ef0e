//! Compare-and-swap on Redis, with a time limit on everything.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use redis::aio::MultiplexedConnection;
use redis::{Cmd, RedisResult, Script, ScriptInvocation};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::gates::Key;

/// How long Redis may take before a process goes on without it.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);

/// Jitter in the round trip makes two clocks seem this far apart.
pub(super) const CLOCK_JITTER: Duration = Duration::from_millis(40);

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

/// Something that may be sent to Redis twice.
pub(super) trait Command: Sync {
    type Reply: Send;

    fn send(
        &self,
        redis: MultiplexedConnection,
    ) -> impl Future<Output = RedisResult<Self::Reply>> + Send;
}

impl Command for ScriptInvocation<'_> {
    /// Whether it was done, the time in seconds and microseconds, and else the version and state.
    type Reply = (bool, u32, u32, String, String);

    async fn send(&self, mut redis: MultiplexedConnection) -> RedisResult<Self::Reply> {
        self.invoke_async(&mut redis).await
    }
}

impl Command for Cmd {
    type Reply = ();

    async fn send(&self, mut redis: MultiplexedConnection) -> RedisResult<()> {
        self.exec_async(&mut redis).await
    }
}

pub(super) struct Store {
    pub(super) client: redis::Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    up: AtomicBool,
    /// Whether Redis's clock was last seen to agree with this machine's.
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
    /// Redis's own time.
    pub(super) clock: Duration,
    /// What another process has stored in the meantime.
    pub(super) conflict: Option<Stored>,
}

impl Store {
    pub(super) fn new(client: redis::Client, on_change: Box<dyn Fn(&str) + Send + Sync>) -> Self {
        let (connection, same_clock, met_foreign_state) = Default::default();
        Self { client, connection, up: true.into(), same_clock, met_foreign_state, on_change }
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// What is assumed of a gate that has not been read. That nothing is stored saves a round trip,
    /// but the first write is then by this machine's clock. No state has the other version.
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

    pub(super) async fn swap(
        &self,
        key: Key,
        read: &str,
        new: &Stored,
        life: Duration,
    ) -> Option<Swap> {
        let mut swap = SWAP.key(format!("redial:v1:gate:{:032x}", key.0));
        swap.arg(read).arg(&new.version).arg(&new.state).arg(life.as_secs());
        let (done, seconds, micros, version, state) = self.run(&swap).await?;
        // It may have been carried out just before a connection was lost.
        let done = done || version == new.version;
        // Only a write counts, since a Redis that is full can still be read.
        if done && !new.state.is_empty() && !self.up.swap(true, Relaxed) {
            (self.on_change)("the fleet is back");
        }
        let clock = Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
        let own_clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.same_clock.store(clock.abs_diff(own_clock) <= CLOCK_JITTER, Relaxed);
        Some(Swap { clock, conflict: (!done).then_some(Stored { version, state }) })
    }

    /// `None` if Redis is down or slow.
    pub(super) async fn run<C: Command>(&self, command: &C) -> Option<C::Reply> {
        let send = async || command.send(self.connect().await?).await;
        let result = timeout(PATIENCE, async {
            match send().await {
                // Redis, or something on the way, may have closed a connection that was idle.
                Err(error) if error.is_connection_dropped() => {
                    *self.connection.lock().await = None;
                    send().await
                }
                result => result,
            }
        })
        .await;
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
