//! The same loop and gate, around a client that the user built.

mod body;
#[cfg(feature = "tower")]
mod layer;
#[cfg(feature = "middleware")]
mod middleware;

#[cfg(feature = "tower")]
pub use body::ResponseBody;
use http::{Extensions, HeaderMap, Method};
use http_body::Body;
use http_body_util::BodyExt;
#[cfg(feature = "tower")]
pub use layer::{RetryLayer, RetryService, SendOnce};
#[cfg(feature = "middleware")]
pub use middleware::RetryMiddleware;
use tokio::time::Instant;

use crate::engine::{Call, Exchange};
use crate::failure::{BoxError, Failure};
use crate::inspect::AnyInspect;
use crate::target::{Given, Target};
use crate::{Bytes, Client, Error, Hooks, Policy, Report, Response, Streaming};
use crate::{UploadProgress, Url, Verdict};

/// A request, and the user's own client or service that sends it.
trait Foreign {
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;

    async fn send(&mut self) -> Result<http::Response<Self::Body>, Failure>;

    fn is_replayable(&self) -> bool;

    fn progress(&self) -> Option<UploadProgress> {
        None
    }
}

struct Adapted<'a, F> {
    client: &'a Client,
    policy: &'a Policy,
    url: &'a Url,
    foreign: &'a mut F,
    inspector: Option<Box<dyn AnyInspect>>,
    /// The extensions of the last response.
    extensions: Extensions,
}

impl<F: Foreign> Exchange for Adapted<'_, F> {
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure> {
        let (head, body) = self.foreign.send().await?.into_parts();
        let mut body = Streaming::new(Box::pin(body.map_err(Into::into)), self.client.0.body_limit);
        // The deadline covers reads during the attempt. The caller reads the rest with no limit.
        let moved = self.progress().and_then(|progress| progress.last()).map(|mark| mark.at);
        body.deadline = Some(moved.unwrap_or(now).max(now) + self.policy.timeouts().headers);
        self.extensions = head.extensions;
        Ok(Response::new(head.status, head.version, head.headers, self.url.clone(), body))
    }

    fn progress(&self) -> Option<UploadProgress> {
        self.foreign.progress()
    }

    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        match (self.extensions.get(), &mut self.inspector) {
            (Some(verdict), _) => *verdict,
            (None, Some(inspector)) => inspector.inspect_boxed(response).await,
            (None, None) => Verdict::ByStatus,
        }
    }

    async fn is_replayable(&mut self) -> bool {
        self.foreign.is_replayable()
    }
}

fn given_in(extensions: &Extensions) -> Given {
    Given { scope: extensions.get().cloned(), cost: extensions.get().copied(), ..Given::default() }
}

/// `body` is asked for only if the policy needs it.
fn target_of<'a>(
    client: &'a Client,
    url: &'a Url,
    (method, headers): (&Method, &HeaderMap),
    given: &Given,
    body: impl FnOnce() -> Option<Bytes>,
) -> Target<'a> {
    let policy = client.policy_for(url);
    let body = given.leaves_body_to(policy).then(body).flatten().unwrap_or_default();
    Target::new(policy, method, url, headers, &body, given)
}

fn hooks_in(extensions: &Extensions) -> Hooks {
    extensions.get().cloned().unwrap_or_default()
}

impl<'a, F: Foreign> Adapted<'a, F> {
    fn new(client: &'a Client, policy: &'a Policy, url: &'a Url, foreign: &'a mut F) -> Self {
        Self { client, policy, url, foreign, inspector: None, extensions: Extensions::new() }
    }

    /// Makes the call. The response carries its [`Report`] as an extension.
    async fn call(
        &mut self,
        target: &Target<'_>,
        hooks: Hooks,
    ) -> Result<http::Response<Streaming>, Error> {
        let mut call = Call::new(&self.client.0.engine, hooks);
        let (mut response, slot) = match call.run(target, self).await {
            Ok(answer) => answer,
            Err(failure) => return Err(Error::new(failure, call.report)),
        };
        call.hand_over(target, &mut response, slot);
        self.extensions.insert::<Report>(call.report);

        let Response { status, version, headers, body, .. } = *response;
        let (mut head, ()) = http::Response::new(()).into_parts();
        (head.status, head.version, head.headers) = (status, version, headers);
        head.extensions = std::mem::take(&mut self.extensions);
        Ok(http::Response::from_parts(head, body))
    }
}
