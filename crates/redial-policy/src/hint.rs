//! Reads how long a server asks the client to wait.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::quota;

/// A wait that a server asked for, before the policy's limits are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hint {
    /// How long to wait, counted from the response.
    pub duration: Duration,
    /// How the server said so.
    pub form: HintForm,
}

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
}

impl HintForm {
    pub(crate) const ALL: [Self; 6] = [
        Self::Seconds,
        Self::Date,
        Self::Fraction,
        Self::Milliseconds,
        Self::RateLimit,
        Self::XRateLimitReset,
    ];

    /// The header that carries this form, in lower case.
    pub fn header(self) -> &'static str {
        match self {
            Self::Seconds | Self::Date | Self::Fraction => "retry-after",
            Self::Milliseconds => "retry-after-ms",
            Self::RateLimit => "ratelimit",
            Self::XRateLimitReset => "x-ratelimit-reset",
        }
    }
}

/// The longest explicit wait in an accepted form, or else the time until a spent quota returns.
pub(crate) fn read(headers: &HeaderMap, forms: &[HintForm], now: SystemTime) -> Option<Hint> {
    let server_now = server_time(headers, now);
    let retry_after = texts(headers, RETRY_AFTER.as_str()).filter_map(|text| {
        Some(match number(text) {
            Some(duration) if text.contains('.') => Hint { duration, form: HintForm::Fraction },
            Some(duration) => Hint { duration, form: HintForm::Seconds },
            None => Hint { duration: until(date(text)?, server_now), form: HintForm::Date },
        })
    });
    let milliseconds = texts(headers, HintForm::Milliseconds.header())
        .filter_map(number)
        .map(|thousands| Hint { duration: thousands / 1000, form: HintForm::Milliseconds });

    let explicit = retry_after.chain(milliseconds).filter(|hint| forms.contains(&hint.form));
    explicit.max_by_key(|hint| hint.duration).or_else(|| {
        let quota =
            quota::read(headers, forms, now).filter(|quota| quota.remaining.unwrap_or(0) == 0)?;
        Some(Hint { duration: quota.reset, form: quota.form })
    })
}

/// The server's own clock, so that a date means the same wait however wrong either clock is.
pub(crate) fn server_time(headers: &HeaderMap, now: SystemTime) -> SystemTime {
    texts(headers, DATE.as_str()).find_map(date).unwrap_or(now)
}

pub(crate) fn until(then: SystemTime, now: SystemTime) -> Duration {
    then.duration_since(now).unwrap_or_default()
}

pub(crate) fn texts<'a>(
    headers: &'a HeaderMap,
    name: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    headers.get_all(name).into_iter().filter_map(|value| Some(value.to_str().ok()?.trim()))
}

/// `digits[.digits]` as seconds. A float parser alone would also take `NaN`, `-1` and `1e3`.
pub(crate) fn number(text: &str) -> Option<Duration> {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let seconds = text.parse().ok().filter(|_| digits(whole) && digits(fraction))?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok().or_else(|| {
        // A leap second is legal in HTTP, and httpdate rejects it.
        let (before, after) = text.rsplit_once(":60 ")?;
        let second_before = httpdate::parse_http_date(&format!("{before}:59 {after}")).ok()?;
        Some(second_before + Duration::from_secs(1))
    })
}
