//! Blanks a credential wherever a server echoes it.

use std::fmt;

use http::{HeaderMap, HeaderValue};
use url::{Url, form_urlencoded};

use crate::{Response, Streaming};

/// Shorter text turns up by chance, and blanking it would damage the response.
const SHORTEST_SECRET: usize = 6;

/// How much of an error's body is searched. Pages that echo a request are far smaller.
const SEARCHED_BYTES: usize = 64 << 10;

/// A credential, as given and as it is spelt in a query.
pub(crate) struct Secret([String; 2]);

impl Secret {
    pub(crate) fn new(text: &str) -> Option<Self> {
        let encoded = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        (text.len() >= SHORTEST_SECRET).then(|| Self([text.to_owned(), encoded]))
    }

    pub(crate) fn blank_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            if self.blank(&mut bytes)
                && let Ok(blanked) = HeaderValue::from_bytes(&bytes)
            {
                *value = blanked;
            }
        }
    }

    /// Blanks the URL and, unless the call succeeded, the start of the body.
    pub(crate) async fn blank_rest(&self, response: &mut Response<Streaming>) {
        let mut url = response.url.as_str().as_bytes().to_vec();
        if self.blank(&mut url)
            && let Ok(blanked) = Url::parse(&String::from_utf8_lossy(&url))
        {
            response.url = blanked;
        }
        if !response.status.is_success() {
            response.body.fill(SEARCHED_BYTES).await;
            self.blank(&mut response.body.ahead);
        }
    }

    /// Overwrites in place, so that `Content-Length` stays true. Returns whether it found any.
    fn blank(&self, bytes: &mut [u8]) -> bool {
        let mut found = false;
        for spelling in self.0.iter().map(String::as_bytes) {
            for start in 0..bytes.len() {
                if bytes[start..].starts_with(spelling) {
                    bytes[start..start + spelling.len()].fill(b'*');
                    found = true;
                }
            }
        }
        found
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
