//! The part of a download received so far, and which responses may be appended to it.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::time::Duration;

use crc32fast::Hasher;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG};
use http::header::{IF_RANGE, LAST_MODIFIED, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

/// A file may change twice within the second that `Last-Modified` names (RFC 9110, section 8.8.2.2).
const SETTLED: Duration = Duration::from_secs(1);

/// Two answers that differ in one of these are of two versions.
const VALIDATORS: [&str; 6] =
    ["etag", "last-modified", "digest", "repr-digest", "x-amz-version-id", "x-goog-generation"];

/// The start of a download, from which it can be [continued](crate::Request::continuing).
#[derive(Clone, Debug, Default)]
pub struct Partial {
    /// The headers that identify its version: validators, encoding and total length.
    pub(crate) version: HeaderMap,
    pub(crate) received: u64,
    pub(crate) checksum: Hasher,
}

/// The byte range of the whole body that one response holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: Option<u64>,
    pub(crate) total: Option<u64>,
}

impl Partial {
    /// The bytes that have come of the body that had this [`version`](crate::Response::body_version).
    ///
    /// # Errors
    ///
    /// If they cannot be read.
    pub fn read(version: HeaderMap, bytes: impl Read) -> io::Result<Self> {
        let (mut partial, mut bytes) = (Self { version, ..Self::default() }, BufReader::new(bytes));
        while let piece @ [_, ..] = bytes.fill_buf()? {
            let length = piece.len();
            partial.add(piece);
            bytes.consume(length);
        }
        Ok(partial)
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.received += bytes.len() as u64;
        // Without a validator the download is never resumed, so it needs no checksum.
        if self.validator().is_some() {
            self.checksum.update(bytes);
        }
    }

    /// Records the version that these headers name as the one to resume.
    pub(crate) fn adopt(&mut self, headers: &HeaderMap, total: Option<u64>) {
        let named = VALIDATORS.map(HeaderName::from_static).into_iter().chain([CONTENT_ENCODING]);
        self.version =
            named.filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect();
        if !self.version.contains_key(ETAG) && !is_settled(headers) {
            self.version.remove(LAST_MODIFIED);
        }
        self.learn_total(total);
    }

    pub(crate) fn learn_total(&mut self, total: Option<u64>) {
        if let Some(total) = total {
            self.version.insert(CONTENT_LENGTH, total.into());
        }
    }

    pub(crate) fn total(&self) -> Option<u64> {
        length_of(&self.version)
    }

    /// A date counts only where there is no entity tag (RFC 9110, section 13.1.5).
    pub(crate) fn validator(&self) -> Option<&HeaderValue> {
        let validator = self.version.get(ETAG).or(self.version.get(LAST_MODIFIED));
        validator.filter(|it| !it.as_bytes().starts_with(b"W/"))
    }

    pub(crate) fn ask_for_rest(&self, headers: &mut HeaderMap) {
        let range = format!("bytes={}-", self.received);
        headers.insert(RANGE, range.try_into().expect("digits are a valid header"));
        if let Some(validator) = self.validator() {
            headers.insert(IF_RANGE, validator.clone());
        }
        // The range counts bytes as the caller got them, which may be after decompression.
        if !self.version.contains_key(CONTENT_ENCODING) {
            headers.insert(ACCEPT_ENCODING, crate::decode::NONE);
        }
    }

    /// Whether a response with these headers has this body's encoding, and no conflicting
    /// validator.
    pub(crate) fn is_version_of(&self, headers: &HeaderMap) -> bool {
        self.version.get(CONTENT_ENCODING) == headers.get(CONTENT_ENCODING)
            && !self.differs_from(headers)
    }

    fn differs_from(&self, headers: &HeaderMap) -> bool {
        let differs = |name: &&str| {
            self.version.get(*name).zip(headers.get(*name)).is_some_and(|(a, b)| a != b)
        };
        VALIDATORS.iter().any(differs)
    }

    /// The range that a response to [`ask_for_rest`](Self::ask_for_rest) holds. If it starts at 0,
    /// the caller must still check the repeated bytes.
    pub(crate) fn span_of(&self, status: StatusCode, headers: &HeaderMap) -> Result<Span, String> {
        const OTHER_VERSION: &str = "the rest is of another version of it";
        let is_same_length =
            |total: Option<u64>| total.zip(self.total()).is_none_or(|(a, b)| a == b);
        if status == StatusCode::RANGE_NOT_SATISFIABLE {
            let total =
                byte_range(headers).and_then(|range| range.strip_prefix("*/")?.parse().ok());
            let is_whole = total == Some(self.received)
                && is_same_length(total)
                && !self.differs_from(headers);
            let nothing = Span { start: self.received, end: total, total };
            return is_whole
                .then_some(nothing)
                .ok_or("the server says that there is no rest".into());
        }
        let span = Span::of(status, headers)?;
        // A 206 must repeat an entity tag, but need not repeat a date.
        let is_named = span.start == 0
            || !self.version.contains_key(ETAG)
            || VALIDATORS
                .iter()
                .any(|name| self.version.contains_key(*name) && headers.contains_key(*name));
        if !(is_named && self.is_version_of(headers) && is_same_length(span.total)) {
            return Err(OTHER_VERSION.into());
        }
        let is_placed = span.start == 0 || span.start == self.received;
        let has_known_end = span.end.is_none() || span.total.or(self.total()).is_some();
        (is_placed && has_known_end)
            .then_some(span)
            .ok_or("the server sent another part than the rest".into())
    }
}

impl Span {
    /// Some servers send a part with a 200, so `Content-Range` counts whatever the status.
    pub(crate) fn of(status: StatusCode, headers: &HeaderMap) -> Result<Self, String> {
        let length = length_of(headers);
        let Some(range) = byte_range(headers) else {
            return match status {
                StatusCode::PARTIAL_CONTENT => {
                    Err("the server sent a part, and does not say which".into())
                }
                _ => Ok(Self { start: 0, end: length, total: length }),
            };
        };
        let fits = |(part, total): &(Range<u64>, Option<u64>)| {
            part.start < part.end
                && total.is_none_or(|total| part.end <= total)
                && length.is_none_or(|length| length == part.end - part.start)
        };
        let (part, total) = parse_range(range)
            .filter(fits)
            .ok_or("the server's Content-Range does not fit the body")?;
        Ok(Self { start: part.start, end: Some(part.end), total })
    }
}

/// Whether `Content-Range` counts items and not bytes, as some APIs do for pagination.
pub(crate) fn is_range_of_items(headers: &HeaderMap) -> bool {
    headers.contains_key(CONTENT_RANGE) && byte_range(headers).is_none()
}

fn byte_range(headers: &HeaderMap) -> Option<&str> {
    let (unit, range) = headers.get(CONTENT_RANGE)?.to_str().ok()?.split_once([' ', '='])?;
    unit.eq_ignore_ascii_case("bytes").then_some(range.trim())
}

/// The bytes and the whole length in `5-9/10`.
fn parse_range(range: &str) -> Option<(Range<u64>, Option<u64>)> {
    let (part, total) = range.split_once('/')?;
    let (first, last) = part.split_once('-')?;
    let total = if total == "*" { None } else { Some(total.parse().ok()?) };
    Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, total))
}

fn is_settled(headers: &HeaderMap) -> bool {
    let time = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
    let age =
        time(DATE).zip(time(LAST_MODIFIED)).and_then(|(now, then)| now.duration_since(then).ok());
    age.is_some_and(|age| age >= SETTLED)
}

fn length_of(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
