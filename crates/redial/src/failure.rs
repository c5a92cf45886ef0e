//! Names the cause behind a transport's error.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::{fmt, iter};

use crate::{Cause, InvalidInput};

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) source: Option<BoxError>,
}

impl Failure {
    pub(crate) fn new(cause: Cause, source: impl Into<BoxError>) -> Self {
        Self { cause, source: Some(source.into()) }
    }

    /// For an error that came in place of a response.
    pub(crate) fn of_request(error: reqwest::Error) -> Self {
        let cause = if error.is_builder() {
            Cause::InvalidRequest
        } else if error.is_connect() {
            connect_cause(&error)
        } else if chain(&error).filter_map(|error| error.downcast_ref()).any(is_refusal) {
            Cause::StreamRefused
        } else if error.is_timeout() {
            Cause::Timeout
        } else {
            Cause::Dropped
        };
        Self::new(cause, error.without_url())
    }
}

fn connect_cause(error: &reqwest::Error) -> Cause {
    if chain(error).any(|error| error.is::<rustls::Error>()) {
        return Cause::Tls;
    }
    let kind = chain(error).filter_map(|error| error.downcast_ref()).map(io::Error::kind).last();
    match kind {
        _ if error.is_dns() => Cause::Dns,
        _ if error.is_timeout() => Cause::ConnectTimeout,
        Some(ErrorKind::ConnectionRefused) => Cause::ConnectionRefused,
        Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => Cause::Unreachable,
        _ => Cause::Connect,
    }
}

/// The two signals of RFC 9113, section 8.7. h2 hands a peer's `GOAWAY` only to the streams above
/// its last-stream-id; the others see the connection end.
fn is_refusal(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// The error and all beneath it. `io::Error::source` skips the error that it wraps.
fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause, source: None }
    }
}

impl From<InvalidInput> for Failure {
    fn from(input: InvalidInput) -> Self {
        Self::new(Cause::InvalidRequest, input)
    }
}

/// The cause, with the innermost error where that says more.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = self.source.as_deref().and_then(|source| chain(source).last());
        match (self.cause, detail) {
            (Cause::InvalidRequest, Some(detail)) => write!(f, "{detail}"),
            (Cause::ConnectionRefused | Cause::ConnectTimeout | Cause::Dns, _) | (_, None) => {
                write!(f, "{}", self.cause)
            }
            (cause, Some(detail)) => write!(f, "{cause}: {detail}"),
        }
    }
}
