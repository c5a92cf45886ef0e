//! Sends a request once, as it is given, over hyper. It follows no redirect and resends nothing that
//! may have left, since that would be an attempt which nobody counted.

mod connect;
mod http1;
mod outgoing;
mod pool;
mod proxies;
mod tls;
mod wakeups;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, Response, Uri};
use http_body::Body;
use hyper::client::conn::TrySendError;
use tokio::time::timeout;

use self::connect::Connector;
pub use self::http1::Download;
pub(crate) use self::outgoing::Outgoing;
use self::pool::{Connection, Host, Pool};
pub(crate) use self::proxies::Proxies;
pub(crate) use self::tls::Roots;
use crate::Cause;
use crate::failure::{BoxError, Failure};

/// The connections under a [`Client`](crate::Client). A reverse proxy has its own, as the service
/// beneath the retry layer.
pub struct Transport {
    connector: Connector,
    pool: Arc<Pool>,
}

/// What a transport does with every connection.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) proxies: Proxies,
    pub(crate) roots: Roots,
    pub(crate) is_public_only: bool,
    /// For a reverse proxy: a connection's largest buffer. It also turns on header case
    /// preservation.
    relay_buffer: Option<usize>,
}

/// A request that got no response. The retry layer knows its fate.
#[derive(Debug)]
pub struct TransportError(pub(crate) Failure);

impl Transport {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { connector: Connector::new(settings), pool: Arc::default() }
    }

    /// A transport for a reverse proxy. It keeps the letter case of header names as hyper's server
    /// does, and buffers up to `bytes`, at least 8 KiB, in each direction of a connection.
    pub fn for_relaying(uses_system_proxy: bool, bytes: usize) -> Self {
        let proxies = if uses_system_proxy { Proxies::System } else { Proxies::None };
        Self::new(Settings {
            proxies,
            relay_buffer: Some(bytes.max(8 << 10)),
            ..Settings::default()
        })
    }

    /// Sends `request` to `origin`, which is a scheme and a host as in `https://example.com`. Only the
    /// path and the query of its URI count.
    ///
    /// # Errors
    ///
    /// If there is no response.
    pub async fn relay<B>(
        &self,
        origin: &str,
        request: Request<B>,
        connect_timeout: Duration,
    ) -> Result<Response<Download>, TransportError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        self.send(origin, request.map(Outgoing::stream), connect_timeout)
            .await
            .map_err(TransportError)
    }

    pub(crate) fn is_public_only(&self) -> bool {
        self.connector.settings.is_public_only
    }

    pub(crate) async fn send(
        &self,
        origin: &str,
        mut request: Request<Outgoing>,
        connect_timeout: Duration,
    ) -> Result<Response<Download>, Failure> {
        // A custom `Host` needs HTTP/1: over HTTP/2, hyper names only the host that it connects to.
        let needs_http1 = request.headers().contains_key(HOST);
        let host = self.pool.host(origin, &self.connector.settings.proxies)?;
        loop {
            let kept = host.take(needs_http1);
            let is_new = kept.is_none();
            let connection = match kept {
                Some(connection) => connection,
                None => Box::pin(self.connect(&host, needs_http1, connect_timeout)).await?,
            };
            address(&mut request, &host, &connection, needs_http1)?;
            let sent = match connection {
                Connection::Http1(connection) => connection.send(request, &host).await,
                Connection::Http2(mut sender) => {
                    let sent = Box::pin(sender.try_send_request(request)).await;
                    sent.map(|response| response.map(Download::of_stream)).map_err(Unanswered::from)
                }
            };
            match sent {
                Ok(response) => return Ok(response),
                // The server had closed a kept connection, and nothing was written to it.
                Err(Unanswered { unsent: Some(unsent), .. }) if !is_new => request = *unsent,
                Err(Unanswered { error, unsent: Some(_) }) => {
                    return Err(Failure::of_connecting(error));
                }
                Err(Unanswered { error, unsent: None }) => return Err(Failure::of_request(error)),
            }
        }
    }

    async fn connect(
        &self,
        host: &Arc<Host>,
        needs_http1: bool,
        limit: Duration,
    ) -> Result<Connection, Failure> {
        let counted = self.pool.make_room();
        let connecting = timeout(limit, self.connector.connect(host, needs_http1, counted));
        let connection = connecting.await.map_err(|_| Cause::ConnectTimeout)??;
        Ok(host.share(connection))
    }
}

/// Sets the request's URI and `Host` header in the form that this kind of connection needs.
fn address(
    request: &mut Request<Outgoing>,
    host: &Host,
    connection: &Connection,
    has_own_host: bool,
) -> Result<(), Failure> {
    let is_http2 = matches!(connection, Connection::Http2(_));
    let forward_proxy = host.proxy.as_ref().filter(|_| !host.is_secure());
    let wants_whole_uri = is_http2 || forward_proxy.is_some();
    if wants_whole_uri || request.uri().authority().is_some() {
        let mut parts =
            if wants_whole_uri { host.uri.clone().into_parts() } else { Default::default() };
        parts.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() =
            Uri::from_parts(parts).map_err(|it| Failure::new(Cause::InvalidRequest, it))?;
    }
    if let Some(credentials) = forward_proxy.and_then(|proxy| proxy.basic_auth()) {
        request.headers_mut().entry(PROXY_AUTHORIZATION).or_insert(credentials.clone());
    }
    if is_http2 {
        request.headers_mut().remove(HOST);
    } else if !has_own_host {
        request.headers_mut().insert(HOST, host.name.clone());
    }
    Ok(())
}

struct Unanswered {
    error: hyper::Error,
    /// The request, if none of it was written.
    unsent: Option<Box<Request<Outgoing>>>,
}

impl From<TrySendError<Request<Outgoing>>> for Unanswered {
    fn from(mut error: TrySendError<Request<Outgoing>>) -> Self {
        Self { unsent: error.take_message().map(Box::new), error: error.into_error() }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for TransportError {}
