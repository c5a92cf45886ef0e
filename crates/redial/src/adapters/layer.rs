use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{Layer, Service};

use super::{Foreign, ResponseBody, call, hooks_in};
use crate::engine::Target;
use crate::failure::{BoxError, Failure};
use crate::{Bytes, Cause, Client, Error};

/// Gives any `http` service the policy and the gates of a [`Client`].
///
/// The request's body must be `Clone`, or the request marked [`SendOnce`]. [`Hooks`](crate::Hooks)
/// are taken from the request's extensions, and the [`Report`](crate::Report) is in the response's.
///
/// The inner service may put a [`Verdict`](crate::Verdict) there to overrule a status.
///
/// It must neither follow redirects nor retry. Its errors count as `maybe-served`
/// unless they come from hyper-util's or reqwest's connector or are HTTP/2 refusals. Give it a
/// connect timeout below the policy's timeout, which covers an attempt up to its headers.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), redial::Error> {
/// # let inner = tower::service_fn(async |_| Ok::<_, std::io::Error>(http::Response::new(String::new())));
/// let service = ServiceBuilder::new().layer(redial::RetryLayer::default()).service(inner);
/// let response = service.oneshot(http::Request::new(String::new())).await?;
/// let report = response.extensions().get::<redial::Report>();
/// assert_eq!(report.map(|report| report.fate()), Some(redial::Fate::Served));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct RetryLayer(Client);

impl RetryLayer {
    /// Shares the policy, the gates and the concurrency of `client`, but not its connections.
    pub fn new(client: Client) -> Self {
        Self(client)
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { client: self.0.clone(), inner }
    }
}

/// The service that [`RetryLayer`] makes.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    client: Client,
    inner: S,
}

/// A request extension that forbids a second attempt, for a body whose clones share one stream.
#[derive(Clone, Copy, Debug)]
pub struct SendOnce;

impl<S, In, Out> Service<Request<In>> for RetryService<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    In: Clone + Send + 'static,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Error>> + Send>>;

    /// Always ready: the inner service is asked before each attempt.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Self { client, inner } = self.clone();
        let (uri, hooks) = (request.uri(), hooks_in(request.extensions()));
        let address = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        let origin = [uri.scheme_str().unwrap_or("http"), "://", address.unwrap_or("")].concat();
        let (method, headers) = (request.method(), request.headers());
        let target = Target::new(client.policy(), method, origin.into(), uri.query(), headers);
        let mut sending = Sending { inner, request };
        Box::pin(async move { call(&client, &target, hooks, &mut sending).await })
    }
}

struct Sending<S, In> {
    inner: S,
    request: Request<In>,
}

impl<S, In, Out> Foreign for Sending<S, In>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>>,
    In: Clone,
    Out: Body<Data = Bytes, Error: Into<BoxError>>,
{
    type Body = Out;

    async fn send(&mut self) -> Result<Response<Out>, Failure> {
        let ready = poll_fn(|context| self.inner.poll_ready(context)).await;
        ready.map_err(|error| Failure::new(Cause::Connect, error))?;
        self.inner.call(self.request.clone()).await.map_err(Failure::of_request)
    }

    fn is_replayable(&self) -> bool {
        self.request.extensions().get::<SendOnce>().is_none()
    }
}
