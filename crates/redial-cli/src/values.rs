//! Parsers for flag values. Clap's error names the flag and the value; these say what to write
//! instead.

use std::env::{self, VarError};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytes;
use http::{HeaderMap, Method};
use redial_bulk::Headers;

use crate::exit::Usage;

/// No file of settings comes near it.
const LARGEST_TEXT: u64 = 1 << 20;

pub(crate) fn count(text: &str) -> Result<u32, &'static str> {
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| digits).ok_or("give a whole number from 0 to 4294967295")
}

pub(crate) fn positive_count(text: &str) -> Result<u32, &'static str> {
    count(text).ok().filter(|it| *it > 0).ok_or("give a whole number from 1 to 4294967295")
}

pub(crate) fn concurrency(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (1..=10_000).contains(it))
        .ok_or("give a whole number from 1 to 10000")
}

pub(crate) fn positive(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|it| *it > 0).ok_or("give a whole number above zero")
}

/// A duration, where a bare number is seconds.
pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text.ends_with(|last: char| last.is_alphabetic());
    positive_duration(&if has_unit { text.to_owned() } else { format!("{text}s") })
        .ok_or("give a time above zero, such as 30, 500ms or 2m")
}

/// A duration with its unit, since a bare number means milliseconds to ZenRows and seconds to curl.
pub(crate) fn duration_with_unit(text: &str) -> Result<Duration, &'static str> {
    positive_duration(text).ok_or("give a time above zero with its unit, such as 30s or 1500ms")
}

fn positive_duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero())
}

pub(crate) fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
    bytes.filter(|bytes| *bytes > 0).ok_or("give a size above zero, such as 500kB or 64MiB")
}

pub(crate) fn method(text: &str) -> Result<Method, &'static str> {
    text.to_ascii_uppercase().parse().map_err(|_| "give a method such as GET, POST or PUT")
}

pub(crate) fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|it| !it.0.is_empty()).ok_or("write name=value")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Not left to clap, whose errors would print a value that may be a secret.
pub(crate) fn headers(flags: &[String]) -> Result<HeaderMap, Usage> {
    let mut headers = HeaderMap::new();
    for flag in flags {
        let Some(path) = flag.strip_prefix('@') else {
            add_header(&mut headers, flag)?;
            continue;
        };
        let text = text_file(path.as_ref()).map_err(Usage::io(format!("read -H {flag}")))?;
        if text.trim().is_empty() {
            return Err(Usage::new(format!(
                "-H {flag} is empty; write 'Name: value' on each line"
            )));
        }
        let lines =
            (1..).zip(text.lines()).filter(|(_, it)| !it.trim().is_empty() && !it.starts_with('#'));
        for (number, line) in lines {
            // A line that is no header is most likely a bare token, so none of it is shown.
            add_header(&mut headers, line).map_err(|_| {
                Usage::new(format!("line {number} of -H {flag} must be written 'Name: value'"))
            })?;
        }
    }
    Ok(headers)
}

/// Headers that start as `first`, and whose files are read again after a 401. They are fixed if no
/// flag names a file, or if one names a pipe.
pub(crate) fn renewable_headers(first: HeaderMap, flags: &[String]) -> Headers {
    let mut files = flags.iter().filter_map(|flag| flag.strip_prefix('@')).peekable();
    if files.peek().is_none() || !files.all(|path| Path::new(path).is_file()) {
        return first.into();
    }
    let flags = flags.to_vec();
    Headers::renewed_by(first, move || headers(&flags).ok())
}

fn add_header(headers: &mut HeaderMap, line: &str) -> Result<(), Usage> {
    let name = line.trim_start().split([':', ' ', '=']).next().unwrap_or_default();
    let Some(value) = line.trim_start()[name.len()..].trim_start().strip_prefix(':') else {
        return Err(Usage::new(format!(
            "the header that starts {name:?} must be written 'Name: value'"
        )));
    };
    let (name, value) = redial::parse_header(name, value.trim())?;
    headers.try_append(name, value).map(drop).map_err(|_| Usage::new("there are too many headers"))
}

/// A file of settings, in UTF-8 or with a byte order mark.
pub(crate) fn text_file(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    DecodeReaderBytes::new(File::open(path)?).take(LARGEST_TEXT + 1).read_to_string(&mut text)?;
    if text.len() as u64 > LARGEST_TEXT {
        Err(io::Error::other("it is larger than 1 MiB"))
    } else {
        Ok(text)
    }
}

/// An environment variable without the spaces around it. A blank one counts as unset.
pub(crate) fn variable(name: &str) -> Result<Option<String>, Usage> {
    match env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Usage::new(format!("{name} is not valid UTF-8"))),
    }
}
