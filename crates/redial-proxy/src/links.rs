//! Points the `Link` and `Location` headers that name the upstream at the proxy.

use http::header::{HOST, LINK, LOCATION};
use http::{HeaderMap, HeaderValue};
use redial::Url;

/// The scheme and host by which a client reached the proxy. Without a `Host`, links become relative.
pub(crate) fn own_origin(request: &HeaderMap) -> String {
    let is_plain =
        |host: &&str| host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_:[]".contains(&it));
    let host = request.get(HOST).and_then(|host| host.to_str().ok()).filter(is_plain);
    let is_secure = request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    host.map_or(String::new(), |host| {
        format!("{}://{host}", if is_secure { "https" } else { "http" })
    })
}

/// `own` is the proxy's URL for `upstream`, with no slash at the end.
pub(crate) fn rewrite(headers: &mut HeaderMap, upstream: &Url, own: &str) {
    for (name, value) in headers.iter_mut().filter(|(name, _)| [LINK, LOCATION].contains(name)) {
        let Ok(text) = str::from_utf8(value.as_bytes()) else { continue };
        let moved = |target: &str| {
            below(target, upstream).map_or(target.to_owned(), |rest| [own, rest].concat())
        };
        let in_brackets = |part: &str| match part.split_once('>') {
            Some((target, parameters)) => format!("{}>{parameters}", moved(target)),
            None => part.to_owned(),
        };
        let text = if name == LOCATION {
            moved(text)
        } else {
            text.split('<').map(in_brackets).collect::<Vec<_>>().join("<")
        };
        if let Ok(rewritten) = HeaderValue::try_from(text) {
            *value = rewritten;
        }
    }
}

/// What follows the upstream's path in `target`, as it was written, if it is below that path.
fn below<'a>(target: &'a str, upstream: &Url) -> Option<&'a str> {
    let path = match target.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))
    {
        Some((_, rest)) => {
            let is_upstream = upstream.join(target).ok()?.origin() == upstream.origin();
            is_upstream.then(|| &rest[rest.find(['/', '?', '#']).unwrap_or(rest.len())..])?
        }
        None => Some(target).filter(|target| target.starts_with('/'))?,
    };
    let rest = path.strip_prefix(upstream.path().trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with(['/', '?', '#'])).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_below_the_upstream_is_rewritten() {
        let upstream = "https://api.test/v3/".parse().unwrap();
        for (target, rewritten) in [
            ("https://api.test/v3/a?b=c,d%2f", "http://own/gh/a?b=c,d%2f"),
            ("HTTPS://API.test:443/v3", "http://own/gh"),
            ("//api.test/v3?a", "http://own/gh?a"),
            ("/v3/a?to=https://b//c", "http://own/gh/a?to=https://b//c"),
            ("https://api.test/v30", ""),
            ("https://api.test.example/v3/a", ""),
            ("https://api.test:8443/v3/a", ""),
            ("http://api.test/v3/a", ""),
            ("?page=2", ""),
        ] {
            let link = |target| format!(r#"<{target}>; rel="next", <{target}>; title="a < b""#);
            let mut headers: HeaderMap = [(LOCATION, target.to_owned()), (LINK, link(target))]
                .map(|(name, value)| (name, value.parse().unwrap()))
                .into_iter()
                .collect();
            rewrite(&mut headers, &upstream, "http://own/gh");
            let wanted = if rewritten.is_empty() { target } else { rewritten };
            assert_eq!([&headers[LOCATION], &headers[LINK]], [wanted, &link(wanted)]);
        }
    }
}
