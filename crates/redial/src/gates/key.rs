use http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use crate::Policy;

/// How the names of such headers end.
const CREDENTIAL_HEADERS: [&str; 7] = [
    "authorization",
    "api-key",
    "apikey",
    "subscription-key",
    "auth-token",
    "access-token",
    "private-token",
];
const CREDENTIAL_PARAMETERS: [&str; 4] = ["apikey", "api_key", "api-key", "access_token"];

/// Names a gate: a hash of an origin and of the credential that is sent there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(pub(crate) u128);

impl Key {
    pub(crate) fn new(
        policy: &Policy,
        origin: &str,
        query: Option<&str>,
        headers: &HeaderMap,
    ) -> Self {
        let mut hash = Sha256::new_with_prefix(origin);
        let mut add = |credential: &[u8]| {
            hash.update([0]);
            hash.update(credential);
        };
        let parameters = || {
            form_urlencoded::parse(query.unwrap_or_default().as_bytes()).filter(|(name, _)| {
                CREDENTIAL_PARAMETERS.iter().any(|it| it.eq_ignore_ascii_case(name))
            })
        };
        let are_relayed = policy.relays_headers() && parameters().next().is_some();
        for (name, value) in headers.iter().filter(|_| !are_relayed) {
            if CREDENTIAL_HEADERS.iter().any(|end| name.as_str().ends_with(end))
                && !is_signature(name, value.as_bytes())
            {
                add(value.as_bytes());
            }
        }
        parameters().for_each(|(_, value)| add(value.as_bytes()));
        Self(hash.finalize().iter().take(16).fold(0, |key, byte| key << 8 | u128::from(*byte)))
    }
}

/// A signature differs for each request, and would give each a gate of its own.
fn is_signature(name: &header::HeaderName, value: &[u8]) -> bool {
    let schemes = [&b"AWS4-"[..], b"OAuth ", b"Digest ", b"Signature "];
    name == header::AUTHORIZATION && schemes.iter().any(|scheme| value.starts_with(scheme))
}
