//! Whose request it is, and what it asks for.

use http::header::{CONTENT_TYPE, COOKIE};
use http::{HeaderName, Request};
use redial::credentials::Field;
use redial_replay::hashing::{Hash, hash, hash_body, hash_sorted};
use redial_replay::incidental;

use crate::Api;
use crate::body::Kept;

pub(super) const KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Hashes derived from a request: its entry's name, encryption secret and fingerprint. The entry
/// cannot be read without the caller's credentials and idempotency key.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    /// Stays the same when the request is signed again, unlike `secret`.
    pub(super) name: Hash,
    pub(super) secret: Hash,
    /// A hash of the method, the target, the body, and the headers that do not vary between
    /// retries.
    pub(super) fingerprint: Hash,
    /// The hashes that the store's first release computed for the same request.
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

        let method = request.method().as_str().as_bytes();
        let kind = request.headers().get(CONTENT_TYPE).map(|it| it.as_bytes());
        let body = hash_body(&request.body().start, kind);
        let target = request.uri().path_and_query().map_or("", |it| it.as_str()).as_bytes();
        let fingerprint = |may_differ: fn(&str) -> bool| {
            let headers = request.headers().iter().map(|(name, it)| (name.as_str(), it.as_bytes()));
            hash([method, target, &hash_sorted(headers.filter(|it| !may_differ(it.0))), &body])
        };
        Self {
            name: derive("name", &unsigned),
            secret: derive("secret", &whole),
            // Hashed once more, so that it can never equal any request's old fingerprint.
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
