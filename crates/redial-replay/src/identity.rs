//! What a script's request asks for, whoever signs it and however its JSON is laid out.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use redial::Url;
use redial::credentials::Field;
use serde_json::Value;

use crate::hashing::{Hash, hash, hash_body, hash_sorted};
use crate::incidental;

/// The headers that name a call.
const KEYS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];

/// It says what a request is thought to take, and not what it asks.
const COST: &str = "redial-cost";

/// A request of a script. Stored entries depend on its hashes, so they must not change between releases.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub(crate) fingerprint: Hash,
    /// Of the user's own `Idempotency-Key`, at its origin.
    pub(crate) key: Option<Hash>,
}

impl Asked {
    /// Credentials are left out, so that they can be renewed between two runs.
    pub fn of(method: &Method, url: &Url, headers: &HeaderMap, body: &[u8]) -> Self {
        let origin = url.origin().ascii_serialization();
        let key = KEYS.iter().find_map(|name| headers.get(*name)).map(|it| it.as_bytes());
        let key = key.filter(|key| !key.is_empty() && !ends_in_random_uuid(key));

        let lines = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let lines = lines.filter(|(name, value)| {
            let is_ours = KEYS.contains(name) || *name == COST;
            !(is_ours || incidental::is_header(name) || Field::header(name, value).is_renewable())
        });
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| {
            pair.split_once('=').is_none_or(|(name, it)| !Field::parameter(name, it).is_renewable())
        });
        let sorted = serde_json::from_slice(body).ok().and_then(|mut json: Value| {
            json.sort_all_objects();
            serde_json::to_vec(&json).ok()
        });
        let kind = headers.get(CONTENT_TYPE).map(|it| it.as_bytes());
        let fingerprint = hash([
            method.as_str().as_bytes(),
            origin.as_bytes(),
            url.path().as_bytes(),
            &hash(pairs.map(str::as_bytes)),
            &hash_sorted(lines),
            &hash_body(sorted.as_deref().unwrap_or(body), kind),
        ]);
        Self { fingerprint, key: key.map(|key| hash([origin.as_bytes(), key])) }
    }

    /// Whether its answer is to be kept. A plain `GET` may be a poll, which must see what has changed.
    pub fn is_kept(method: &Method, headers: &HeaderMap) -> bool {
        !method.is_safe() || KEYS.iter().any(|name| headers.contains_key(*name))
    }

    /// Whether the user has given it a key.
    pub fn is_named(&self) -> bool {
        self.key.is_some()
    }
}

/// SDKs make up such a key for each call, so the next run would not have it again.
fn ends_in_random_uuid(key: &[u8]) -> bool {
    let Some(uuid) = key.last_chunk::<36>() else { return false };
    uuid.iter().enumerate().all(|(at, byte)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        14 => b"47".contains(byte),
        _ => byte.is_ascii_hexdigit(),
    })
}
