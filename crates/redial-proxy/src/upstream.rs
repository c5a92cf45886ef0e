//! Where an API is, and the connections to it.

use std::time::Duration;

use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Request, Response, Uri};
use redial::{Download, InvalidInput, Policy, Transport, TransportError, Url};

use crate::body::Kept;

#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) url: Url,
    origin: String,
    scheme: Scheme,
    authority: Authority,
    /// Its path, with no slash at the end.
    prefix: String,
    connect_timeout: Duration,
    transport: Transport,
}

impl Upstream {
    pub(crate) fn new(policy: &Policy, url: Url) -> Result<Self, InvalidInput> {
        let plain = url.query().is_none() && url.username().is_empty() && url.password().is_none();
        let uri = url.as_str().parse::<Uri>().ok().filter(|_| plain);
        let Some((scheme, authority)) =
            uri.map(Uri::into_parts).and_then(|uri| uri.scheme.zip(uri.authority))
        else {
            return Err(InvalidInput::new(
                "the upstream's URL may have no query and no credentials: clients send their own",
            ));
        };
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            scheme,
            authority,
            prefix: url.path().trim_end_matches('/').to_owned(),
            connect_timeout: policy.timeouts().connect,
            transport: Transport::for_relaying(
                policy.proxying().uses_system_proxy,
                redial_serve::BUFFER,
            ),
            url,
        })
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

    pub(crate) async fn send(
        &self,
        request: Request<Kept>,
    ) -> Result<Response<Download>, TransportError> {
        self.transport.relay(&self.origin, request, self.connect_timeout).await
    }
}
