//! The headers that say where a request goes and where it ends. Servers refuse a request in which
//! they are repeated or untrue, so they are set here, whatever the caller has set.

use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use crate::InvalidInput;

/// The `Content-Length` that the caller set. Only a stream needs it: other bodies know their
/// length.
pub(crate) fn stated_length(headers: &HeaderMap) -> Result<Option<u64>, InvalidInput> {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    if codings.any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
        return Err(InvalidInput::new(
            "Transfer-Encoding can only be chunked; name a compression in Content-Encoding",
        ));
    }
    let number = |value: &HeaderValue| value.to_str().ok()?.parse().ok();
    let mut lengths = headers.get_all(CONTENT_LENGTH).iter().map(number);
    let first = lengths.next().flatten().filter(|first| lengths.all(|it| it == Some(*first)));
    Ok(first.filter(|_| !headers.contains_key(TRANSFER_ENCODING)))
}

/// Frames a body of this `length`, or with `None` one that is sent in chunks.
pub(crate) fn of_body(headers: &mut HeaderMap, length: Option<u64>) {
    match length {
        Some(length) => {
            headers.remove(TRANSFER_ENCODING);
            headers.insert(CONTENT_LENGTH, length.into());
        }
        // Unless it is told, hyper takes a GET of unknown length to have no body.
        None => {
            headers.remove(CONTENT_LENGTH);
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
    }
}

pub(crate) fn of_no_body(headers: &mut HeaderMap, method: &Method) {
    // Many servers answer 411 to these methods without a length.
    let needs_length = matches!(*method, Method::POST | Method::PUT | Method::PATCH);
    if needs_length || headers.contains_key(CONTENT_LENGTH) {
        of_body(headers, Some(0));
    } else {
        headers.remove(TRANSFER_ENCODING);
    }
}

/// Keeps a `Host` header only if it differs from the host of `url`. The transport adds the URL's
/// host itself, and HTTP/2 servers refuse a duplicate.
pub(crate) fn settle_host(headers: &mut HeaderMap, url: &Url) -> Result<(), InvalidInput> {
    let Some(host) = headers.get(HOST).cloned() else { return Ok(()) };
    if headers.get_all(HOST).iter().any(|other| *other != host) {
        return Err(InvalidInput::new("there are two different Host headers; keep one"));
    }
    let named = Authority::try_from(host.as_bytes()).ok().filter(|it| !it.as_str().contains('@'));
    let named = named.ok_or(InvalidInput::new("Host must be a name, with or without a port"))?;
    if named == url.authority() {
        headers.remove(HOST);
    } else {
        headers.insert(HOST, host);
    }
    Ok(())
}
