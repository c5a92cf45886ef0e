//! Limits that the user declares, which are never crossed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{PolicyError, times};

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// At most so many requests, or tokens, in any period, written as `3/s`, `500/m`, `5000/h`, `10000/d` or `30/6s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub(crate) count: u32,
    pub(crate) period: Duration,
}

/// Whose requests a declared [`Rate`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RateBy {
    /// The requests to one origin with one credential.
    Account,
    /// All requests to one origin.
    Origin,
}

impl Rate {
    /// About how long it takes to get through so many requests or tokens.
    pub fn time_for(self, count: u64) -> Duration {
        let seconds = self.period.as_secs_f64() * count as f64 / f64::from(self.count);
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}

impl FromStr for Rate {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let parse = || {
            let lower = text.to_ascii_lowercase();
            let (count, period) = lower.split_once('/')?;
            let period = period.trim();
            let (times, unit) = period.split_at(period.find(char::is_alphabetic)?);
            let times = if times.is_empty() { "1" } else { times.trim() };
            let period = match unit {
                "d" | "day" | "days" => times::with_units(&format!("{times}h"))?.checked_mul(24)?,
                _ => times::with_units(&format!("{times}{unit}"))?,
            };
            let count = count.trim().parse().ok().filter(|count| *count > 0)?;
            (!period.is_zero() && period <= LONGEST_PERIOD).then_some(Self { count, period })
        };
        parse().ok_or_else(|| {
            PolicyError::new(
                "a rate",
                format!("{text:?}"),
                "a whole number for a period, such as 3/s, 500/m or 30/6s",
            )
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];
        match units.iter().find(|(_, seconds)| self.period == Duration::from_secs(*seconds)) {
            Some((unit, _)) => write!(f, "{}/{unit}", self.count),
            None => write!(f, "{}/{}s", self.count, self.period.as_secs_f64()),
        }
    }
}
