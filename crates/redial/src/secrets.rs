//! Blanks a request's credentials in what is shown, and wherever a server echoes them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue};
use http_body::{Body, Frame};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use crate::credentials::{is_secret, token_in_path};
use crate::failure::BoxError;
use crate::sender::Frames;

/// Shorter text turns up by chance, and blanking it would damage the response.
const SHORTEST_SECRET: usize = 6;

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
    let url = without_password(url);
    let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let mut shown = address.to_owned();
    for pair in query.split_inclusive(['?', '&']) {
        match pair.split_once('=').filter(|(name, _)| is_secret(name)) {
            Some((name, _)) => {
                shown.extend([name, "=***", if pair.ends_with('&') { "&" } else { "" }])
            }
            None => shown.push_str(pair),
        }
    }
    shown
}

/// Like [`without_credentials`], but the query stays as it is.
pub fn without_password(url: &str) -> String {
    let address = url.split('?').next().unwrap_or_default();
    let (scheme, rest) = url.split_at(address.find("://").map_or(0, |at| at + 3));
    let (login, rest) = rest.split_at(login_length(rest));
    let login = match login.split_once(':') {
        // With an empty password, the user name is the API key.
        Some((_, "@")) => "***:@".to_owned(),
        Some((user, _)) => format!("{user}:***@"),
        None => login.to_owned(),
    };
    let path = rest.find('/').and_then(|at| rest[at..].split('?').next());
    match path.and_then(token_in_path) {
        Some(token) => [scheme, &login, &rest.replacen(token, "***", 1)].concat(),
        None => [scheme, &login, rest].concat(),
    }
}

/// The length of the `user:password@` at the start of what follows a scheme.
///
/// People paste passwords that contain `/`, `?` or `#`, where a URL parser would end the host. If
/// the text up to there is no plausible host, the password is taken to run to the last `@`.
fn login_length(text: &str) -> usize {
    let (authority, rest) = text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()));
    let login = authority.rfind('@').map_or(0, |at| at + 1);
    let (host, port) = authority[login..].split_once(':').unwrap_or((&authority[login..], "80"));
    let is_common = host.contains('.') || host == "localhost";
    let follows_host = rest.starts_with('/') || rest.split('@').next().unwrap_or("").contains('=');
    let is_host =
        host.starts_with('[') || (port.parse::<u16>().is_ok() && (is_common || follows_host));
    match text.rfind('@') {
        Some(at) if authority.contains(':') && !is_host => at + 1,
        _ => login,
    }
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
            if is_secret(name.as_str()) || value.is_sensitive() {
                self.add_header(&String::from_utf8_lossy(value.as_bytes()));
            }
        }
    }

    fn add_url(&mut self, url: &Url) {
        self.add(token_in_path(url.path()).unwrap_or_default());
        self.add(&percent_decode_str(url.password().unwrap_or_default()).decode_utf8_lossy());
        let pairs = url.query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
        for (_, as_written) in pairs.filter(|(name, _)| is_secret(name)) {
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
            if is_session || is_secret(name) || part.len() >= SHORTEST_UNNAMED {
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
        // Find every match before overwriting any, since one secret may contain another.
        let found = self.0.iter().flat_map(|secret| {
            memmem::find_iter(bytes, secret).map(|start| start..start + secret.len())
        });
        let found: Vec<_> = found.collect();
        found.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
        !found.is_empty()
    }

    /// Replaces each secret with `***`, longest first, since one secret may contain another.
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

    /// Redacts the `rest` of a body. A suffix of `start` that may begin a secret is moved to the
    /// stream.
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
