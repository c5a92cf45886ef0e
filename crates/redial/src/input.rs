//! Checks the URLs and headers that users give.

use http::{HeaderName, HeaderValue};
use url::Url;

use crate::InvalidInput;

/// Parses a URL as the client would, so that a bad one can be caught before any call.
///
/// # Errors
///
/// If it is not an absolute `http` or `https` URL. The message leaves out any password and query.
pub fn parse_url(text: &str) -> Result<Url, InvalidInput> {
    let problem = match Url::parse(text) {
        Ok(url) if is_http(&url) => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "start it with http:// or https://".to_owned()
        }
        Err(error) => error.to_string(),
    };
    Err(InvalidInput::new(format!("{:?} is not a usable URL: {problem}", without_secrets(text))))
}

/// Parses a header as the client would.
///
/// # Errors
///
/// If either part holds a character that HTTP forbids there. The message leaves out the value.
pub fn parse_header(
    name: &str,
    value: impl AsRef<[u8]>,
) -> Result<(HeaderName, HeaderValue), InvalidInput> {
    // A whole line may have been given for the name, with a secret after the colon.
    let shown = name.split_inclusive([':', '=']).next().unwrap_or(name);
    let invalid = |mend| InvalidInput::new(format!("the header {shown:?} is not valid: {mend}"));
    Ok((
        HeaderName::try_from(name).map_err(|_| invalid("use letters, digits and - in its name"))?,
        HeaderValue::from_bytes(value.as_ref())
            .map_err(|_| invalid("take line breaks and control characters out of its value"))?,
    ))
}

pub(crate) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Works on text, since it is needed most for URLs that do not parse.
pub(crate) fn without_secrets(text: &str) -> String {
    let text = crate::without_credentials(text);
    let text = text.as_str();
    let (address, query) = text.split_once('?').map_or((text, ""), |(before, _)| (before, "?..."));
    let address: String = match address.rsplit_once('@') {
        Some((_, host)) => format!("...@{host}"),
        None => address.to_owned(),
    };
    address.chars().take(200).chain(query.chars()).collect()
}
