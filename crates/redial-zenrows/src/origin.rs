//! Tells the API's own refusals, which are free, from the target's, which are charged.

use http::{HeaderMap, StatusCode};
use redial::{Client, Fate, Inspect, Policy, Response, Streaming, Verdict};

use crate::ApiErrorKind::{BadKey, ExtractRefused, OutOfCredits};
use crate::api_error::ERROR_BYTES;
use crate::response::credits;
use crate::{ApiError, Params};

impl Params {
    /// Judges an answer by its status and headers, for callers with their own transport. `None`
    /// means that only the body can tell: see [`ApiError::verdict`].
    pub fn verdict(
        &self,
        policy: &Policy,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Verdict> {
        if policy.fate_of(status) == Fate::Served || is_charged(headers) {
            return Some(Verdict::Served);
        }
        (!self.may_be_the_targets(status)).then_some(Verdict::ByStatus)
    }

    fn may_be_the_targets(&self, status: StatusCode) -> bool {
        self.is_on("original_status") || self.allows_status(status)
    }
}

/// Judges ZenRows' answers by their requests' parameters. A [`ZenRows`](crate::ZenRows) client has
/// one; give it to a `redial::RetryLayer` that carries requests to ZenRows.
#[derive(Clone, Debug)]
pub struct Inspector(Client);

impl Inspector {
    /// For calls under the policy of `client`.
    pub fn new(client: Client) -> Self {
        Self(client)
    }
}

impl Inspect for Inspector {
    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        let status = response.status();
        if status.is_success() || is_charged(response.headers()) {
            return Verdict::Served;
        }
        let query = response.url().query_pairs();
        let params = query.fold(Params::new(), |params, (name, value)| params.set(&name, value));
        let by_head = params.verdict(self.0.policy_for(response.url()), status, response.headers());
        let may_be_free = matches!(status.as_u16(), 401..=403);
        if let Some(verdict) = by_head.filter(|_| !may_be_free) {
            return verdict;
        }
        let error = ApiError::new(status, &response.peek_decoded(ERROR_BYTES).await);
        let is_own = error.is_own() || !params.may_be_the_targets(status);
        match error.kind() {
            BadKey | OutOfCredits | ExtractRefused if is_own && may_be_free => Verdict::Free,
            _ => by_head.unwrap_or_else(|| error.verdict()),
        }
    }
}

fn is_charged(headers: &HeaderMap) -> bool {
    credits(headers).is_some_and(|credits| credits > 0)
}
