//! Connects to an upstream, directly or through the system's proxy.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, TryFutureExt};
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::builderstates::WantsSchemes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use redial::InvalidInput;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::{Service, ServiceExt};

use crate::answer::BoxError;

/// Probes keep a NAT from dropping a connection that waits long for its answer, and find one that
/// has died. The figures are reqwest's, which the client has.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

/// Counts the TLS handshake as connecting, since a call that times out there has sent nothing.
#[derive(Clone, Debug)]
pub(crate) struct Connector {
    https: HttpsConnector<Route>,
    limit: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    tcp: HttpConnector,
    proxy: Option<Intercept>,
}

#[derive(Debug)]
pub(crate) struct Wire {
    stream: TokioIo<TcpStream>,
    /// It leads to a proxy, which is sent whole URLs.
    is_to_proxy: bool,
}

impl Connector {
    pub(crate) fn new(
        limit: Duration,
        needs_tls: bool,
        proxy: Option<Intercept>,
    ) -> Result<Self, InvalidInput> {
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(InvalidInput::new(
                "system-proxy takes only a proxy whose URL starts with http://",
            ));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(limit));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        let tls = set_up_tls(needs_tls)
            .map_err(|error| InvalidInput::new(format!("cannot set up TLS: {error}")))?;
        Ok(Self {
            https: tls.https_or_http().enable_all_versions().wrap_connector(Route { tcp, proxy }),
            limit,
        })
    }
}

/// The system's root certificates are read only where they are needed, since there may be none.
fn set_up_tls(is_needed: bool) -> Result<HttpsConnectorBuilder<WantsSchemes>, BoxError> {
    let (builder, provider) = (HttpsConnectorBuilder::new(), aws_lc_rs::default_provider());
    if is_needed {
        return Ok(builder.with_provider_and_platform_verifier(provider)?);
    }
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(RootCertStore::empty());
    Ok(builder.with_tls_config(config.with_no_client_auth()))
}

impl Service<Uri> for Connector {
    type Response = <HttpsConnector<Route> as Service<Uri>>::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.https.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = timeout(self.limit, self.https.call(uri));
        Box::pin(async { connecting.await? })
    }
}

impl Service<Uri> for Route {
    type Response = Wire;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Wire, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let (tcp, wire) =
            (self.tcp.clone(), |is_to_proxy| move |stream| Wire { stream, is_to_proxy });
        match &self.proxy {
            None => Box::pin(tcp.oneshot(uri).map_ok(wire(false)).err_into()),
            Some(proxy) if uri.scheme_str() == Some("https") => {
                let tunnel = proxy
                    .basic_auth()
                    .cloned()
                    .into_iter()
                    .fold(Tunnel::new(proxy.uri().clone(), tcp), Tunnel::with_auth);
                Box::pin(tunnel.oneshot(uri).map_ok(wire(false)).err_into())
            }
            Some(proxy) => Box::pin(tcp.oneshot(proxy.uri().clone()).map_ok(wire(true)).err_into()),
        }
    }
}

impl Connection for Wire {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_to_proxy)
    }
}

impl Read for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
