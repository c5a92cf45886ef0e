use std::{fmt, io};

use http::{HeaderMap, StatusCode};
use redial::{Cause, InvalidInput, Report, Stop};

/// Why there is no complete result.
pub struct Error(pub(crate) Box<Details>);

pub(crate) struct Details {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    pub(crate) response: Option<(StatusCode, HeaderMap)>,
    pub(crate) body_start: String,
    pub(crate) report: Option<Report>,
    pub(crate) mends: Vec<Mend>,
}

/// A change of settings that may fix an [`Error`]. The error's message describes the change in
/// general words; this value lets a front end name its own option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mend {
    /// Harvest in batches: [`Harvest::select`](crate::Harvest::select).
    Select,
    /// Switch [`EndpointBuilder::verify`](crate::EndpointBuilder::verify) on.
    Verify,
    /// Switch verification off.
    DoNotVerify,
    /// Switch [`EndpointBuilder::skip_invalid`](crate::EndpointBuilder::skip_invalid) on.
    SkipInvalid,
    /// Resume the harvest.
    Resume,
    /// Take whole graphs with a [`Dump`](crate::Dump).
    Dump,
    /// Name the graphs: [`Dump::graph`](crate::Dump::graph).
    Graph,
}

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A query, a setting or a checkpoint cannot be used.
    Usage,
    /// There was no response.
    Network,
    /// The endpoint answered with an error status.
    Status,
    /// The query asks too much: it timed out, was refused for its size, or got a partial result.
    TooMuch,
    /// The body was cut short, or is not what its media type says.
    Broken,
    /// The answer is not of a type that can be read. It may be an HTML page.
    WrongType,
    /// The answer holds an invalid IRI or language tag, too large a term, or a row that cannot be sent back.
    InvalidTerm,
    /// A local file cannot be written.
    Io,
    /// The amount received does not match the endpoint's count, or is below the caller's minimum.
    Count,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (response, body_start, report, mends) = Default::default();
        Self(Box::new(Details {
            kind,
            message: message.into(),
            response,
            body_start,
            report,
            mends,
        }))
    }

    /// Appends advice or context to the message.
    pub(crate) fn and(mut self, more: &str) -> Self {
        self.0.message = format!("{}; {more}", self.0.message);
        self
    }

    pub(crate) fn mended_by(mut self, mend: Mend) -> Self {
        self.0.mends.push(mend);
        self
    }

    pub(crate) fn after(mut self, report: &Report) -> Self {
        self.0.report = Some(report.clone());
        match report.stop() {
            Stop::Served | Stop::Permanent | Stop::Cancelled => self,
            stop => self.and(&stop.to_string()),
        }
    }

    pub(crate) fn would_befall_any_query(&self) -> bool {
        let is_refusal = self.status().is_some_and(|it| matches!(it.as_u16(), 401 | 429 | 503));
        matches!(self.kind(), ErrorKind::Network | ErrorKind::Io)
            || (self.kind() == ErrorKind::Status && is_refusal)
    }

    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The settings that may help.
    pub fn mends(&self) -> &[Mend] {
        &self.0.mends
    }

    /// The status of the last response.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.response.as_ref().map(|(status, _)| *status)
    }

    /// The headers of the last response.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.response.as_ref().map(|(_, headers)| headers)
    }

    /// The first 8 KiB of the last response's body.
    pub fn body_start(&self) -> &str {
        &self.0.body_start
    }

    /// Every attempt of the call that failed.
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// Leaves out the headers, which may hold a cookie.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.0.kind).field(&self.0.message).finish()
    }
}

impl std::error::Error for Error {}

impl From<redial::Error> for Error {
    fn from(error: redial::Error) -> Self {
        let kind =
            if error.cause() == Cause::Timeout { ErrorKind::TooMuch } else { ErrorKind::Network };
        Self::new(kind, error.to_string()).after(error.report())
    }
}

impl From<InvalidInput> for Error {
    fn from(input: InvalidInput) -> Self {
        Self::new(ErrorKind::Usage, input.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot write the result: {error}"))
    }
}
