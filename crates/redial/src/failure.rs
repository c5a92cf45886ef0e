//! Names the cause behind a transport's error.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::{fmt, iter};

use hyper_util::client::legacy::Error as PoolError;

use crate::public::PrivateAddress;
use crate::{Cause, InvalidInput, TransportError};

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// In TLS 1.3 a server judges the client's certificate, or the lack of one, only after the client
/// has begun to send. It has then read none of the request.
const CERTIFICATE_ALERTS: [&str; 8] = [
    "alert: CertificateRequired",
    "alert: HandshakeFailure",
    "alert: BadCertificate",
    "alert: UnsupportedCertificate",
    "alert: CertificateRevoked",
    "alert: CertificateExpired",
    "alert: CertificateUnknown",
    "alert: UnknownCA",
];

/// A forward proxy that wants credentials, or whose URL is not an `http` or `https` one.
const PROXY_FAULTS: [&str; 3] =
    ["proxy authorization required", "scheme is not http", "unsupported scheme"];

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) source: Option<BoxError>,
}

impl Failure {
    pub(crate) fn new(cause: Cause, source: impl Into<BoxError>) -> Self {
        Self { cause, source: Some(source.into()) }
    }

    /// Classifies an error that came instead of a response. An unrecognised error counts as a
    /// dropped connection, since the request may have been served.
    pub(crate) fn of_request(error: impl Into<BoxError>) -> Self {
        let error = match error.into().downcast::<TransportError>() {
            Ok(error) => return error.0,
            Err(error) => error,
        };
        let (error, known) = named_by_reqwest(error);
        let cause = if says(&*error, &CERTIFICATE_ALERTS) {
            Cause::Tls
        } else if known == Some(Cause::Connect) || find(&*error).any(PoolError::is_connect) {
            connect_cause(&*error)
        } else if let Some(cause) = known {
            cause
        } else if find(&*error).any(is_refusal) {
            Cause::StreamRefused
        } else if is_timeout(&*error) {
            Cause::Timeout
        } else {
            Cause::Dropped
        };
        Self::new(cause, error)
    }

    /// Classifies an error that came before any of the request was written.
    pub(crate) fn of_connecting(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        Self::new(connect_cause(&*error), error)
    }

    /// Whether a decoder found the body corrupt, as opposed to truncated.
    pub(crate) fn is_corruption(&self) -> bool {
        let is_bad = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput)
        };
        self.source.as_deref().is_some_and(|source| find(source).any(is_bad))
    }
}

/// Strips the URL from a reqwest error, since it may hold a key, and returns any known cause.
#[cfg(any(feature = "middleware", feature = "tower"))]
fn named_by_reqwest(error: BoxError) -> (BoxError, Option<Cause>) {
    let error: BoxError = match error.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(error) => error,
    };
    let cause = find(&*error).find_map(|error: &reqwest::Error| match error {
        _ if error.is_builder() => Some(Cause::InvalidRequest),
        _ if error.is_redirect() => Some(Cause::BadRedirect),
        _ => error.is_connect().then_some(Cause::Connect),
    });
    (error, cause)
}

#[cfg(not(any(feature = "middleware", feature = "tower")))]
fn named_by_reqwest(error: BoxError) -> (BoxError, Option<Cause>) {
    (error, None)
}

fn connect_cause(error: &(dyn Error + 'static)) -> Cause {
    match find(error).map(io::Error::kind).last() {
        _ if find::<rustls::Error>(error).next().is_some() => Cause::Tls,
        _ if find::<PrivateAddress>(error).next().is_some() => Cause::PrivateAddress,
        _ if says(error, &["dns error"]) => Cause::Dns,
        _ if says(error, &PROXY_FAULTS) => Cause::Proxy,
        _ if is_timeout(error) => Cause::ConnectTimeout,
        Some(ErrorKind::ConnectionRefused) => Cause::ConnectionRefused,
        Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => Cause::Unreachable,
        _ => Cause::Connect,
    }
}

/// Matches on message text, for errors to which other crates give no type of their own.
fn says(error: &(dyn Error + 'static), phrases: &[&str]) -> bool {
    chain(error).map(ToString::to_string).any(|text| phrases.iter().any(|it| text.contains(it)))
}

fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    #[cfg(any(feature = "middleware", feature = "tower"))]
    if find(error).any(reqwest::Error::is_timeout) {
        return true;
    }
    find(error).any(|error: &io::Error| error.kind() == ErrorKind::TimedOut)
        || find::<tokio::time::error::Elapsed>(error).next().is_some()
}

fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a E> {
    chain(error).filter_map(|error| error.downcast_ref())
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
            (Cause::InvalidRequest | Cause::PrivateAddress, Some(detail)) => write!(f, "{detail}"),
            (Cause::ConnectionRefused | Cause::ConnectTimeout | Cause::Dns, _) | (_, None) => {
                write!(f, "{}", self.cause)
            }
            (cause, Some(detail)) => write!(f, "{cause}: {detail}"),
        }
    }
}
