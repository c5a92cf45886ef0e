//! Whose request it is, and what it asks for.

use http::header::{CONTENT_TYPE, COOKIE};
use http::{HeaderName, Request};
use memchr::memmem;
use redial::credentials::Field;
use sha2::{Digest, Sha256};

use super::incidental;
use crate::Api;
use crate::body::Kept;

pub(super) const KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub(super) type Hash = [u8; 32];

/// Hashes derived from a request: its entry's name, encryption secret and fingerprint. The entry
/// cannot be read without the caller's credentials and idempotency key.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    /// It is the same when the request is signed anew, and the secret is not.
    pub(super) name: Hash,
    pub(super) secret: Hash,
    /// Of its method, target, lasting headers and body.
    pub(super) fingerprint: Hash,
    /// What the first release of the store made of the same request.
    pub(super) old_name: Hash,
    old_fingerprint: Hash,
}

impl Claim {
    /// Stored entries depend on these hashes, so they must not change between releases.
    pub(super) fn of(api: &Api, request: &Request<Kept>, salt: &[u8]) -> Self {
        let is_named =
            |field: Field| api.policy.account_by().iter().any(|it| it.is_named(field.name()));
        let caller: Vec<_> =
            fields(request).filter(|it| it.names_caller() || is_named(*it)).collect();
        let whole = hash_sorted(caller.iter().map(|it| (it.name(), it.value())));
        let unsigned =
            hash_sorted(caller.iter().filter_map(|it| Some((it.name(), it.unsigned()?))));
        let upstream = api.upstream.url.as_str().trim_end_matches('/').as_bytes();
        let derive =
            |purpose: &str, caller: &Hash| hash([purpose.as_bytes(), salt, upstream, caller]);

        let (method, body) = (request.method().as_str().as_bytes(), body_hash(request));
        let target = request.uri().path_and_query().map_or("", |it| it.as_str()).as_bytes();
        let fingerprint = |may_differ: fn(&str) -> bool| {
            let headers = request.headers().iter().map(|(name, it)| (name.as_str(), it.as_bytes()));
            hash([method, target, &hash_sorted(headers.filter(|it| !may_differ(it.0))), &body])
        };
        Self {
            name: derive("name", &unsigned),
            secret: derive("secret", &whole),
            // Hashed once more, so that no request has it for its old fingerprint.
            fingerprint: hash([&fingerprint(incidental::is_header)[..]]),
            old_name: derive("name", &whole),
            old_fingerprint: fingerprint(incidental::was_header),
        }
    }

    pub(super) fn is_signed(&self) -> bool {
        self.name != self.old_name
    }

    /// Whether it is the request that an entry with this `fingerprint` was made for.
    pub(super) fn asks_for(&self, fingerprint: &[u8]) -> bool {
        fingerprint == self.fingerprint || fingerprint == self.old_fingerprint
    }
}

/// The request's headers, each of its cookies, and its parameters.
fn fields(request: &Request<Kept>) -> impl Iterator<Item = Field<'_>> {
    let headers = request.headers().iter().filter(|(name, _)| *name != COOKIE);
    let cookies = (request.headers().get_all(COOKIE).iter())
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii))
        .filter(|cookie| !incidental::is_cookie(cookie));
    let pairs = request.uri().query().unwrap_or_default().split('&');
    headers
        .map(|(name, value)| Field::header(name.as_str(), value.as_bytes()))
        .chain(cookies.map(|cookie| Field::header("cookie", cookie)))
        .chain(
            pairs.filter_map(|it| it.split_once('=')).map(|(name, it)| Field::parameter(name, it)),
        )
}

fn hash_sorted<'a>(fields: impl Iterator<Item = (&'a str, &'a [u8])>) -> Hash {
    let mut fields: Vec<_> = fields.collect();
    fields.sort_unstable();
    hash(fields.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]))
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

pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}
