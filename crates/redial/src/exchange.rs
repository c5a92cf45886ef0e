//! One request to one address, sent through reqwest.

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, HOST, RANGE};
use http::{HeaderMap, HeaderValue, Method};
use tokio::time::Instant;
use url::Url;

use crate::client::Shared;
use crate::decode::{self, Codings};
use crate::engine::Exchange;
use crate::failure::Failure;
use crate::inspect::AnyInspect;
use crate::stream::Frames;
use crate::target::Target;
use crate::transport::{Download, Settings};
use crate::upload::Upload;
use crate::{
    Body, Cause, InvalidInput, Response, Streaming, UploadProgress, Verdict, framing, public,
};

#[derive(Clone)]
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

    pub(crate) fn new_progress(&self) -> Option<UploadProgress> {
        self.body.as_ref().filter(|body| !body.is_one_piece()).map(|_| UploadProgress::default())
    }

    async fn to_request(
        &self,
        progress: Option<UploadProgress>,
    ) -> Result<reqwest::Request, InvalidInput> {
        let mut request = reqwest::Request::new(self.method.clone(), self.url.clone());
        *request.headers_mut() = self.headers.clone();
        let Some(body) = &self.body else {
            framing::of_no_body(request.headers_mut(), &self.method);
            return Ok(request);
        };
        // hyper would not look into a stream that is said to be empty.
        let stated = framing::stated_length(&self.headers)?.filter(|length| *length > 0);
        let (body, known) = Box::pin(body.open()).await?;
        let length = known.or(stated);
        framing::of_body(request.headers_mut(), length);
        *request.body_mut() = Some(match progress {
            Some(progress) => Upload::wrap(body, length, progress),
            None => body,
        });
        Ok(request)
    }
}

pub(crate) struct Hop<'a, 'i> {
    pub(crate) client: &'a Shared,
    pub(crate) target: &'a Target<'a>,
    pub(crate) message: &'a Message,
    pub(crate) compression: bool,
    pub(crate) inspector: &'a mut Option<&'i mut dyn AnyInspect>,
    /// Only a body that may take a while has one.
    pub(crate) progress: Option<UploadProgress>,
}

impl Exchange for Hop<'_, '_> {
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure> {
        let Message { url, headers, .. } = self.message;
        if self.client.transport.public_only {
            public::check_literal(url)
                .map_err(|error| Failure::new(Cause::PrivateAddress, error))?;
        }
        let mut request = self.message.to_request(self.progress.clone()).await?;
        if self.compression {
            // A range counts the bytes as they are sent, and a part of them cannot be decoded.
            let accepted = if headers.contains_key(RANGE) { "identity" } else { decode::ACCEPTED };
            request
                .headers_mut()
                .entry(ACCEPT_ENCODING)
                .or_insert(HeaderValue::from_static(accepted));
        }
        let timeouts = self.target.timeouts;
        let settings = Settings {
            connect_timeout: timeouts.connect,
            // Over HTTP/2, hyper can name no other host than the one that it connects to.
            is_http1_only: headers.contains_key(HOST),
        };
        let transport = self.client.transport.client(settings, url)?;
        let mut response = transport.execute(request).await.map_err(Failure::of_request)?;
        let (status, version) = (response.status(), response.version());
        let mut headers = std::mem::take(response.headers_mut());
        let mut frames: Frames = Box::pin(Download { response, _client: transport });
        let codings =
            self.compression.then(|| Codings::of(&headers)).flatten().filter(|it| !it.is_empty());
        let is_decoded = codings.is_some();
        if let Some(codings) = codings {
            headers.remove(CONTENT_ENCODING);
            headers.remove(CONTENT_LENGTH);
            frames = codings.undo(frames);
        }
        let mut body = Streaming::new(frames, self.client.body_limit);
        body.is_decoded = is_decoded;
        (body.deadline, body.idle) = (timeouts.whole.map(|whole| now + whole), timeouts.idle);
        Ok(Response::new(status, version, headers, url.clone(), body))
    }

    fn progress(&self) -> Option<UploadProgress> {
        self.progress.clone()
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
