use std::borrow::Cow;
use std::fmt;
use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode, Version};
use hyper::ext::ReasonPhrase;
use url::Url;

use crate::decode::Codings;
use crate::failure::Failure;
use crate::input::without_secrets;
use crate::resume::Resume;
use crate::secrets::Secrets;
use crate::{Cause, Error, Fate, Judgement, Report, Stop, Streaming};

/// The last response of a call, whatever its status. Its body is in memory or [`Streaming`].
pub struct Response<B = Bytes> {
    pub(crate) status: StatusCode,
    pub(crate) version: Version,
    /// `None` if the reason phrase is the usual one for the status.
    pub(crate) reason: Option<ReasonPhrase>,
    pub(crate) headers: HeaderMap,
    pub(crate) url: Url,
    pub(crate) report: Report,
    pub(crate) body: B,
    pub(crate) asked: Option<Box<Asked>>,
    judgement: Option<Box<Judgement>>,
    /// Only a streaming response has this. The wrapper keeps buffered responses `UnwindSafe`.
    pub(crate) resume: Option<AssertUnwindSafe<Box<Resume>>>,
}

/// The parts of a request that may hold credentials. They are searched only when that is needed.
pub(crate) struct Asked {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    /// The secrets that the caller has named explicitly.
    pub(crate) named: Secrets,
}

impl<B> Response<B> {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Whether it has a 2xx status, or 304 for a conditional request, and is no refusal. Some APIs
    /// refuse with a 200. One that was [judged](crate::Request::send_judged) must have no flaw.
    pub fn is_ok(&self) -> bool {
        let is_conditional = |asked: &Asked| {
            [IF_NONE_MATCH, IF_MODIFIED_SINCE].iter().any(|it| asked.headers.contains_key(it))
        };
        let is_unchanged = self.status == StatusCode::NOT_MODIFIED
            && self.asked.as_deref().is_some_and(is_conditional);
        (self.status.is_success() || is_unchanged)
            && self.report.attempts.last().is_none_or(|it| it.fate == Fate::Served)
            && self.judgement.as_ref().is_none_or(|it| it.flaw.is_none())
    }

    /// The server's reason phrase, or else the usual one for the status.
    pub fn reason(&self) -> &[u8] {
        let usual = self.status.canonical_reason().unwrap_or_default().as_bytes();
        self.reason.as_ref().map_or(usual, ReasonPhrase::as_bytes)
    }

    /// The version of HTTP.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The first header with this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Every attempt of the call, and why it stopped.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// `text` with `***` in place of the request's credentials, for showing what a server has
    /// said. The body of an error comes blanked already.
    pub fn blank(&self, text: &str) -> String {
        self.secrets().blank_text(text)
    }

    pub(crate) fn secrets(&self) -> Secrets {
        let Some(asked) = &self.asked else { return Secrets::default() };
        let mut secrets = asked.named.clone();
        secrets.add_request(&asked.url, &asked.headers);
        secrets
    }
}

impl Response {
    /// The body, decompressed.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// What the body of a success holds, if it was [judged](crate::Request::send_judged).
    pub fn judgement(&self) -> Option<&Judgement> {
        self.judgement.as_deref()
    }

    /// The body as UTF-8, with U+FFFD for bytes that are not.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }
}

impl Response<Streaming> {
    /// Boxed, since it passes through many futures.
    pub(crate) fn new(
        status: StatusCode,
        version: Version,
        headers: HeaderMap,
        url: Url,
        body: Streaming,
    ) -> Box<Self> {
        let report = Report::never_sent();
        Box::new(Self {
            status,
            version,
            reason: None,
            headers,
            url,
            report,
            body,
            asked: None,
            judgement: None,
            resume: None,
        })
    }

    /// The headers that name this version of a download, if it could be [continued](crate::Request::continuing).
    pub fn body_version(&self) -> Option<HeaderMap> {
        self.resume.as_ref()?.version()
    }

