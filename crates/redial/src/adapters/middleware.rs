use http::{Extensions, Response};
use reqwest::{ResponseBuilderExt, Url};
use reqwest_middleware::{Middleware, Next};

use super::body::ResponseBody;
use super::{Adapted, Foreign, given_in, hooks_in, target_of};
use crate::failure::Failure;
use crate::{Bytes, Cause, Client, Error};

/// Gives a `reqwest-middleware` client the policy and the gates of a [`Client`].
///
/// [`Hooks`](crate::Hooks) and a [`Scope`](crate::Scope) are taken from the request's extensions. The
/// [`Report`](crate::Report)
/// is in the response's; a failure is a middleware error that holds a [`crate::Error`].
///
/// It cannot see what reqwest does by itself. For exact fates and counts, build that client with
/// no redirects, no retries and a connect timeout, as here. A request counts as in flight only
/// until its headers are in, and a body that is a stream is sent once.
///
/// ```
/// let inner = reqwest::Client::builder()
///     .redirect(reqwest::redirect::Policy::none())
///     .retry(reqwest::retry::never())
///     .connect_timeout(std::time::Duration::from_secs(10))
///     .build()?;
/// let client = reqwest_middleware::ClientBuilder::new(inner)
///     .with(redial::RetryMiddleware::default())
///     .build();
/// # Ok::<(), reqwest::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct RetryMiddleware(Client);

impl RetryMiddleware {
    /// Shares the policy, the gates and the concurrency of `client`, but not its connections.
    pub fn new(client: Client) -> Self {
        Self(client)
    }
}

#[async_trait::async_trait]
impl Middleware for RetryMiddleware {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let url = request.url().clone();
        let mut given = given_in(extensions);
        given
            .take_from(request.headers_mut())
            .map_err(|invalid| reqwest_middleware::Error::middleware(Error::from(invalid)))?;
        let body = || request.body()?.as_bytes().map(Bytes::copy_from_slice);
        let target = target_of(&self.0, &url, (request.method(), request.headers()), &given, body);
        let hooks = hooks_in(extensions);
        let mut sending = Sending { request: Some(request), url: url.clone(), extensions, next };
        let answer =
            Adapted::new(&self.0, target.policy, &url, &mut sending).call(&target, hooks).await;
        let (mut parts, mut body) =
            answer.map_err(reqwest_middleware::Error::middleware)?.into_parts();

        // reqwest's users collect responses before they read them, which must not hold up others.
        body.hold(None);
        let body = ResponseBody::<reqwest::Body>::new(body);
        let mut with_url = Response::builder().url(sending.url);
        parts.extensions.extend(with_url.extensions_mut().map(std::mem::take).unwrap_or_default());
        Ok(Response::from_parts(parts, reqwest::Body::wrap(body)).into())
    }
}

struct Sending<'a, 'b> {
    /// `None` once a request that cannot be cloned has been sent.
    request: Option<reqwest::Request>,
    /// The URL that answered last.
    url: Url,
    extensions: &'a mut Extensions,
    next: Next<'b>,
}

impl Foreign for Sending<'_, '_> {
    type Body = reqwest::Body;

    async fn send(&mut self) -> Result<Response<reqwest::Body>, Failure> {
        let copy = self.request.as_ref().and_then(reqwest::Request::try_clone);
        let request = copy.or_else(|| self.request.take()).ok_or(Cause::InvalidRequest)?;
        match self.next.clone().run(request, self.extensions).await {
            Ok(response) => {
                self.url = response.url().clone();
                Ok(response.into())
            }
            Err(reqwest_middleware::Error::Reqwest(error)) => Err(Failure::of_request(error)),
            Err(reqwest_middleware::Error::Middleware(error)) => Err(Failure::of_request(error)),
        }
    }

    fn is_replayable(&self) -> bool {
        self.request.is_some()
    }
}
