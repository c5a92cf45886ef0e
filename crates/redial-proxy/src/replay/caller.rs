//! Whose request it is, and what it asks for.

use http::header::{CONTENT_TYPE, COOKIE};
use http::{HeaderName, Request};
use memchr::memmem;
use sha2::{Digest, Sha256};

use crate::Api;
use crate::body::Kept;

pub(super) const KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A header or parameter with one of these in its name may tell one caller from another. Taking too
/// many for that is harmless, as long as they stay the same when a request is repeated.
const CREDENTIAL_WORDS: [&str; 14] = [
    "account",
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "organization",
    "passw",
    "project",
    "secret",
    "session",
    "sig",
    "tenant",
    "token",
];

/// How the cookies of CDNs and load balancers start. A client that restarts has lost them.
const ROUTING_COOKIES: [&str; 6] =
    ["__cf", "_cfuvid", "ARRAffinity", "AWSALB", "BIGipServer", "GCLB"];

/// A header with one of these in its name may differ between two tries of one request. Any other
/// must stay the same, since it may be a credential under a name that we do not know.
const INCIDENTAL_WORDS: [&str; 26] = [
    "accept",
    "attempt",
    "b3",
    "baggage",
    "cache",
    "connection",
    "content-",
    "cookie",
    "correlation",
    "datadog",
    "date",
    "expect",
    "forwarded",
    "host",
    "invocation",
    "keep-alive",
    "real-ip",
    "request",
    "retry",
    "sec-",
    "stainless",
    "telemetry",
    "time",
    "trace",
    "transfer",
    "user-agent",
];

pub(super) type Hash = [u8; 32];

/// Hashes derived from a request: its entry's name, encryption secret and fingerprint. The entry
/// cannot be found or read without the caller's credentials and idempotency key.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) name: Hash,
    pub(super) secret: Hash,
    /// Of its method, target, lasting headers and body.
    pub(super) fingerprint: Hash,
}

impl Claim {
    /// Stored entries depend on these hashes, so they must not change between releases.
    pub(super) fn of(api: &Api, request: &Request<Kept>, salt: &[u8]) -> Self {
        let named = |name: &str| api.policy.account_by().iter().any(|part| part.is_named(name));
        let is_credential = |name: &str| named(name) || has_any(name, &CREDENTIAL_WORDS);
        let headers =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let pairs = request
            .uri()
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let cookies = request.headers().get_all(COOKIE).iter();
        let cookies = cookies
            .flat_map(|line| line.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii))
            .filter(|it| !ROUTING_COOKIES.iter().any(|start| it.starts_with(start.as_bytes())));
        let mut caller: Vec<_> = headers
            .filter(|(name, _)| *name != COOKIE)
            .chain(cookies.map(|cookie| ("cookie", cookie)))
            .chain(pairs.map(|(name, value)| (name, value.as_bytes())))
            .filter(|(name, _)| is_credential(name))
            .collect();
        caller.sort_unstable();

        let caller = hash(caller.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        let derive = |purpose: &str| {
            hash([
                purpose.as_bytes(),
                salt,
                api.upstream.url.as_str().trim_end_matches('/').as_bytes(),
                &caller,
            ])
        };
        Self { name: derive("name"), secret: derive("secret"), fingerprint: fingerprint(request) }
    }
}

fn fingerprint(request: &Request<Kept>) -> Hash {
    let headers = request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    let mut lasting: Vec<_> =
        headers.filter(|(name, _)| !has_any(name, &INCIDENTAL_WORDS)).collect();
    lasting.sort_unstable();
    let headers = hash(lasting.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]));
    let target = request.uri().path_and_query().map_or("", |it| it.as_str());
    hash([request.method().as_str().as_bytes(), target.as_bytes(), &headers, &body_hash(request)])
}

/// A form gets a new boundary for each try, so only what stands between its boundaries counts.
fn body_hash(request: &Request<Kept>) -> Hash {
    let body = &request.body().start[..];
    let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let boundary = kind.and_then(|kind| kind.split_once("boundary=")?.1.split(';').next());
    let Some(boundary) = boundary.map(|it| format!("--{}", it.trim_matches(['"', ' ']))) else {
        return hash([body]);
    };
    let mut from = 0;
    hash(
        memmem::find_iter(body, &boundary)
            .chain([body.len()])
            .map(|to| &body[std::mem::replace(&mut from, to + boundary.len())..to]),
    )
}

fn has_any(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}
