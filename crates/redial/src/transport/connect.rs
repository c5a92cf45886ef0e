//! Opens a connection, directly or through a forward proxy.

use std::future::{Ready, ready};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower_service::Service;

use super::Settings;
use super::http1::Http1;
use super::pool::{Connection, Host};
use super::tls::Tls;
use crate::Cause;
use crate::failure::{BoxError, Failure};
use crate::public::Resolver;

/// TCP keep-alive probes stop a NAT from dropping a connection that waits long for its response,
/// and detect a dead connection within a minute.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

/// Sites with many cookies exceed hyper's defaults of 100 headers, and of 16 KiB over HTTP/2.
const MOST_HEADERS: usize = 512;
const LARGEST_HTTP2_HEAD: u32 = 256 << 10;

pub(super) trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}

pub(super) type Io = TokioIo<Box<dyn Wire>>;

pub(super) struct Connector {
    pub(super) settings: Settings,
    tls: Tls,
}

impl Connector {
    pub(super) fn new(settings: Settings) -> Self {
        Self { tls: Tls::new(settings.roots.clone()), settings }
    }

    /// The socket holds `counted` until it closes.
    pub(super) async fn connect(
        &self,
        host: &Host,
        needs_http1: bool,
        counted: Arc<()>,
    ) -> Result<Connection, Failure> {
        if host
            .proxy
            .as_ref()
            .is_some_and(|it| !matches!(it.uri().scheme_str(), Some("http" | "https")))
        {
            return Err(Failure::new(Cause::Proxy, "its URL must start with http:// or https://"));
        }
        self.open(host, needs_http1, counted).await.map_err(Failure::of_connecting)
    }

    async fn open(
        &self,
        host: &Host,
        needs_http1: bool,
        counted: Arc<()>,
    ) -> Result<Connection, BoxError> {
        let first = host.proxy.as_ref().map_or(&host.uri, |proxy| proxy.uri());
        let mut wire: Box<dyn Wire> =
            Box::new(Socket { stream: self.tcp(first).await?, _counted: counted });
        if let Some(proxy) = &host.proxy {
            if proxy.uri().scheme_str() == Some("https") {
                (wire, _) = self.tls.over(wire, proxy.uri(), false).await?;
            }
            if host.is_secure() {
                let tunnel = Tunnel::new(proxy.uri().clone(), Opened(Some(wire)));
                let mut tunnel =
                    proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                wire = tunnel.call(host.uri.clone()).await?.into_inner();
            }
        }
        let mut is_http2 = false;
        if host.is_secure() {
            (wire, is_http2) = self.tls.over(wire, &host.uri, !needs_http1).await?;
        }
        if !is_http2 {
            return Ok(Connection::Http1(Http1::new(
                self.http1().handshake(TokioIo::new(wire)).await?,
            )));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let (sender, connection) =
            builder.max_header_list_size(LARGEST_HTTP2_HEAD).handshake(TokioIo::new(wire)).await?;
        tokio::spawn(connection);
        Ok(Connection::Http2(sender))
    }

    async fn tcp(&self, uri: &Uri) -> Result<TcpStream, BoxError> {
        let mut tcp = HttpConnector::new_with_resolver(Resolver {
            is_public_only: self.settings.is_public_only,
        });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        Ok(tcp.call(uri.clone()).await?.into_inner())
    }

    /// A parser as lenient as a browser's. Invalid header lines are skipped.
    fn http1(&self) -> http1::Builder {
        let mut builder = http1::Builder::new();
        builder
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MOST_HEADERS);
        if let Some(bytes) = self.settings.relay_buffer {
            builder.preserve_header_case(true).max_buf_size(bytes);
        }
        builder
    }
}

/// Gives a tunnel the connection to its proxy, which is open already.
struct Opened(Option<Box<dyn Wire>>);

impl Service<Uri> for Opened {
    type Response = Io;
    type Error = io::Error;
    type Future = Ready<io::Result<Io>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(ErrorKind::NotConnected.into()))
    }
}

struct Socket {
    stream: TcpStream,
    _counted: Arc<()>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// A server may refuse an upload and close at once. hyper would give up at the failed write, so
    /// that is left for the next read to report, after any answer.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.stream).poll_write_vectored(context, slices) {
            Poll::Ready(Err(error))
                if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
            {
                Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
            }
            written => written,
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
