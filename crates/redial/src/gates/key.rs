use http::{HeaderMap, header};
use sha2::{Digest, Sha256};
use url::Url;

use crate::Policy;
use crate::secrets::token_in_path;

/// How the names of such headers end.
const CREDENTIAL_HEADERS: [&str; 8] = [
    "authorization",
    "api-key",
    "apikey",
    "api-token",
    "subscription-key",
    "auth-token",
    "access-token",
    "private-token",
];
const CREDENTIAL_PARAMETERS: [&str; 4] = ["apikey", "api_key", "api-key", "access_token"];

/// A shorter `?key=` more likely names what is asked for, and would give each request its own gate.
const SHORTEST_KEY: usize = 16;

/// Names a gate: a hash of an origin, of the credential that is sent there, and of any scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(pub(crate) u128);

impl Key {
    /// The key of a whole account.
    pub(crate) fn new(policy: &Policy, origin: &str, url: &Url, headers: &HeaderMap) -> Self {
        let mut hash = Sha256::new_with_prefix(origin);
        let mut add = |credential: &[u8]| {
            hash.update([0]);
            hash.update(credential);
        };
        let parameters = || {
            url.query_pairs().filter(|(name, value)| {
                CREDENTIAL_PARAMETERS.iter().any(|it| it.eq_ignore_ascii_case(name))
                    || (name == "key" && value.len() >= SHORTEST_KEY)
            })
        };
        let are_relayed = policy.relays_headers() && parameters().next().is_some();
        for (name, value) in headers.iter().filter(|_| !are_relayed) {
            if name == header::AUTHORIZATION {
                value
                    .to_str()
                    .map_or(Some(value.as_bytes()), stable_part)
                    .into_iter()
                    .for_each(&mut add);
            } else if CREDENTIAL_HEADERS.iter().any(|end| name.as_str().ends_with(end)) {
                add(value.as_bytes());
            }
        }
        parameters().for_each(|(_, value)| add(value.as_bytes()));
        token_in_path(url.path()).into_iter().for_each(|token| add(token.as_bytes()));
        let named = policy.account_by().iter().filter_map(|part| part.of(url, headers, &[]));
        named.for_each(|value| add(value.as_bytes()));
        policy.rated_path().into_iter().for_each(|path| add(path.as_bytes()));
        Self::of(hash)
    }

    /// The key of a part of this one.
    pub(crate) fn within(self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let hash = Sha256::new_with_prefix(self.0.to_be_bytes());
        Self::of(
            names.into_iter().fold(hash, |hash, name| hash.chain_update([0]).chain_update(name)),
        )
    }

    fn of(hash: Sha256) -> Self {
        Self(hash.finalize().iter().take(16).fold(0, |key, byte| key << 8 | u128::from(*byte)))
    }
}

/// A signature differs for each request, so only the name of the signer counts.
fn stable_part(authorization: &str) -> Option<&[u8]> {
    let signers = [
        ("AWS4-", "Credential="),
        ("OAuth ", "oauth_token="),
        ("Digest ", "username="),
        ("Signature ", "keyId="),
    ];
    let Some((_, field)) = signers.iter().find(|(scheme, _)| authorization.starts_with(scheme))
    else {
        return Some(authorization.as_bytes());
    };
    let (_, rest) = authorization.split_once(field)?;
    let signer = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split(['/', ',']).next(),
    };
    signer.map(str::as_bytes)
}
