//! The connections to the upstream. They use hyper directly, since reqwest would tidy the path.

use std::error::Error;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::{Authority, PathAndQuery, Scheme};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use redial::{InvalidInput, Policy, Url};
use tokio::time::timeout;
use tower::Service;

use crate::body::Kept;

#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) url: Url,
    scheme: Scheme,
    authority: Authority,
    /// Its path, with no slash at the end.
    prefix: String,
    pub(crate) connections: Client<Connector, Kept>,
}

impl Upstream {
    pub(crate) fn new(policy: &Policy, url: Url) -> Result<Self, InvalidInput> {
        let plain = url.query().is_none() && url.username().is_empty() && url.password().is_none();
        let uri = url.as_str().parse::<Uri>().ok().filter(|_| plain).map(Uri::into_parts);
        let Some((scheme, authority)) = uri.and_then(|uri| uri.scheme.zip(uri.authority)) else {
            return Err(InvalidInput::new(
                "the upstream's URL may have no query and no credentials: clients send their own",
            ));
        };

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(policy.timeouts().connect));
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_platform_verifier(rustls::crypto::aws_lc_rs::default_provider())
            .map_err(|error| InvalidInput::new(format!("cannot set up TLS: {error}")))?;
        let connector = tls.https_or_http().enable_all_versions().wrap_connector(tcp);
        let connector = Connector { https: connector, limit: policy.timeouts().connect };
        let connections = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(redial_serve::BUFFER)
            .build(connector);
        let prefix = url.path().trim_end_matches('/').to_owned();
        Ok(Self { url, scheme, authority, prefix, connections })
    }

    /// The upstream's URI for a request's. Whatever host that names is ignored.
    pub(crate) fn uri_for(&self, request: &Uri) -> Option<Uri> {
        let target = request.path_and_query().filter(|it| it.path().starts_with('/'))?;
        let target: PathAndQuery = match self.prefix.as_str() {
            "" => target.clone(),
            prefix => format!("{prefix}{target}").try_into().ok()?,
        };
        Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone())
            .path_and_query(target)
            .build()
            .ok()
    }
}

/// Counts the TLS handshake as connecting, since a call that times out there has sent nothing.
#[derive(Clone, Debug)]
pub(crate) struct Connector {
    https: HttpsConnector<HttpConnector>,
    limit: Duration,
}

impl Service<Uri> for Connector {
    type Response = <HttpsConnector<HttpConnector> as Service<Uri>>::Response;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.https.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = timeout(self.limit, self.https.call(uri));
        Box::pin(async { connecting.await? })
    }
}
