//! One request of a client to one address.

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, RANGE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request};
use tokio::time::Instant;
use url::{Position, Url};

use crate::client::Shared;
use crate::decode::{self, Codings};
use crate::engine::Exchange;
use crate::failure::Failure;
use crate::inspect::AnyInspect;
use crate::sender::{Attempted, Frames, Sender};
use crate::target::Target;
use crate::transport::Outgoing;
use crate::upload::Upload;
use crate::{Body, Cause, InvalidInput, Response, Streaming, UploadProgress, Verdict};
use crate::{framing, public};

const AGENT: HeaderValue = HeaderValue::from_static(concat!("redial/", env!("CARGO_PKG_VERSION")));
const ANYTHING: HeaderValue = HeaderValue::from_static("*/*");

/// Room for the headers that every request gets.
const ADDED_HEADERS: usize = 5;

#[derive(Clone)]
pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Option<Body>,
    /// The exact path and query to send, if another library has prepared the request.
    pub(crate) verbatim: Option<PathAndQuery>,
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

    async fn send_by(
        &self,
        sender: &dyn Sender,
        limit: usize,
    ) -> Result<Box<Response<Streaming>>, Failure> {
        let Self { method, url, headers, body, .. } = self;
        let sent = sender.send(Attempted { method, url, headers, has_body: body.is_some() }).await;
        let (head, frames) = sent.map_err(|(cause, why)| Failure::new(cause, why))?.into_parts();
        let body = Streaming::new(frames, limit);
        Ok(Response::new(head.status, head.version, head.headers, url.clone(), body))
    }

    fn head(&self, compression: bool) -> Result<Request<Outgoing>, InvalidInput> {
        let mut request = Request::new(Outgoing::EMPTY);
        *request.method_mut() = self.method.clone();
        let target = match &self.verbatim {
            Some(target) => target.clone(),
            None => (self.url[Position::BeforePath..Position::AfterQuery].parse())
                .map_err(|error| InvalidInput::new(format!("the URL cannot be sent: {error}")))?,
        };
        *request.uri_mut() = target.into();

        let headers = request.headers_mut();
        headers.clone_from(&self.headers);
        headers
            .try_reserve(ADDED_HEADERS)
            .map_err(|_| InvalidInput::new("there are too many headers"))?;
        if self.verbatim.is_none() {
            headers.entry(ACCEPT).or_insert(ANYTHING);
            headers.entry(USER_AGENT).or_insert(AGENT);
        }
        if compression {
            // A range counts the bytes as they are sent, and a part of them cannot be decoded.
            let accepted =
                if self.headers.contains_key(RANGE) { decode::NONE } else { decode::ALL };
            headers.entry(ACCEPT_ENCODING).or_insert(accepted);
        }
        Ok(request)
    }

    async fn add_body(
        &self,
        body: &Body,
        request: &mut Request<Outgoing>,
        progress: Option<UploadProgress>,
    ) -> Result<(), InvalidInput> {
        // A stated length of 0 is ignored, since hyper would then never poll the stream.
        let stated = framing::stated_length(&self.headers)?.filter(|length| *length > 0);
        let (body, known) = body.open().await?;
        let length = known.or(stated);
        framing::of_body(request.headers_mut(), length);
        *request.body_mut() = match progress {
            Some(progress) => Upload::wrap(body, length, progress),
            None => body,
        };
        Ok(())
    }
}

pub(crate) struct Hop<'a, 'i> {
    pub(crate) client: &'a Shared,
    pub(crate) target: &'a Target<'a>,
    pub(crate) message: &'a Message,
    pub(crate) compression: bool,
    pub(crate) inspector: &'a mut Option<&'i mut dyn AnyInspect>,
    /// `None` unless the body is large, a file or a stream.
    pub(crate) progress: Option<UploadProgress>,
    pub(crate) sender: Option<&'a dyn Sender>,
}

impl Exchange for Hop<'_, '_> {
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure> {
        if let Some(sender) = self.sender {
            return self.message.send_by(sender, self.client.body_limit).await;
        }
        let (Message { url, method, body, .. }, transport) = (self.message, &self.client.transport);
        if transport.is_public_only() {
            public::check_literal(url)
                .map_err(|error| Failure::new(Cause::PrivateAddress, error))?;
        }
        let mut request = self.message.head(self.compression)?;
        match body {
            Some(body) => {
                Box::pin(self.message.add_body(body, &mut request, self.progress.clone())).await?
            }
            None => framing::of_no_body(request.headers_mut(), method),
        }
        let timeouts = self.target.timeouts;
        let (mut head, download) =
            transport.send(&self.target.origin, request, timeouts.connect).await?.into_parts();
        let headers = &mut head.headers;
        let mut frames: Frames = Box::pin(download);
        let codings =
            self.compression.then(|| Codings::of(headers)).flatten().filter(|it| !it.is_empty());
        let is_decoded = codings.is_some();
        if let Some(codings) = codings {
            headers.remove(CONTENT_ENCODING);
            headers.remove(CONTENT_LENGTH);
            frames = codings.undo(frames);
        }
        let mut body = Streaming::new(frames, self.client.body_limit);
        body.is_decoded = is_decoded;
        (body.deadline, body.idle) = (timeouts.whole.map(|whole| now + whole), timeouts.idle);
        let mut response =
            Response::new(head.status, head.version, head.headers, url.clone(), body);
        response.reason = head.extensions.remove();
        Ok(response)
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
