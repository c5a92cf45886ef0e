use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, Version};
use url::Url;

use crate::failure::Failure;
use crate::input::without_secrets;
use crate::secrets::Secrets;
use crate::{Cause, Error, Fate, Report, Stop, Streaming, decode};

/// The last response of a call, whatever its status. Its body is in memory or [`Streaming`].
pub struct Response<B = Bytes> {
    pub(crate) status: StatusCode,
    pub(crate) version: Version,
    pub(crate) headers: HeaderMap,
    pub(crate) url: Url,
    pub(crate) report: Report,
    pub(crate) body: B,
    pub(crate) asked: Option<Box<Asked>>,
}

/// The parts of a request that may hold credentials. They are searched only when that is needed.
pub(crate) struct Asked {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    /// Those that the caller has named.
    pub(crate) named: Secrets,
}

impl<B> Response<B> {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Whether it has a 2xx status and is no refusal. Some APIs refuse with a 200.
    pub fn is_ok(&self) -> bool {
        self.status.is_success()
            && self.report.attempts.last().is_none_or(|it| it.fate == Fate::Served)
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
        Box::new(Self { status, version, headers, url, report, body, asked: None })
    }

    /// The next piece of the body, or `None` at its end.
    ///
    /// # Errors
    ///
    /// If the body is cut short or stalls, or the call is cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.body.next().await.map_err(|failure| self.error(failure))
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
        decode::start_of(self.header("content-encoding").unwrap_or(""), &self.body.ahead, bytes)
    }

    /// Reads the rest of the body into memory.
    ///
    /// # Errors
    ///
    /// As [`chunk`](Self::chunk), and if it is larger than the client's body limit.
    pub async fn buffered(mut self) -> Result<Response, Error> {
        let body = self.body.collect().await.map_err(|failure| self.error(failure))?;
        let Self { status, version, headers, url, report, asked, .. } = self;
        Ok(Response { status, version, headers, url, report, body, asked })
    }

    pub(crate) fn error(&mut self, failure: Failure) -> Error {
        if let Some(attempt) = self.report.attempts.last_mut() {
            attempt.cause = Some(failure.cause);
        }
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
