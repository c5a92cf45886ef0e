//! Reads how many requests a server says are left, and for how long.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use sfv::{BareItem, Dictionary, List, ListEntry, Parser};

use crate::HintForm;
use crate::hint::{number, server_time, texts, until};

/// An `X-RateLimit-Reset` above this is a Unix time (2001), since nobody asks for 31 years' wait.
const SMALLEST_UNIX_TIME: Duration = Duration::from_secs(1_000_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quota {
    /// `None` if the server names only the time.
    pub(crate) remaining: Option<u64>,
    pub(crate) reset: Duration,
    pub(crate) form: HintForm,
}

/// The tightest quota that the response names in an accepted form.
pub(crate) fn read(headers: &HeaderMap, forms: &[HintForm], now: SystemTime) -> Option<Quota> {
    let mut quotas = Vec::new();
    if forms.contains(&HintForm::RateLimit) {
        for text in texts(headers, HintForm::RateLimit.header()) {
            quotas.extend(from_list(text));
            quotas.extend(from_dictionary(text));
        }
        let names = ("ratelimit-remaining", "ratelimit-reset");
        quotas.extend(from_pair(headers, names, HintForm::RateLimit, now));
    }
    if forms.contains(&HintForm::XRateLimitReset) {
        let names = ("x-ratelimit-remaining", HintForm::XRateLimitReset.header());
        quotas.extend(from_pair(headers, names, HintForm::XRateLimitReset, now));
    }
    quotas.into_iter().min_by_key(|quota| (quota.remaining.unwrap_or(0), Reverse(quota.reset)))
}

/// The current draft: `"burst";r=0;t=30, "daily";r=900;t=8000`.
fn from_list(text: &str) -> impl Iterator<Item = Quota> {
    let list: List = Parser::new(text).parse().unwrap_or_default();
    list.into_iter().filter_map(|entry| match entry {
        ListEntry::Item(item) => from_items(item.params.get("r")?, item.params.get("t")?),
        ListEntry::InnerList(_) => None,
    })
}

/// Draft 7: `limit=100, remaining=0, reset=30`.
fn from_dictionary(text: &str) -> Option<Quota> {
    let members: Dictionary = Parser::new(text).parse().ok()?;
    match (members.get("remaining")?, members.get("reset")?) {
        (ListEntry::Item(remaining), ListEntry::Item(reset)) => {
            from_items(&remaining.bare_item, &reset.bare_item)
        }
        _ => None,
    }
}

fn from_items(remaining: &BareItem, reset: &BareItem) -> Option<Quota> {
    let count = |item: &BareItem| u64::try_from(item.as_integer()?).ok();
    let reset = Duration::from_secs(count(reset)?);
    Some(Quota { remaining: Some(count(remaining)?), reset, form: HintForm::RateLimit })
}

/// A header each for the count and the time.
fn from_pair(
    headers: &HeaderMap,
    (remaining, reset): (&str, &str),
    form: HintForm,
    now: SystemTime,
) -> Option<Quota> {
    let mut reset = texts(headers, reset).filter_map(number).max()?;
    if reset >= SMALLEST_UNIX_TIME * 1000 {
        reset /= 1000;
    }
    if reset >= SMALLEST_UNIX_TIME {
        let then = SystemTime::UNIX_EPOCH.checked_add(reset)?;
        reset = until(then, server_time(headers, now));
    }
    let remaining = texts(headers, remaining).find_map(number).map(|count| count.as_secs());
    Some(Quota { remaining, reset, form })
}
