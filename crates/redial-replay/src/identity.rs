//! Fingerprints a script's request, ignoring renewable credentials and the layout of its JSON.

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, Method};
use redial::Url;
use redial::credentials::Field;
use serde_json::Value;

use crate::hashing::{Hash, hash, hash_body, hash_sorted};
use crate::incidental;

/// The headers that name a call.
const KEYS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];

/// A body with one of these fields is a login. Its answer is a credential, and stale by the next run.
const LOGIN_FIELDS: [&str; 5] =
    ["grant_type", "grantType", "client_secret", "refresh_token", "password"];

/// A longer body is no login.
const LARGEST_LOGIN: usize = 16 << 10;

/// A whole number of more digits may not fit 64 bits, and parsing would round it.
const MOST_DIGITS: usize = 18;

/// This header estimates a request's cost, and is not part of its identity.
const COST: &str = "redial-cost";

/// A request of a script. Stored entries depend on its hashes, so they must not change between releases.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub(crate) fingerprint: Hash,
    /// A hash of the origin and the user's own `Idempotency-Key`.
    pub(crate) key: Option<Hash>,
}

impl Asked {
    /// Credentials are left out, so that they can be renewed between two runs.
    pub fn of(method: &Method, url: &Url, headers: &HeaderMap, body: &[u8]) -> Self {
        let origin = url.origin().ascii_serialization();
        let key = KEYS.iter().find_map(|name| headers.get(*name)).map(|it| it.as_bytes());
        let key = key.filter(|key| !key.is_empty() && !is_made_up(key));

        let lines = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let lines = lines.filter(|(name, value)| {
            let is_ours = KEYS.contains(name) || *name == COST;
            let is_choice =
                ["accept", "accept-language"].contains(name) && !value.starts_with(b"*");
            let is_incidental = incidental::is_header(name) && !is_choice;
            !(is_ours || is_incidental || Field::header(name, value).is_renewable())
        });
        let pairs = url.query().unwrap_or_default().split('&').filter(|pair| {
            pair.split_once('=').is_none_or(|(name, it)| !Field::parameter(name, it).is_renewable())
        });
        let is_exact = body.split(|byte| !byte.is_ascii_digit()).all(|it| it.len() <= MOST_DIGITS);
        let sorted = is_exact.then(|| serde_json::from_slice(body).ok()).flatten().and_then(
            |mut json: Value| {
                json.sort_all_objects();
                serde_json::to_vec(&json).ok()
            },
        );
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
    pub fn is_kept(method: &Method, headers: &HeaderMap, body: &[u8]) -> bool {
        let lines = headers.get_all(CACHE_CONTROL).into_iter().filter_map(|it| it.to_str().ok());
        let is_unwanted =
            lines.flat_map(|it| it.split(',')).any(|it| it.trim().eq_ignore_ascii_case("no-store"));
        let may_cost = !method.is_safe() || KEYS.iter().any(|name| headers.contains_key(*name));
        may_cost && !is_unwanted && !is_login(body)
    }

    /// Whether the user has given it a key.
    pub fn is_named(&self) -> bool {
        self.key.is_some()
    }
}

fn is_login(body: &[u8]) -> bool {
    let text = str::from_utf8(body).ok().filter(|it| it.len() <= LARGEST_LOGIN).unwrap_or_default();
    let mut names = text.split('&').filter_map(|pair| Some(pair.split_once('=')?.0));
    match serde_json::from_str::<serde_json::Map<_, _>>(text) {
        Ok(fields) => LOGIN_FIELDS.iter().any(|name| fields.contains_key(*name)),
        Err(_) => names.any(|name| LOGIN_FIELDS.contains(&name)),
    }
}

/// SDKs make up a random UUID for each call, bare or after a word such as `stripe-node-retry-`.
fn is_made_up(key: &[u8]) -> bool {
    let Some((start, uuid)) = key.split_last_chunk::<36>() else { return false };
    (start.is_empty() || start.ends_with(b"-retry-"))
        && uuid.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            14 => b"47".contains(byte),
            _ => byte.is_ascii_hexdigit(),
        })
}
