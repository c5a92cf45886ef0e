//! Finds the credentials in a request, and blanks them wherever a server echoes them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue};
use http_body::{Body, Frame};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use crate::failure::BoxError;
use crate::stream::Frames;

/// Shorter text turns up by chance, and blanking it would damage the response.
const SHORTEST_SECRET: usize = 6;

/// How the name of a header or parameter that holds a credential ends, in any letter case.
const SECRET_NAMES: [&str; 13] = [
    "auth",
    "authorization",
    "cookie",
    "credential",
    "key",
    "passwd",
    "password",
    "pwd",
    "secret",
    "session",
    "sig",
    "signature",
    "token",
];

/// Prefixes of names that look like credentials but are not, such as `page_token` or `sort_key`.
const PLAIN_NAMES: [&str; 7] =
    ["continuation", "idempotency", "next", "order", "page", "partition", "sort"];

/// A cookie or a field of this length is taken for a secret whatever its name.
const SHORTEST_UNNAMED: usize = 16;

/// A URL as it may be logged: its password, a bot's token in its path, and each parameter that is
/// named like a key or a token are replaced by `***`. It works on text, so the URL need not be valid.
///
/// ```
/// let shown = redial::without_credentials("https://ann:pw@example.com/?page=2&api_key=k");
/// assert_eq!(shown, "https://ann:***@example.com/?page=2&api_key=***");
/// ```
pub fn without_credentials(url: &str) -> String {
    let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let start = address.find("://").map_or(0, |at| at + 3);
    let authority = address[start..].split(['/', '#']).next().unwrap_or_default();
    let password = authority.find(':').zip(authority.rfind('@')).filter(|(colon, at)| colon < at);
    let mut shown = match password {
        // With an empty password, it is the user that is the key.
        Some((colon, at)) if at == colon + 1 => {
            format!("{}***{}", &address[..start], &address[start + colon..])
        }
        Some((colon, at)) => format!("{}***{}", &address[..=start + colon], &address[start + at..]),
        None => address.to_owned(),
    };
    if let Some(token) = token_in_path(&address[start + authority.len()..]) {
        shown = shown.replace(token, "***");
    }
    for pair in query.split_inclusive(['?', '&']) {
        match pair.split_once('=').filter(|(name, _)| is_secret_name(name)) {
            Some((name, _)) => {
                shown.extend([name, "=***", if pair.ends_with('&') { "&" } else { "" }])
            }
            None => shown.push_str(pair),
        }
    }
    shown
}

/// The token in a first segment such as `/bot123:ABC`, where bot APIs carry it.
pub(crate) fn token_in_path(path: &str) -> Option<&str> {
    let token =
        path.strip_prefix("/file").unwrap_or(path).strip_prefix("/bot")?.split('/').next()?;
    let (id, _) = token.split_once(':')?;
    (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())).then_some(token)
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.trim().trim_end_matches("[]").trim_end_matches("%5b%5d");
    SECRET_NAMES.iter().any(|end| name.ends_with(end))
        && !PLAIN_NAMES.iter().any(|start| name.starts_with(start))
}

