//! The connections to the upstream. They use hyper directly, since reqwest would tidy the path.

use std::error::Error;
use std::io::Read;

use flate2::read::GzDecoder;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use redial::{InvalidInput, Policy};
use redial_zenrows::{ApiError, Params};

use crate::body::Kept;

/// The most of a body that is read to tell ZenRows' refusal from its target's.
const ERROR_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Upstream {
    scheme: Scheme,
    authority: Authority,
    /// Its path, with no slash at the end.
    prefix: String,
    connections: Client<HttpsConnector<HttpConnector>, Kept>,
    /// Set if it is ZenRows, whose statuses may be the target's.
    pub(crate) zenrows: Option<Policy>,
}

impl Upstream {
    pub(crate) fn new(url: &str, policy: &Policy) -> Result<Self, InvalidInput> {
        let url = redial::parse_url(url)?;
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
        let connections =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        let prefix = url.path().trim_end_matches('/').to_owned();
        Ok(Self { scheme, authority, prefix, connections, zenrows: None })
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

    pub(crate) async fn send(
        &self,
        request: Request<Kept>,
    ) -> Result<Response<Kept>, Box<dyn Error + Send + Sync>> {
        let Some(policy) = &self.zenrows else {
            return Ok(self.connections.request(request).await?.map(Kept::unread));
        };
        let query =
            url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let params = query.fold(Params::new(), |params, (name, value)| params.set(&name, value));
        let (mut head, body) = self.connections.request(request).await?.into_parts();
        let (verdict, body) = match params.verdict(policy, head.status, &head.headers) {
            Some(verdict) => (verdict, Kept::unread(body)),
            None => {
                let body = Kept::read(body, ERROR_BYTES).await;
                // The client may have asked for gzip. What is not gzip gives nothing here.
                let mut unzipped = Vec::new();
                let _ = GzDecoder::new(&body.start[..])
                    .take(ERROR_BYTES as u64)
                    .read_to_end(&mut unzipped);
                let start = if unzipped.is_empty() { &body.start[..] } else { &unzipped };
                (ApiError::new(head.status, start).verdict(), body)
            }
        };
        head.extensions.insert(verdict);
        Ok(Response::from_parts(head, body))
    }
}
