//! The forms of a wait, of which a policy accepts some.

/// A way in which servers say how long to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HintForm {
    /// `Retry-After: 3`
    Seconds,
    /// `Retry-After: Sun, 06 Nov 1994 08:49:37 GMT`, or either older date form.
    Date,
    /// `Retry-After: 1.5`
    Fraction,
    /// `retry-after-ms: 1500`
    Milliseconds,
    /// `RateLimit: "default";r=0;t=30`, or the fields of earlier drafts.
    RateLimit,
    /// `X-RateLimit-Reset`, as seconds to wait or as a Unix time.
    XRateLimitReset,
    /// `Retry-After: 1800000000`, `Retry-After: 90s`, or a time in ISO 8601.
    Unofficial,
    /// Another spelling of a quota, such as `x-ratelimit-reset-tokens: 6m0s`.
    Quota,
    /// A header that the policy names.
    Header,
    /// A field of the body that the policy names.
    Body,
    /// The policy's default wait for a response that states none. It doubles with each retry.
    Known,
}

impl HintForm {
    /// The header that carries this form, in lower case, or a word for where else it comes from.
    pub fn header(self) -> &'static str {
        match self {
            Self::Seconds | Self::Date | Self::Fraction | Self::Unofficial => "retry-after",
            Self::Milliseconds => "retry-after-ms",
            Self::RateLimit => "ratelimit",
            Self::XRateLimitReset => "x-ratelimit-reset",
            Self::Quota => "quota",
            Self::Header => "header",
            Self::Body => "body",
            Self::Known => "policy",
        }
    }
}
