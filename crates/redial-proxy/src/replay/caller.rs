//! Whose request it is, and what it asks for.

use http::{HeaderName, Request};
use sha2::{Digest, Sha256};

use crate::Api;
use crate::body::Kept;

pub(super) const KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A header or parameter with one of these in its name may tell one caller from another. Taking too
/// many for that is harmless, as long as they stay the same when a request is repeated.
const CREDENTIAL_WORDS: [&str; 13] = [
    "account",
    "auth",
    "cookie",
    "credential",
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

pub(super) type Hash = [u8; 32];

/// What follows from a request. Without its credential and key, its entry cannot be found or read.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) name: Hash,
    pub(super) secret: Hash,
    /// Of its method, target and body.
    pub(super) fingerprint: Hash,
}

impl Claim {
    /// Stores hold these hashes, so the same request must always give the same.
    pub(super) fn of(api: &Api, request: &Request<Kept>, salt: &[u8]) -> Self {
        let named = |name: &str| api.policy.account_by().iter().any(|part| part.is_named(name));
        let is_credential = |name: &str| {
            named(name)
                || CREDENTIAL_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
        };
        let headers =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let pairs = request
            .uri()
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        let mut caller: Vec<_> = headers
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
        let target = request.uri().path_and_query().map_or("", |it| it.as_str());
        let fingerprint =
            hash([request.method().as_str().as_bytes(), target.as_bytes(), &request.body().start]);
        Self { name: derive("name"), secret: derive("secret"), fingerprint }
    }
}

pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}
