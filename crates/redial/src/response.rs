use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, StatusCode, Version};
use url::Url;

use crate::failure::Failure;
use crate::input::without_secrets;
use crate::{Cause, Error, Report, Stop, Streaming};

/// The last response of a call, whatever its status. Its body is in memory or [`Streaming`].
pub struct Response<B = Bytes> {
    pub(crate) status: StatusCode,
    pub(crate) version: Version,
    pub(crate) headers: HeaderMap,
    pub(crate) url: Url,
    pub(crate) report: Report,
    pub(crate) body: B,
}

impl<B> Response<B> {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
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

    /// Reads the rest of the body into memory.
    ///
    /// # Errors
    ///
    /// As [`chunk`](Self::chunk), and if it is larger than the client's body limit.
    pub async fn buffered(mut self) -> Result<Response, Error> {
        let body = self.body.collect().await.map_err(|failure| self.error(failure))?;
        let Self { status, version, headers, url, report, .. } = self;
        Ok(Response { status, version, headers, url, report, body })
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
