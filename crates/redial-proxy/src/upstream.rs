//! The connections to an upstream. They use hyper directly, since reqwest would tidy the path.

use http::header::PROXY_AUTHORIZATION;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Request, Uri};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use redial::{InvalidInput, Policy, Url};

use crate::body::Kept;
use crate::connector::Connector;

#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) url: Url,
    scheme: Scheme,
    authority: Authority,
    /// Its path, with no slash at the end.
    prefix: String,
    /// For a forward proxy that is sent the requests themselves, and no `CONNECT`.
    proxy_authorization: Option<HeaderValue>,
    connections: Client<Connector, Kept>,
}

impl Upstream {
    pub(crate) fn new(policy: &Policy, url: Url) -> Result<Self, InvalidInput> {
        let plain = url.query().is_none() && url.username().is_empty() && url.password().is_none();
        let uri = url.as_str().parse::<Uri>().ok().filter(|_| plain);
        let proxy = uri
            .as_ref()
            .filter(|_| policy.proxying().uses_system_proxy)
            .and_then(|uri| Matcher::from_system().intercept(uri));
        let Some((scheme, authority)) =
            uri.map(Uri::into_parts).and_then(|uri| uri.scheme.zip(uri.authority))
        else {
            return Err(InvalidInput::new(
                "the upstream's URL may have no query and no credentials: clients send their own",
            ));
        };

        let proxy_authorization = proxy
            .as_ref()
            .filter(|_| scheme == Scheme::HTTP)
            .and_then(|it| it.basic_auth().cloned());
        let connections = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(redial_serve::BUFFER)
            .build(Connector::new(policy.timeouts().connect, scheme == Scheme::HTTPS, proxy)?);
        let prefix = url.path().trim_end_matches('/').to_owned();
        Ok(Self { url, scheme, authority, prefix, proxy_authorization, connections })
    }

    /// The upstream's URI for a request's `target`, of which `rest` is the part below this API.
    pub(crate) fn uri_for(&self, target: &PathAndQuery, rest: &str) -> Option<Uri> {
        let target: PathAndQuery = match self.prefix.as_str() {
            "" if rest.len() == target.as_str().len() => target.clone(),
            "" if !rest.starts_with('/') => format!("/{rest}").try_into().ok()?,
            prefix => format!("{prefix}{rest}").try_into().ok()?,
        };
        Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone())
            .path_and_query(target)
            .build()
            .ok()
    }

    pub(crate) fn send(&self, mut request: Request<Kept>) -> ResponseFuture {
        if let Some(credentials) = &self.proxy_authorization {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        self.connections.request(request)
    }
}
