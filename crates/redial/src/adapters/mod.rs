//! The same loop and gate, around a client that the user built.

mod body;
#[cfg(feature = "tower")]
mod layer;
#[cfg(feature = "middleware")]
mod middleware;

#[cfg(feature = "tower")]
pub use body::ResponseBody;
use http::{Extensions, HeaderMap, Response, StatusCode};
use http_body::Body;
#[cfg(feature = "tower")]
pub use layer::{RetryLayer, RetryService, SendOnce};
#[cfg(feature = "middleware")]
pub use middleware::RetryMiddleware;
use tokio::time::Instant;

use self::body::ResponseBody as Kept;
use crate::engine::{Call, Exchange, Target};
use crate::failure::{BoxError, Failure};
use crate::{Bytes, Client, Error, Hooks, Report, Verdict};

/// A request and someone else's means to send it.
trait Foreign {
    type Body: Body<Data = Bytes, Error: Into<BoxError>>;

    async fn send(&mut self) -> Result<Response<Self::Body>, Failure>;

    fn is_replayable(&self) -> bool;
}

struct Adapted<'a, F>(&'a mut F);

impl<F: Foreign> Exchange for Adapted<'_, F> {
    type Response = Response<Kept<F::Body>>;

    async fn send(&mut self, _: Instant) -> Result<Self::Response, Failure> {
        Ok(self.0.send().await?.map(Kept::new))
    }

    fn head(response: &Self::Response) -> (StatusCode, &HeaderMap) {
        (response.status(), response.headers())
    }

    async fn inspect(&mut self, response: &mut Self::Response) -> Verdict {
        response.extensions().get().copied().unwrap_or(Verdict::ByStatus)
    }

    async fn read_ahead(response: &mut Self::Response) {
        response.body_mut().read_ahead().await;
    }

    fn release(response: &mut Self::Response) {
        response.body_mut().release();
    }

    async fn is_replayable(&mut self) -> bool {
        self.0.is_replayable()
    }
}

fn hooks_in(extensions: &Extensions) -> Hooks {
    extensions.get().cloned().unwrap_or_default()
}

/// Makes the call. The response carries its [`Report`] as an extension.
async fn call<F: Foreign>(
    client: &Client,
    target: &Target<'_>,
    hooks: Hooks,
    foreign: &mut F,
) -> Result<Response<Kept<F::Body>>, Error> {
    let mut call = Call::new(&client.0.engine, hooks);
    match call.run(target, &mut Adapted(foreign)).await {
        Ok((mut response, slot)) => {
            response.body_mut().slot = slot;
            response.extensions_mut().insert::<Report>(call.report);
            Ok(response)
        }
        Err(failure) => Err(Error::new(failure, call.report)),
    }
}
