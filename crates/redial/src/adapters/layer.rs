use std::any::Any;
use std::fmt;
use std::future::{poll_fn, ready};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use http::{Request, Response, Uri};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use tower::{Layer, Service};

use super::{Adapted, Foreign, ResponseBody, given_in, hooks_in, target_of};
use crate::failure::{BoxError, Failure};
use crate::inspect::AnyInspect;
use crate::target::Target;
use crate::{Bytes, Cause, Client, Error, Inspect, InvalidInput, UploadProgress, Url};

/// Gives any `http` service the policy and the gates of a [`Client`].
///
/// The request's body must be `Clone`, or the request marked [`SendOnce`]. [`Hooks`](crate::Hooks)
/// are taken from the request's extensions, and the [`Report`](crate::Report) is in the response's.
///
/// A policy that splits its gate by a JSON field, or counts tokens, sees into a `Bytes`, `String`, `Vec<u8>` or
/// `Full<Bytes>`. For any other body, put its `Bytes` in the request's extensions, or a
/// [`Scope`](crate::Scope) and a [`Cost`](crate::Cost).
///
/// An [inspector](Self::inspect) can overrule a status, and so can the inner service, by putting a
/// [`Verdict`](crate::Verdict) in the response's extensions.
///
/// That service must neither follow redirects nor retry. Its errors count as `maybe-served` unless
/// they come from hyper-util's or reqwest's connector or are HTTP/2 refusals. Give it a connect
/// timeout below the policy's timeout, which covers an attempt up to its headers. With an
/// [`UploadProgress`] in the request's extensions, upload progress restarts that timeout.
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
#[derive(Clone, Default)]
pub struct RetryLayer {
    client: Client,
    new_inspector: Option<Arc<dyn Fn() -> Box<dyn AnyInspect> + Send + Sync>>,
    /// The first request's origin, parsed. Most layers see only one origin, and parsing is slow.
    first_origin: Arc<OnceLock<(String, Url)>>,
}

impl RetryLayer {
    /// Shares the policy, the gates and the concurrency of `client`, but not its connections.
    pub fn new(client: Client) -> Self {
        Self { client, new_inspector: None, first_origin: Arc::default() }
    }

    /// Has a clone of `inspector` judge the responses of each call.
    #[must_use]
    pub fn inspect(self, inspector: impl Inspect + Clone + Sync + 'static) -> Self {
        Self { new_inspector: Some(Arc::new(move || Box::new(inspector.clone()))), ..self }
    }
}

impl fmt::Debug for RetryLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RetryLayer").field(&self.client).finish()
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = RetryService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { layer: self.clone(), inner }
    }
}

/// The service that [`RetryLayer`] makes.
#[derive(Clone, Debug)]
pub struct RetryService<S> {
    layer: RetryLayer,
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
        let RetryLayer { client, new_inspector, first_origin } = &self.layer;
        let (client, inspector) = (client.clone(), new_inspector.as_ref().map(|new| new()));
        // Built outside the future, since a value that is moved inside it takes up space there
        // twice.
        let url = match url_of(request.uri(), first_origin) {
            Ok(url) => url,
            Err(invalid) => return Box::pin(ready(Err(invalid.into()))),
        };
        let mut sending = Sending { inner: self.inner.clone(), request };
        Box::pin(async move {
            let target = take_target(&client, &url, &mut sending.request)?;
            let hooks = hooks_in(sending.request.extensions());
            let mut adapted = Adapted::new(&client, target.policy, &url, &mut sending);
            adapted.inspector = inspector;
            Ok(adapted.call(&target, hooks).await?.map(ResponseBody::new))
        })
    }
}

/// Builds the request's `Target`, and removes the `Redial-Scope` and `Redial-Cost` headers.
fn take_target<'a, In: 'static>(
    client: &'a Client,
    url: &'a Url,
    request: &mut Request<In>,
) -> Result<Target<'a>, InvalidInput> {
    let mut given = given_in(request.extensions());
    given.take_from(request.headers_mut())?;
    let body = || request.extensions().get().cloned().or_else(|| bytes_of(request.body()));
    Ok(target_of(client, url, (request.method(), request.headers()), &given, body))
}

fn bytes_of(body: &dyn Any) -> Option<Bytes> {
    let full = || {
        Some(body.downcast_ref::<Full<Bytes>>()?.clone().collect().now_or_never()?.ok()?.to_bytes())
    };
    (body.downcast_ref::<Bytes>().cloned())
        .or_else(|| body.downcast_ref::<String>().cloned().map(Bytes::from))
        .or_else(|| body.downcast_ref::<Vec<u8>>().cloned().map(Bytes::from))
        .or_else(full)
}

fn url_of(uri: &Uri, first_origin: &OnceLock<(String, Url)>) -> Result<Url, InvalidInput> {
    let origin =
        [uri.scheme_str().unwrap_or("http"), "://", uri.authority().map_or("", |it| it.as_str())]
            .concat();
    let mut url = match first_origin.get() {
        Some((known, url)) if *known == origin => url.clone(),
        _ => {
            // A service that knows its own server may be given no host, or one that is no web address.
            let url = Url::parse(&origin).or_else(|_| crate::parse_url("http://localhost"))?;
            first_origin.get_or_init(|| (origin, url.clone()));
            url
        }
    };
    url.set_path(uri.path());
    url.set_query(uri.query());
    Ok(url)
}

struct Sending<S, In> {
    inner: S,
    request: Request<In>,
}

impl<S, In, Out> Foreign for Sending<S, In>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Into<BoxError>>,
    In: Clone,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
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

    fn progress(&self) -> Option<UploadProgress> {
        self.request.extensions().get().cloned()
    }
}
