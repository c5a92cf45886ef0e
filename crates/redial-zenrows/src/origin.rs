//! Tells the API's own refusals, which are free, from the target's, which are charged.

use http::{HeaderMap, StatusCode};
use redial::{Fate, Inspect, Policy, Response, Streaming, Verdict};

use crate::api_error::ERROR_BYTES;
use crate::response::credits;
use crate::{ApiError, Params};

impl Params {
    /// Whether the answer to a request with these parameters was served, for those who bring their
    /// own transport. `None` means that only the body can tell: see [`ApiError::verdict`].
    pub fn verdict(
        &self,
        policy: &Policy,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Verdict> {
        if policy.fate_of(status) == Fate::Served || credits(headers).is_some_and(|it| it > 0) {
            return Some(Verdict::Served);
        }
        let may_be_the_targets = self.is_on("original_status") || self.allows_status(status);
        (!may_be_the_targets).then_some(Verdict::ByStatus)
    }
}

pub(crate) struct WhoseStatus<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) params: &'a Params,
}

impl Inspect for WhoseStatus<'_> {
    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        match self.params.verdict(self.policy, response.status(), response.headers()) {
            Some(verdict) => verdict,
            None => ApiError::new(response.status(), response.peek(ERROR_BYTES).await).verdict(),
        }
    }
}
