use std::fmt;

/// Why a call has no whole response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The request could not be built, or its body could not be opened.
    InvalidRequest,
    /// The call ended while it was held back. Its [`Stop`](crate::Stop) says why.
    Held,
    /// The address is not public, and the client is allowed only public ones.
    PrivateAddress,
    /// The host name did not resolve.
    Dns,
    /// Nothing listens at that address.
    ConnectionRefused,
    /// There is no route to the host.
    Unreachable,
    /// The connection was not made in time.
    ConnectTimeout,
    /// The connection failed in another way before the request was written.
    Connect,
    /// The certificate was rejected, the peer wants one of ours, or it does not speak TLS.
    Tls,
    /// HTTP/2 `REFUSED_STREAM`, or a `GOAWAY` below the request's stream.
    StreamRefused,
    /// The connection ended after the request was written and before any response.
    Dropped,
    /// The request was written and no response came in time.
    Timeout,
    /// The caller gave up.
    Cancelled,
    /// A redirect leads in a circle or to an address that cannot be followed.
    BadRedirect,
    /// The body ended early or could not be decoded.
    BodyCut,
    /// The body did not arrive in time.
    BodyTimeout,
    /// The body is larger than the limit for buffered bodies.
    BodyTooLarge,
    /// The system's proxy wants credentials, or is of a kind that cannot be used.
    Proxy,
    /// A rule that the caller keeps to, such as the site's `robots.txt`, forbids the address.
    Forbidden,
    /// The body of a 2xx holds an error, or only the start of an answer.
    NoAnswer,
}

impl Cause {
    /// The name used in JSON and logs, such as `connection-refused`.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    /// Whether another attempt would fail in the same way.
    pub(crate) fn is_permanent(self) -> bool {
        matches!(
            self,
            Self::InvalidRequest | Self::PrivateAddress | Self::Tls | Self::Proxy | Self::Forbidden
        )
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::InvalidRequest => ("invalid-request", "invalid request"),
            Self::Held => ("held", "not sent"),
            Self::PrivateAddress => ("private-address", "not a public address"),
            Self::Dns => ("dns", "host name not found"),
            Self::ConnectionRefused => ("connection-refused", "connection refused"),
            Self::Unreachable => ("unreachable", "host unreachable"),
            Self::ConnectTimeout => ("connect-timeout", "timed out connecting"),
            Self::Connect => ("connect", "could not connect"),
            Self::Tls => ("tls", "TLS failure"),
            Self::StreamRefused => ("stream-refused", "HTTP/2 stream refused"),
            Self::Dropped => ("dropped", "connection dropped before any response"),
            Self::Timeout => ("timeout", "timed out waiting for the response"),
            Self::Cancelled => ("cancelled", "cancelled"),
            Self::BadRedirect => ("bad-redirect", "redirect cannot be followed"),
            Self::BodyCut => ("body-cut", "response body cut short or corrupt"),
            Self::BodyTimeout => ("body-timeout", "timed out reading the response body"),
            Self::BodyTooLarge => ("body-too-large", "response body too large"),
            Self::Proxy => ("proxy", "the system's proxy cannot be used"),
            Self::Forbidden => ("forbidden", "not sent"),
            Self::NoAnswer => ("no-answer", "response holds no whole answer"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.words().1)
    }
}
