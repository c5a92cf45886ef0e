//! One request to one address, sent through reqwest.

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, StatusCode};
use tokio::time::Instant;
use url::Url;

use crate::client::Shared;
use crate::engine::{Exchange, RELEASE_BYTES, Target};
use crate::failure::Failure;
use crate::{Body, Cause, Report, Response, Streaming, Verdict, public};

/// Looks at each response of a call before its fate is decided.
///
/// Some APIs put the truth in the body: a 503 may be the answer that was asked for, and a 200 may
/// end in an error. The inspection is part of the attempt and runs under its timeouts.
///
/// ```
/// use redial::{Inspect, Response, Streaming, Verdict};
///
/// struct BusyInBody;
///
/// impl Inspect for BusyInBody {
///     async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
///         if response.peek(4).await.starts_with(b"busy") { Verdict::Refused } else { Verdict::ByStatus }
///     }
/// }
/// ```
pub trait Inspect: Send {
    /// Gives a verdict. What it reads with [`Response::peek`] stays for the caller; what it reads
    /// with [`Response::chunk`] does not. Redirects are shown to it too.
    fn inspect(
        &mut self,
        response: &mut Response<Streaming>,
    ) -> impl Future<Output = Verdict> + Send;
}

/// Lets the status decide.
impl Inspect for () {
    async fn inspect(&mut self, _: &mut Response<Streaming>) -> Verdict {
        Verdict::ByStatus
    }
}

pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Option<Body>,
}

impl Message {
    pub(crate) async fn is_replayable(&self) -> bool {
        match &self.body {
            Some(body) => Box::pin(body.is_replayable()).await,
            None => true,
        }
    }

    /// `body` is this message's, opened, with its length if that is known.
    fn to_request(&self, body: Option<(reqwest::Body, Option<u64>)>) -> reqwest::Request {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = self.headers.clone();
        if let Some((body, length)) = body {
            *request.body_mut() = Some(body);
            request.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        } else if [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            // Many servers answer 411 to these methods without a length.
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        } else {
            request.headers_mut().remove(CONTENT_LENGTH);
        }
        request
    }
}

pub(crate) struct Hop<'a, I> {
    pub(crate) client: &'a Shared,
    pub(crate) message: &'a Message,
    pub(crate) compression: bool,
    pub(crate) inspector: &'a mut I,
}

impl<'a, I> Hop<'a, I> {
    pub(crate) fn target(&self) -> Target<'a> {
        let Message { method, url, headers, .. } = self.message;
        Target::of_url(&self.client.engine.policy, method, url, headers)
    }
}

impl<I: Inspect> Exchange for Hop<'_, I> {
    /// Boxed, since it passes through many futures.
    type Response = Box<Response<Streaming>>;

    async fn send(&mut self, now: Instant) -> Result<Self::Response, Failure> {
        let Message { url, body, .. } = self.message;
        if self.client.transport.public_only {
            public::check_literal(url)
                .map_err(|error| Failure::new(Cause::PrivateAddress, error))?;
        }
        let body = match body {
            Some(body) => Some(Box::pin(body.open()).await?),
            None => None,
        };
        let transport = self.client.transport.client(self.compression, url)?;
        let sending = transport.execute(self.message.to_request(body));
        let mut response = sending.await.map_err(Failure::of_request)?;
        let timeouts = self.client.engine.policy.timeouts();
        Ok(Box::new(Response {
            status: response.status(),
            version: response.version(),
            headers: std::mem::take(response.headers_mut()),
            url: url.clone(),
            report: Report::never_sent(),
            body: Streaming::new(response, now, timeouts, self.client.body_limit),
        }))
    }

    fn head(response: &Self::Response) -> (StatusCode, &HeaderMap) {
        (response.status, &response.headers)
    }

    async fn inspect(&mut self, response: &mut Self::Response) -> Verdict {
        self.inspector.inspect(response).await
    }

    async fn read_ahead(response: &mut Self::Response) {
        response.peek(RELEASE_BYTES).await;
    }

    fn release(response: &mut Self::Response) {
        response.body.release();
    }

    async fn is_replayable(&mut self) -> bool {
        self.message.is_replayable().await
    }
}
