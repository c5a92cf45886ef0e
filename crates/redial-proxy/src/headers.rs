use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::answer::Summary;

const FATE: HeaderName = HeaderName::from_static("redial-fate");
const WORST_FATE: HeaderName = HeaderName::from_static("redial-worst-fate");
const ATTEMPTS: HeaderName = HeaderName::from_static("redial-attempts");
const REQUEST_ID: HeaderName = HeaderName::from_static("redial-request-id");

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Removes hop-by-hop headers: the standard ones, and those that `Connection` lists.
pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let listed = listed
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|name| !matches!(*name, "keep-alive" | "close") && headers.contains_key(*name));
    let defined = headers.keys().filter(|name| is_hop_by_hop(name)).cloned();
    for name in
        listed.filter_map(|name| name.parse().ok()).chain(defined).collect::<Vec<HeaderName>>()
    {
        headers.remove(name);
    }
}

/// What ties a response to its line in the log.
pub(crate) fn request_id() -> HeaderValue {
    let random = fastrand::u64(..);
    let digits: [u8; 16] =
        std::array::from_fn(|place| b"0123456789abcdef"[(random >> (4 * place)) as usize % 16]);
    HeaderValue::from_bytes(&digits).expect("digits are a valid header")
}

pub(crate) fn add_summary(headers: &mut HeaderMap, summary: &Summary, request_id: HeaderValue) {
    headers.insert(FATE, HeaderValue::from_static(summary.fate.as_str()));
    headers.insert(WORST_FATE, HeaderValue::from_static(summary.worst_fate.as_str()));
    // The usual count needs no allocation.
    let once = (summary.attempts == 1).then_some(HeaderValue::from_static("1"));
    headers.insert(ATTEMPTS, once.unwrap_or_else(|| summary.attempts.into()));
    headers.insert(REQUEST_ID, request_id);
}
