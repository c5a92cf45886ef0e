use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use redial::{Fate, Report};

const FATE: HeaderName = HeaderName::from_static("redial-fate");
const WORST_FATE: HeaderName = HeaderName::from_static("redial-worst-fate");
const ATTEMPTS: HeaderName = HeaderName::from_static("redial-attempts");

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

/// Removes the headers that speak of one connection, by definition or by `Connection`'s word.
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

/// There is no report if the proxy made no call.
pub(crate) fn add_report(headers: &mut HeaderMap, report: Option<&Report>) {
    let fate = |of: fn(&Report) -> Fate| report.map_or(Fate::NotSent, of).as_str();
    headers.insert(FATE, HeaderValue::from_static(fate(Report::fate)));
    headers.insert(WORST_FATE, HeaderValue::from_static(fate(Report::worst_fate)));
    headers.insert(ATTEMPTS, report.map_or(0, |report| report.attempts().len()).into());
}
