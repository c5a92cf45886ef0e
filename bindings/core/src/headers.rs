//! Reads a host's headers straight into a `HeaderMap`, with no copy in between.

use std::borrow::Cow;

use redial::InvalidInput;
use redial::http::{HeaderMap, HeaderName, HeaderValue};

/// An initial capacity that is enough for most requests and responses.
const USUAL_COUNT: usize = 12;

/// The headers of a host's request or response.
#[derive(Debug, Default)]
pub struct Headers {
    /// Those that HTTP allows.
    pub(crate) valid: HeaderMap,
    /// The error for the first invalid header. It is ignored if the host's own client sends.
    pub(crate) problem: Option<InvalidInput>,
}

impl Headers {
    /// Adds a line.
    pub fn add(&mut self, name: &[u8], value: &[u8]) {
        if self.valid.is_empty() {
            self.valid.reserve(USUAL_COUNT);
        }
        let line = HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok());
        if line.is_none_or(|(name, value)| self.valid.try_append(name, value).is_err()) {
            self.problem.get_or_insert_with(|| {
                let invalid = redial::parse_header(&String::from_utf8_lossy(name), value).err();
                invalid.unwrap_or_else(|| InvalidInput::new("there are too many headers"))
            });
        }
    }
}

/// Encodes `text` as Latin-1, one byte for each character.
pub fn latin1(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() { text.as_bytes().into() } else { text.chars().map(|it| it as u8).collect() }
}
