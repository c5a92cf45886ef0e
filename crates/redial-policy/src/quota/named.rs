//! Quotas that have a header for each of their parts.
//!
//! Every vendor has its own spelling: `x-rate-limit-remaining`, `x-ratelimit-reset-tokens`,
//! `anthropic-ratelimit-input-tokens-limit`. In each, one word names the part, and what is left
//! names the quota.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Kind, Quota, Unit};
use crate::HintForm;
use crate::times::{Clock, number, with_units};

/// A bucket that is stated as `used/size` drains in this time, whatever its size.
const DRAIN_TIME: Duration = Duration::from_secs(20);

/// A rate that is stated with no remaining count is slowed by this factor, for network jitter.
const RATE_MARGIN: f64 = 1.05;

/// The length of a Unix time in whole seconds.
const UNIX_DIGITS: usize = 10;

#[derive(Default)]
struct Parts {
    limit: Option<u64>,
    remaining: Option<u64>,
    reset: Option<Duration>,
    is_rounded: bool,
    /// Preferred to `reset`, since it does not depend on a clock.
    reset_after: Option<Duration>,
    window: Option<Duration>,
}

/// Without `reads_all`, only `RateLimit-` and `X-RateLimit-` with plain numbers are read.
pub(super) fn read(clock: Clock<'_>, reads_all: bool) -> Vec<Quota> {
    let (mut quotas, mut groups) = (Vec::new(), BTreeMap::<_, Parts>::new());
    for (name, value) in clock.headers {
        let (name, value) = (name.as_str(), value.to_str().unwrap_or_default().trim());
        if name.ends_with("-api-call-limit") {
            quotas.extend(from_fraction(value));
        } else if let Some((vendor, rest)) =
            name.split_once("ratelimit-").or(name.split_once("rate-limit-"))
            && let Some((part, unit)) = split_part(rest)
        {
            let is_plain =
                matches!(part, "remaining" | "reset") && unit.is_empty() && number(value).is_some();
            if reads_all || (is_plain && !name.contains("rate-limit")) {
                groups.entry((vendor, unit)).or_default().add(part, value, clock);
            }
        }
    }
    for ((vendor, unit), parts) in groups {
        let form = match (vendor, unit) {
            ("", "") => HintForm::RateLimit,
            ("x-", "") => HintForm::XRateLimitReset,
            _ => HintForm::Quota,
        };
        quotas.extend(parts.into_quota(unit, form));
    }
    quotas
}

/// Splits a header's name into its part, such as `remaining`, and the unit before or after that.
fn split_part(name: &str) -> Option<(&'static str, &str)> {
    let parts =
        ["reset-after", "interval-milliseconds", "remaining", "reset", "limit", "max", "interval"];
    parts.into_iter().find_map(|part| {
        let unit = name.strip_prefix(part).or(name.strip_suffix(part))?;
        Some((part, unit.trim_matches('-')))
    })
}

impl Parts {
    fn add(&mut self, part: &str, value: &str, clock: Clock<'_>) {
        let (count, window) = value.split_once(";w=").unwrap_or((value, ""));
        let count = number(count).map(|count| count.as_secs());
        self.window = self.window.or(number(window));
        match part {
            "limit" | "max" => self.limit = self.limit.or(count),
            "remaining" => self.remaining = self.remaining.or(count),
            "reset" => {
                self.reset = self.reset.max(clock.wait(value));
                self.is_rounded = value.len() == UNIX_DIGITS && value.parse::<u64>().is_ok();
            }
            "reset-after" => self.reset_after = self.reset_after.max(clock.wait(value)),
            "interval" => self.window = number(value).or(with_units(value)),
            _ => self.window = number(value).map(|thousands| thousands / 1000),
        }
    }

    fn into_quota(self, unit: &str, form: HintForm) -> Option<Quota> {
        let Self { limit, remaining, window, .. } = self;
        let reset = self.reset_after.or(self.reset);
        // Mistral names the window, and no reset.
        let (unit, window) = match unit.strip_suffix("-minute").filter(|_| reset.is_none()) {
            Some(unit) => (unit, Some(Duration::from_secs(60))),
            None => (unit, window),
        };
        let counted = match unit {
            "tokens" | "input-tokens" | "project-tokens" => Unit::Tokens,
            _ if unit.is_empty() || unit == "req" || unit.starts_with("requests") => Unit::Requests,
            _ => Unit::Other,
        };
        // A quota that names its unit is a token bucket, which is full at its reset.
        if unit == "requests" || unit.ends_with("tokens") {
            let (remaining, reset) =
                (remaining?, reset.or(window).filter(|reset| !reset.is_zero())?);
            let used = limit.and_then(|limit| limit.checked_sub(remaining));
            let kind = used.and_then(|used| each(reset, used)).map_or(Kind::Window, Kind::Bucket);
            let quota = Quota::window(Some(remaining), reset, form);
            return Some(Quota { kind, limit, unit: counted, ..quota });
        }
        let kind = match (reset, remaining) {
            (Some(_), _) => Kind::Window,
            (None, Some(_)) => Kind::WindowLength,
            (None, None) => {
                Kind::Bucket(each(window?, limit?)?.min(super::LONGEST_GUESS).mul_f64(RATE_MARGIN))
            }
        };
        let quota = Quota::window(remaining, reset.or(window)?, form);
        let is_rounded = self.is_rounded && self.reset_after.is_none();
        Some(Quota { kind, limit, is_rounded, unit: counted, ..quota })
    }
}

fn from_fraction(text: &str) -> Option<Quota> {
    let (used, size) = text.split_once('/')?;
    let (used, size) = (used.parse::<u32>().ok()?, size.parse::<u32>().ok()?);
    let refill = each(DRAIN_TIME, size.into())?;
    let quota = Quota::window(
        Some(size.saturating_sub(used).into()),
        refill * used.min(size),
        HintForm::Quota,
    );
    Some(Quota { kind: Kind::Bucket(refill), ..quota })
}

fn each(time: Duration, count: u64) -> Option<Duration> {
    time.checked_div(count.try_into().unwrap_or(u32::MAX))
}
