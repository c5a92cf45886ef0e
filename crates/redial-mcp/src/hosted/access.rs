//! Who may talk to the hosted server, and with which key.

use std::net::IpAddr;

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::uri::Authority;

use crate::Guard;

/// The names and browser origins that are allowed beyond loopback. `*` allows all.
#[derive(Clone, Debug, Default)]
pub(super) struct Access {
    pub(super) hosts: Vec<String>,
    pub(super) origins: Vec<String>,
}

impl Access {
    /// Checks `Host` against DNS rebinding, which cannot use an IP address, and `Origin` against
    /// cross-site scripts.
    pub(super) fn check(&self, request: &Parts) -> Result<(), Guard> {
        let listed = |list: &[String], value: &str| {
            list.iter().any(|it| it == "*" || it.trim_end_matches('/').eq_ignore_ascii_case(value))
        };
        let host = text(&request.headers, header::HOST).and_then(|it| it.parse::<Authority>().ok());
        let host = host.filter(|host| {
            let (name, is_address) =
                (host.host(), host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok());
            is_address
                || name.eq_ignore_ascii_case("localhost")
                || listed(&self.hosts, name)
                || listed(&self.hosts, host.as_str())
        });
        let host = host.ok_or(Guard::Host)?;

        let Some(origin) = request.headers.get(header::ORIGIN) else { return Ok(()) };
        let origin = origin.to_str().unwrap_or_default();
        let is_own = origin.split_once("://").is_some_and(|(_, authority)| host == authority);
        (is_own || listed(&self.origins, origin)).then_some(()).ok_or(Guard::Origin)
    }
}

/// Lets an origin that has passed the check read the response.
pub(super) fn allow_origin(request: &HeaderMap, response: &mut HeaderMap) {
    let Some(origin) = request.get(header::ORIGIN) else { return };
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    response.insert(header::VARY, HeaderValue::from_static("origin"));
    response.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("mcp-session-id, retry-after"),
    );
    if let Some(headers) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, headers.clone());
    }
}

pub(super) fn key(request: &Parts) -> Option<String> {
    let bearer = text(&request.headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
    let bearer = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim().to_owned());
    bearer.or_else(|| {
        let mut query = url::form_urlencoded::parse(request.uri.query()?.as_bytes());
        query.find(|(name, _)| name == "apikey").map(|(_, key)| key.trim().to_owned())
    })
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
