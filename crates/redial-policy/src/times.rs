//! The ways in which servers write a number, a duration or a time.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::DATE;
use jiff::{SignedDuration, Timestamp};

/// A number of seconds above this is a Unix time (2001), since nobody asks for 31 years' wait.
const SMALLEST_UNIX_TIME: Duration = Duration::from_secs(1_000_000_000);

/// The values of a header, trimmed.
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

/// A duration with units, such as `12ms`, `6m0s` or `2 minutes`.
pub(crate) fn with_units(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

/// The time that a number stands for, if it is a Unix time in seconds or milliseconds.
pub(crate) fn unix_time(number: Duration) -> Option<SystemTime> {
    let since = if number >= SMALLEST_UNIX_TIME * 1000 { number / 1000 } else { number };
    (since >= SMALLEST_UNIX_TIME).then(|| SystemTime::UNIX_EPOCH.checked_add(since))?
}

pub(crate) fn http_date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok().or_else(|| {
        // A leap second is legal in HTTP, and httpdate rejects it.
        let (before, after) = text.rsplit_once(":60 ")?;
        let second_before = httpdate::parse_http_date(&format!("{before}:59 {after}")).ok()?;
        Some(second_before + Duration::from_secs(1))
    })
}

/// The server's own clock, so that a time means the same wait however wrong either clock is.
#[derive(Clone, Copy)]
pub(crate) struct Clock<'a> {
    pub(crate) headers: &'a HeaderMap,
    /// For a response with no `Date`.
    pub(crate) now: SystemTime,
}

impl Clock<'_> {
    pub(crate) fn until(self, then: SystemTime) -> Duration {
        let now = texts(self.headers, DATE.as_str()).find_map(http_date).unwrap_or(self.now);
        then.duration_since(now).unwrap_or_default()
    }

    /// A number, as seconds to wait or as a Unix time.
    pub(crate) fn wait_of_number(self, number: Duration) -> Duration {
        unix_time(number).map_or(number, |then| self.until(then))
    }

    /// A wait in any of the forms, or until a time in ISO 8601.
    pub(crate) fn wait(self, text: &str) -> Option<Duration> {
        let iso = || {
            let since = text.parse::<Timestamp>().ok()?.as_duration().try_into().ok()?;
            SystemTime::UNIX_EPOCH.checked_add(since)
        };
        (number(text).map(|number| self.wait_of_number(number)))
            .or_else(|| with_units(text))
            .or_else(|| Some(self.until(http_date(text).or_else(iso)?)))
    }
}

/// The wait in a sentence such as "Please try again in 1.2s." or "Retry after 6 seconds".
pub(crate) fn in_sentence(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase();
    let leads = ["try again in ", "retry in ", "retry after "];
    let (_, rest) = leads.iter().find_map(|lead| text.split_once(lead))?;
    let mut words = rest.split(' ').map(|word| word.trim_end_matches(['.', ',']));
    let first = words.next()?;
    with_units(first).or_else(|| with_units(&format!("{first} {}", words.next()?)))
}