/// Credentials, in each spelling in which they may come back.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST_SECRET {
            return;
        }
        let in_query: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_json = secret.replace('\\', "\\\\").replace('"', "\\\"");
        for spelling in [secret.to_owned(), in_query, in_json.replace('/', "\\/"), in_json] {
            if !self.0.contains(&spelling) {
                self.0.push(spelling);
            }
        }
    }

    pub(crate) fn add_request(&mut self, url: &Url, headers: &HeaderMap) {
        self.add_url(url);
        // A scraping API takes the page's address as a parameter.
        for inner in url.query_pairs().filter_map(|(_, value)| Url::parse(&value).ok()) {
            self.add_url(&inner);
        }
        for (name, value) in headers {
            if is_secret_name(name.as_str()) || value.is_sensitive() {
                self.add_header(&String::from_utf8_lossy(value.as_bytes()));
            }
        }
    }

    fn add_url(&mut self, url: &Url) {
        self.add(token_in_path(url.path()).unwrap_or_default());
        self.add(&percent_decode_str(url.password().unwrap_or_default()).decode_utf8_lossy());
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
        for (_, as_written) in pairs.filter(|(name, _)| is_secret_name(name)) {
            self.add(as_written);
            self.add(&percent_decode_str(&as_written.replace('+', " ")).decode_utf8_lossy());
        }
    }

    /// A server may echo the whole value, one cookie or parameter of it, or what it decodes to.
    fn add_header(&mut self, value: &str) {
        let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let split = value.split_once(' ').filter(|(scheme, _)| is_scheme(scheme));
        let (scheme, credential) = split.unwrap_or(("", value));
        self.add(credential);
        for (name, part) in credential.split([';', ',']).filter_map(|part| part.split_once('=')) {
            let is_session = name.to_ascii_lowercase().ends_with("id");
            if is_session || is_secret_name(name) || part.len() >= SHORTEST_UNNAMED {
                self.add(part.trim_matches('"'));
            }
        }
        if scheme.eq_ignore_ascii_case("basic") {
            let decoded = BASE64_STANDARD.decode(credential).unwrap_or_default();
            // Some APIs take their key as the user, with no password.
            let decoded = String::from_utf8_lossy(&decoded);
            self.add(decoded.split_once(':').map_or("", |(user, password)| match password {
                "" => user,
                _ => password,
            }));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Overwrites in place, so that `Content-Length` stays true. Returns whether it found any.
    pub(crate) fn blank(&self, bytes: &mut [u8]) -> bool {
        // All are found first, since one may be a part of another.
        let found = self.0.iter().flat_map(|secret| {
            memmem::find_iter(bytes, secret).map(|start| start..start + secret.len())
        });
        let found: Vec<_> = found.collect();
        found.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
        !found.is_empty()
    }

    /// Hides their lengths too. The longest goes first, since one may be a part of another.
    pub(crate) fn blank_text(mut self, text: &str) -> String {
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    pub(crate) fn blank_url(&self, url: &mut Url) {
        if self.0.iter().any(|secret| url.as_str().contains(secret)) {
            let mut bytes = url.as_str().as_bytes().to_vec();
            self.blank(&mut bytes);
            if let Ok(blanked) = Url::parse(&String::from_utf8_lossy(&bytes)) {
                *url = blanked;
            }
        }
    }

    pub(crate) fn blank_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|_| !self.is_empty()) {
            let mut bytes = value.as_bytes().to_vec();
            if self.blank(&mut bytes)
                && let Ok(blanked) = HeaderValue::from_bytes(&bytes)
            {
                *value = blanked;
            }
        }
    }

    /// Blanks the `rest` of a body. An end of `start` that may be half a secret is moved into it.
    pub(crate) fn blank_stream(self, start: &mut BytesMut, rest: Frames) -> Frames {
        let undecided = self.split_undecided(start);
        Box::pin(Blanked { secrets: self, undecided, rest: Some(rest) })
    }

    /// Splits off the longest suffix of `bytes` that could be the start of a secret.
    fn split_undecided(&self, bytes: &mut BytesMut) -> BytesMut {
        let overlap = |secret: &String| {
            (1..secret.len()).rev().find(|length| bytes.ends_with(&secret.as_bytes()[..*length]))
        };
        let longest = self.0.iter().filter_map(overlap).max().unwrap_or(0);
        bytes.split_off(bytes.len() - longest)
    }
}

struct Blanked {
    secrets: Secrets,
    undecided: BytesMut,
    rest: Option<Frames>,
}

impl Body for Blanked {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while let Some(rest) = &mut self.rest {
            let frame = ready!(rest.as_mut().poll_frame(context)).transpose()?;
            let mut bytes = self.undecided.split();
            match frame.as_ref().and_then(Frame::data_ref) {
                Some(chunk) => {
                    bytes.extend_from_slice(chunk);
                    self.secrets.blank(&mut bytes);
                    self.undecided = self.secrets.split_undecided(&mut bytes);
                }
                None => self.rest = None,
            }
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes.freeze()))));
            }
        }
        Poll::Ready(None)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    #[tokio::test]
    async fn a_secret_is_blanked_wherever_the_body_is_split() {
        let (text, mut secrets) = ("CANARY, CANCANARY and CANAR", Secrets::default());
        secrets.add("CANARY");
        for size in 1..text.len() {
            let mut chunks = text.as_bytes().chunks(size);
            let mut start = BytesMut::from(chunks.next().unwrap());
            secrets.blank(&mut start);
            let rest = stream::iter(chunks.map(|chunk| Ok(Frame::data(Bytes::from(chunk)))));
            let rest = secrets.clone().blank_stream(&mut start, Box::pin(StreamBody::new(rest)));
            start.extend(rest.collect().await.unwrap().to_bytes());
            assert_eq!(start, "******, CAN****** and CANAR", "in pieces of {size}");
        }
    }
}
