//! Tells the API's own refusals, which are free, from the target's, which are charged.

use redial::{Fate, Inspect, Policy, Response, Streaming, Verdict};

use crate::api_error::ERROR_BYTES;
use crate::response::credits;
use crate::{ApiError, Params};

pub(crate) struct WhoseStatus<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) params: &'a Params,
}

impl Inspect for WhoseStatus<'_> {
    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        let status = response.status();
        if self.policy.fate_of(status) == Fate::Served || credits(response).is_some_and(|it| it > 0)
        {
            return Verdict::Served;
        }
        let may_be_the_targets =
            self.params.is_on("original_status") || self.params.allows_status(status);
        if may_be_the_targets
            && !ApiError::new(status, response.peek(ERROR_BYTES).await).is_own_refusal()
        {
            return Verdict::Served;
        }
        Verdict::ByStatus
    }
}
