//! The `RateLimit` and `RateLimit-Policy` fields of the IETF's draft.

use std::time::Duration;

use http::HeaderMap;
use sfv::{BareItem, Dictionary, Item, List, ListEntry, Parser};

use super::{Kind, Quota, Unit};
use crate::HintForm;
use crate::times::texts;

/// With `reads_policies`, a quota takes its unit and any missing window from `RateLimit-Policy`.
pub(super) fn read(headers: &HeaderMap, reads_policies: bool) -> Vec<Quota> {
    // The current draft: `"burst";r=0;t=30, "daily";r=900;t=8000`. Draft 12 has `a` and `w` for those.
    let from_item = |item: Item| {
        let mut policies = items(headers, "ratelimit-policy").filter(|_| reads_policies);
        let policy = policies.find(|policy| policy.bare_item == item.bare_item);
        let (seconds, kind) = match item.params.get("t").or(item.params.get("w")) {
            Some(reset) => (count(reset)?, Kind::Window),
            None => (count(policy.as_ref()?.params.get("w")?)?, Kind::WindowLength),
        };
        let unit = policy.as_ref().and_then(unit).unwrap_or("requests");
        let quota = window(count(item.params.get("r").or(item.params.get("a"))?)?, seconds);
        (unit != "concurrent-requests").then_some(Quota {
            kind,
            limit: policy.as_ref().and_then(|it| count(it.params.get("q")?)),
            unit: if unit == "requests" { Unit::Requests } else { Unit::Other },
            ..quota
        })
    };
    let current = items(headers, "ratelimit").take(MOST_ITEMS).filter_map(from_item);
    current.chain(texts(headers, "ratelimit").filter_map(from_dictionary)).collect()
}

/// Far more items than any server sends. It bounds the look-up of their policies, which is
/// quadratic.
const MOST_ITEMS: usize = 32;

pub(super) fn slots(headers: &HeaderMap) -> Option<u32> {
    let mut policies = items(headers, "ratelimit-policy");
    let policy = policies.find(|policy| unit(policy) == Some("concurrent-requests"))?;
    count(policy.params.get("q")?)?.try_into().ok()
}

fn items<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = Item> + use<'a> {
    let lists =
        texts(headers, name).flat_map(|text| Parser::new(text).parse::<List>().unwrap_or_default());
    lists.filter_map(|entry| match entry {
        ListEntry::Item(item) => Some(item),
        ListEntry::InnerList(_) => None,
    })
}

/// Draft 7: `limit=100, remaining=0, reset=30`.
fn from_dictionary(text: &str) -> Option<Quota> {
    let members: Dictionary = Parser::new(text).parse().ok()?;
    match (members.get("remaining")?, members.get("reset")?) {
        (ListEntry::Item(remaining), ListEntry::Item(reset)) => {
            Some(window(count(&remaining.bare_item)?, count(&reset.bare_item)?))
        }
        _ => None,
    }
}

fn window(remaining: u64, seconds: u64) -> Quota {
    Quota::window(Some(remaining), Duration::from_secs(seconds), HintForm::RateLimit)
}

fn count(item: &BareItem) -> Option<u64> {
    item.as_integer()?.try_into().ok()
}

fn unit(policy: &Item) -> Option<&str> {
    Some(policy.params.get("qu")?.as_string()?.as_str())
}
