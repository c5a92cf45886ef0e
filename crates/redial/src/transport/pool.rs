//! The connections that are kept for later requests.
//!
//! A socket is woken only by the runtime that opened it, so runtimes do not share connections.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper::client::conn::http2::SendRequest;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::runtime::{self, Handle};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::http1::Http1;
use super::{Outgoing, Proxies};
use crate::Cause;
use crate::failure::Failure;

/// The most hosts to which connections are kept.
const MOST_HOSTS: usize = 400;

/// How long a connection is kept with no request. Servers keep theirs for about as long.
pub(super) const IDLE_LIFE: Duration = Duration::from_secs(90);

/// How often closed and long-idle connections are dropped. Idle time is counted in sweeps, so that
/// no request has to read the clock.
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub(super) enum Connection {
    Http1(Box<Http1>),
    Http2(SendRequest<Outgoing>),
}

#[derive(Default)]
pub(super) struct Pool {
    hosts: Mutex<Hosts>,
    /// Each open socket holds a clone.
    sockets: Arc<()>,
}

#[derive(Default)]
struct Hosts {
    /// Each host, with the value of `uses` at its last use, for LRU eviction.
    by_origin: BTreeMap<Box<str>, (Arc<Host>, u64)>,
    uses: u64,
    sweeper: Option<AbortHandle>,
}

pub(super) struct Host {
    pub(super) uri: Uri,
    /// For the `Host` header.
    pub(super) name: HeaderValue,
    pub(super) proxy: Option<Intercept>,
    /// The pooled connections, most recently used last.
    kept: Mutex<Vec<Kept>>,
}

struct Kept {
    connection: Connection,
    runtime: runtime::Id,
    idle_sweeps: u32,
}

impl Pool {
    pub(super) fn host(&self, origin: &str, proxies: &Proxies) -> Result<Arc<Host>, Failure> {
        let mut hosts = lock(&self.hosts);
        hosts.uses += 1;
        let uses = hosts.uses;
        if let Some((host, last_use)) = hosts.by_origin.get_mut(origin) {
            *last_use = uses;
            return Ok(host.clone());
        }
        let host = Arc::new(Host::new(origin, proxies).ok_or(Cause::InvalidRequest)?);
        hosts.by_origin.insert(origin.into(), (host.clone(), uses));
        Ok(host)
    }

    /// Evicts the least recently used hosts until one more connection is within the limits. Returns
    /// a guard that counts the new connection as open.
    pub(super) fn make_room(self: &Arc<Self>) -> Arc<()> {
        let (mut hosts, mut excess) = (
            lock(&self.hosts),
            Arc::strong_count(&self.sockets).saturating_sub(most_connections()),
        );
        while excess > 0 || hosts.by_origin.len() > MOST_HOSTS {
            let unused =
                hosts.by_origin.iter().filter(|(_, (host, _))| Arc::strong_count(host) == 1);
            let Some(oldest) =
                unused.min_by_key(|(_, (_, last_use))| *last_use).map(|it| it.0.clone())
            else {
                break;
            };
            let closed =
                hosts.by_origin.remove(&oldest).map_or(0, |(host, _)| lock(&host.kept).len());
            excess = excess.saturating_sub(closed);
        }
        if hosts.sweeper.as_ref().is_none_or(AbortHandle::is_finished) {
            hosts.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(self))).abort_handle());
        }
        self.sockets.clone()
    }
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut hosts = lock(&pool.hosts);
        hosts.by_origin.retain(|_, (host, _)| host.sweep() || Arc::strong_count(host) > 1);
        if hosts.by_origin.is_empty() {
            hosts.sweeper = None;
            return;
        }
    }
}

impl Host {
    fn new(origin: &str, proxies: &Proxies) -> Option<Self> {
        let uri: Uri = origin.parse().ok()?;
        let name = uri.authority()?.as_str().parse().ok()?;
        Some(Self { proxy: proxies.of(&uri), uri, name, kept: Mutex::default() })
    }

    pub(super) fn is_secure(&self) -> bool {
        self.uri.scheme() == Some(&Scheme::HTTPS)
    }

    /// A pooled connection that is not known to be closed. An HTTP/2 one also stays in the pool.
    pub(super) fn take(&self, needs_http1: bool) -> Option<Connection> {
        let (runtime, mut kept) = (Handle::current().id(), lock(&self.kept));
        let fits = |it: &Kept| {
            it.runtime == runtime && !(needs_http1 && matches!(it.connection, Connection::Http2(_)))
        };
        loop {
            let at = kept.iter().rposition(fits)?;
            match &kept[at].connection {
                Connection::Http1(_) => return Some(kept.remove(at).connection),
                Connection::Http2(sender) if sender.is_closed() => drop(kept.remove(at)),
                Connection::Http2(sender) => {
                    let sender = sender.clone();
                    kept[at].idle_sweeps = 0;
                    return Some(Connection::Http2(sender));
                }
            }
        }
    }

    pub(super) fn keep(&self, connection: Box<Http1>) {
        self.add(Connection::Http1(connection));
    }

    /// Adds a new HTTP/2 connection to the pool. If the pool has gained a connection meanwhile,
    /// that one is returned instead.
    pub(super) fn share(&self, new: Connection) -> Connection {
        let Connection::Http2(sender) = &new else { return new };
        self.take(false).unwrap_or_else(|| {
            self.add(Connection::Http2(sender.clone()));
            Connection::Http2(sender.clone())
        })
    }

    fn add(&self, connection: Connection) {
        if let Ok(runtime) = Handle::try_current() {
            lock(&self.kept).push(Kept { connection, runtime: runtime.id(), idle_sweeps: 0 });
        }
    }

    /// Returns whether any connection is left.
    fn sweep(&self) -> bool {
        let mut kept = lock(&self.kept);
        kept.retain_mut(|it| {
            it.idle_sweeps += 1;
            let is_open = match &mut it.connection {
                Connection::Http1(connection) => connection.is_usable(),
                Connection::Http2(sender) => !sender.is_closed(),
            };
            is_open && SWEEP_EVERY * it.idle_sweeps < IDLE_LIFE
        });
        !kept.is_empty()
    }
}

/// Half of the files that the process may have open. The rest are the program's.
fn most_connections() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        return usize::try_from(files / 2).unwrap_or(usize::MAX);
    }
    usize::MAX
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
