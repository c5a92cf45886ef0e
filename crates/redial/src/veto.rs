//! Lets the caller forbid or rate-limit each URL of a call, redirects included.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::engine::Call;
use crate::failure::Failure;
use crate::{Cause, Policy, Rate, Stop, Url};

pub(crate) type Vetting =
    Arc<dyn Fn(&Url) -> BoxFuture<'static, Result<Option<Rate>, Veto>> + Send + Sync>;

/// Why a URL may not be requested. See [`Request::vetted_by`](crate::Request::vetted_by).
#[derive(Clone, Debug)]
pub struct Veto {
    cause: Cause,
    stop: Stop,
    why: String,
}

impl Veto {
    /// The call will end with this cause and stop, and with `why` in its message.
    pub fn new(cause: Cause, stop: Stop, why: String) -> Self {
        Self { cause, stop, why }
    }
}

impl Call<'_> {
    /// The policy with the rate that the vetting adds, if it adds one.
    pub(crate) async fn vet(
        &mut self,
        vetting: &Vetting,
        policy: &Policy,
        url: &Url,
    ) -> Result<Option<Box<Policy>>, Failure> {
        let (stop, failure) = match self.unless_stopped(vetting(url)).await {
            Ok(Ok(rate)) => return Ok(rate.map(|rate| policy.with_rate(rate).into())),
            Ok(Err(Veto { cause, stop, why })) => (stop, Failure::new(cause, why)),
            Err(stop @ Stop::Cancelled) => (stop, Cause::Cancelled.into()),
            Err(stop) => (stop, Cause::Held.into()),
        };
        self.report.stop = stop;
        Err(failure)
    }
}
