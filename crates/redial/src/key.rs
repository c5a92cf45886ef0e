use http::HeaderMap;
use sha2::{Digest, Sha256};
use url::Url;

use crate::Policy;
use crate::credentials::{Field, token_in_path};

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
            url.query_pairs()
                .filter(|(name, value)| Field::parameter(name, value).account().is_some())
        };
        if !policy.relays_headers() || parameters().next().is_none() {
            let fields =
                headers.iter().map(|(name, it)| Field::header(name.as_str(), it.as_bytes()));
            fields.filter_map(Field::account).for_each(&mut add);
        }
        parameters().for_each(|(_, value)| add(value.as_bytes()));
        token_in_path(url.path()).into_iter().for_each(|token| add(token.as_bytes()));
        let named = policy.account_by().iter().filter_map(|part| part.of(url, headers, &[]));
        named.for_each(|value| add(value.as_bytes()));
        policy.rated_path().into_iter().for_each(|path| add(path.as_bytes()));
        Self::of(hash)
    }

    /// The key of the account that has no credential.
    pub(crate) fn of_origin(policy: &Policy, origin: &str) -> Self {
        let add = |hash: Sha256, path| hash.chain_update([0]).chain_update(path);
        Self::of(policy.rated_path().into_iter().fold(Sha256::new_with_prefix(origin), add))
    }

    /// Derives a child key, such as that of a scope or a route.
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
