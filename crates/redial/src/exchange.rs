//! One request to one address, sent through reqwest.

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method};
use tokio::time::Instant;
use url::Url;

use crate::client::Shared;
use crate::engine::Exchange;
use crate::failure::Failure;
use crate::inspect::AnyInspect;
use crate::silence::Silence;
use crate::target::Target;
use crate::transport::Download;
use crate::{Body, Cause, Response, Streaming, Verdict, public};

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

pub(crate) struct Hop<'a, 'i> {
    pub(crate) client: &'a Shared,
    pub(crate) target: &'a Target<'a>,
    pub(crate) message: &'a Message,
    pub(crate) compression: bool,
    pub(crate) inspector: &'a mut Option<&'i mut dyn AnyInspect>,
}

impl Exchange for Hop<'_, '_> {
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure> {
        let Message { url, body, .. } = self.message;
        if self.client.transport.public_only {
            public::check_literal(url)
                .map_err(|error| Failure::new(Cause::PrivateAddress, error))?;
        }
        let body = match body {
            Some(body) => Some(Box::pin(body.open()).await?),
            None => None,
        };
        let timeouts = self.target.timeouts;
        let transport = self.client.transport.client(self.compression, timeouts.connect, url)?;
        let sent = match self.target.read_timeout {
            None => transport.execute(self.message.to_request(body)).await,
            Some(limit) => {
                let silence = Silence::starting(now);
                let body = body.map(|(body, length)| (silence.broken_by(body), length));
                tokio::select! {
                    biased;
                    sent = transport.execute(self.message.to_request(body)) => sent,
                    () = Box::pin(silence.has_lasted(limit)) => return Err(Cause::Timeout.into()),
                }
            }
        };
        let mut response = sent.map_err(Failure::of_request)?;
        let (status, version) = (response.status(), response.version());
        let headers = std::mem::take(response.headers_mut());
        let download = Box::pin(Download { response, _client: transport });
        let mut body = Streaming::new(download, self.client.body_limit);
        (body.deadline, body.idle) = (timeouts.whole.map(|whole| now + whole), timeouts.idle);
        Ok(Response::new(status, version, headers, url.clone(), body))
    }

    async fn inspect(&mut self, response: &mut Response<Streaming>) -> Verdict {
        match self.inspector {
            Some(inspector) => inspector.inspect_boxed(response).await,
            None => Verdict::ByStatus,
        }
    }

    async fn is_replayable(&mut self) -> bool {
        self.message.is_replayable().await
    }
}