    /// Whether the body is only what follows the start that was [given](crate::Request::continuing).
    pub fn is_continued(&self) -> bool {
        self.resume.as_ref().is_some_and(|resume| resume.is_continued)
    }

    /// The next piece of the body, or `None` at its end.
    ///
    /// # Errors
    ///
    /// If the body is cut short or stalls, or the call is cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let chunk = match &mut self.resume {
            Some(resume) => resume.next(&mut self.body, &mut self.report).await,
            None => self.body.next().await,
        };
        chunk.map_err(|failure| self.error(failure))
    }

    /// The next `bytes` bytes or more, without consuming them.
    ///
    /// There are fewer if the body ends or fails first. A failure is reported when it is reached.
    pub async fn peek(&mut self, bytes: usize) -> &[u8] {
        self.body.fill(bytes).await;
        &self.body.ahead
    }

    /// Like [`peek`](Self::peek) at the start of the body, with any `Content-Encoding` undone. The
    /// body itself stays as it was sent.
    pub async fn peek_decoded(&mut self, bytes: usize) -> Cow<'_, [u8]> {
        self.body.fill(bytes).await;
        self.decoded_start(bytes)
    }

    /// What has been read ahead, decompressed to at most `bytes`.
    pub(crate) fn decoded_start(&self, bytes: usize) -> Cow<'_, [u8]> {
        // This may be only the start of a stream, so decoding may well end in an error.
        let codings = Codings::of(&self.headers);
        codings.map_or(self.body.ahead[..].into(), |it| it.undo_in(&self.body.ahead, bytes).0)
    }

    /// Reads the rest of the body into memory.
    ///
    /// # Errors
    ///
    /// As [`chunk`](Self::chunk), and if it is larger than the client's body limit.
    pub async fn buffered(mut self) -> Result<Response, Error> {
        let (first, mut more) = (self.chunk().await?.unwrap_or_default(), Vec::new());
        let (mut length, limit) = (first.len(), self.body.limit);
        while length <= limit {
            let Some(chunk) = self.chunk().await? else {
                let body = if more.is_empty() {
                    first
                } else {
                    [vec![first], more].concat().concat().into()
                };
                return Ok(self.with_body(body));
            };
            length += chunk.len();
            more.push(chunk);
        }
        let why = format!("the limit for a body held in memory is {limit} bytes");
        Err(self.error(Failure::new(Cause::BodyTooLarge, why)))
    }

    /// Like [`buffered`](Self::buffered), but a judged body that broke off is kept, not an error.
    pub(crate) async fn judged(mut self) -> Result<Response, Error> {
        let is_cancelled = self.body.failure().is_some_and(|it| it.cause == Cause::Cancelled);
        let is_kept = !is_cancelled && self.body.ahead.len() <= self.body.limit;
        let Some(mut judgement) = self.body.judgement.take().filter(|_| is_kept) else {
            return self.buffered().await;
        };
        if let Some(flaw) = &mut judgement.flaw {
            *flaw = self.blank(flaw);
            self.secrets().blank(&mut self.body.ahead);
        }
        self.judgement = Some(judgement);
        let body = self.body.ahead.split().freeze();
        Ok(self.with_body(body))
    }

    fn with_body(self, body: Bytes) -> Response {
        let Self { status, version, reason, headers, url, report, asked, judgement, .. } = self;
        Response {
            status,
            version,
            reason,
            headers,
            url,
            report,
            body,
            asked,
            judgement,
            resume: None,
        }
    }

    pub(crate) fn error(&mut self, failure: Failure) -> Error {
        if let Some(attempt) = self.report.attempts.last_mut() {
            attempt.cause.get_or_insert(failure.cause);
        }
        self.resume = None;
        if failure.cause == Cause::Cancelled {
            self.report.stop = Stop::Cancelled;
        }
        Error::new(failure, self.report.clone())
    }
}

/// Leaves out the query, the headers and the body, any of which may hold a secret.
impl<B> fmt::Debug for Response<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("url", &without_secrets(self.url.as_str()))
            .field("report", &self.report)
            .finish_non_exhaustive()
    }
}
