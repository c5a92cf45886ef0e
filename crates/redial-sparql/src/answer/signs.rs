//! Recognises the signs by which real endpoints reveal that an answer is incomplete.

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use redial::Verdict;

use crate::{Error, ErrorKind};

/// Timeout messages of Blazegraph, QLever, Fuseki, Oxigraph, Virtuoso and Neptune.
const TIMEOUTS: [&str; 8] = [
    "timeoutexception",
    "operation timed out",
    "query timed out",
    "query cancelled",
    "operation has been cancelled",
    "transaction timed out",
    "estimated execution time",
    "timelimitexceeded",
];

/// Messages from Virtuoso (too many values, or rows to sort) and QLever (out of memory).
const TOO_LARGE: [&str; 4] =
    ["too many arguments", "error sq199", "error sr353", "tried to allocate"];

const FAILURES: [&str; 8] = [
    "error",
    "exception",
    "timeout",
    "timed out",
    "cancelled",
    "incomplete",
    "truncated",
    "interrupted",
];

const CHECK_THE_URL: &str = "check that the URL is the endpoint's own";

fn says(text: &str, signs: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

/// The start of a text, on one line.
pub(super) fn excerpt(text: &str) -> String {
    text.split_whitespace()
        .flat_map(|word| [" ", word])
        .flat_map(str::chars)
        .skip(1)
        .take(300)
        .collect()
}

/// The words of an error page.
fn without_tags(page: &str) -> String {
    let mut pieces = page.split('<');
    let before = pieces.next();
    let texts = pieces.filter_map(|piece| piece.split_once('>')).filter(|(tag, _)| {
        let name = tag.split_whitespace().next().unwrap_or_default();
        !["script", "style", "title"].iter().any(|it| it.eq_ignore_ascii_case(name))
    });
    before.into_iter().chain(texts.map(|(_, text)| text)).collect::<Vec<_>>().join(" ")
}

/// What is wrong with a response, as far as its head and the start of its body tell. 524 is
/// Cloudflare's timeout.
pub(super) fn in_head(
    status: StatusCode,
    headers: &HeaderMap,
    body_start: &str,
) -> Option<(Error, Verdict)> {
    let header =
        |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let served = |kind, message: String| Some((Error::new(kind, message), Verdict::Served));
    let start = body_start.trim_start_matches(['\u{feff}', ' ', '\r', '\n', '\t']);
    let start = start.get(..14).unwrap_or_default().to_ascii_lowercase();
    let is_html = header(CONTENT_TYPE.as_str()).is_some_and(|it| says(&it, &["html"]))
        || start == "<!doctype html"
        || start.starts_with("<html");
    if !matches!(status.as_u16(), 200 | 203 | 204 | 206) {
        let message = match status.as_u16() {
            404 | 405 | 501 if is_html && !headers.contains_key(RETRY_AFTER) => {
                format!("the endpoint answered {status} with an HTML page; {CHECK_THE_URL}")
            }
            _ if is_html => {
                format!("the endpoint answered {status}: {}", excerpt(&without_tags(body_start)))
            }
            _ => format!("the endpoint answered {status}: {}", excerpt(body_start)),
        };
        let message = message.trim_end_matches([':', ' ']).to_owned();
        let (kind, verdict) = match status.as_u16() {
            429 | 503 if headers.contains_key(RETRY_AFTER) && says(body_start, &TIMEOUTS) => {
                (ErrorKind::TooMuch, Verdict::ByStatus)
            }
            // Waiting would not help, even after a 429.
            _ if says(body_start, &TIMEOUTS) || says(body_start, &TOO_LARGE) => {
                (ErrorKind::TooMuch, Verdict::Served)
            }
            413 | 414 | 431 | 504 | 524 => (ErrorKind::TooMuch, Verdict::ByStatus),
            // DBpedia throttles with 405.
            403 | 405 if headers.contains_key(RETRY_AFTER) => (ErrorKind::Status, Verdict::Refused),
            _ => (ErrorKind::Status, Verdict::ByStatus),
        };
        return Some((Error::new(kind, message), verdict));
    }

    if let Some(state) = header("x-sql-state").filter(|state| state != "00000") {
        let why = excerpt(&header("x-sql-message").unwrap_or_default());
        return served(
            ErrorKind::TooMuch,
            format!("the result is incomplete (X-SQL-State: {state} {why})"),
        );
    }
    if status == StatusCode::PARTIAL_CONTENT {
        return served(ErrorKind::TooMuch, format!("the result is incomplete ({status})"));
    }
    if is_html {
        return served(
            ErrorKind::WrongType,
            format!("the answer is an HTML page; {CHECK_THE_URL}"),
        );
    }
    None
}

/// Finds error text at the end of a 200 response, which the parser skipped as `#` comments.
pub(super) fn in_closing_comments(tail: &str) -> Option<Error> {
    let is_comment =
        |line: &&str| line.is_empty() || (line.starts_with('#') && !line.contains("\"\"\""));
    let comment = tail
        .lines()
        .rev()
        .map(str::trim)
        .take_while(is_comment)
        .filter(|line| says(line, &TIMEOUTS) || (says(line, &FAILURES) && !line.contains("://")))
        .last()?;
    let kind = if says(comment, &TIMEOUTS) { ErrorKind::TooMuch } else { ErrorKind::Broken };
    Some(Error::new(kind, format!("the result is incomplete: it ends with {:?}", excerpt(comment))))
}

/// Detects truncated RDF/XML. The parser does not: it closes all open elements at the end of input.
pub(super) fn in_unclosed_xml(head: &str, tail: &str) -> Option<Error> {
    let without_comments = |text: &str| -> String {
        let mut pieces = text.split("<!--");
        pieces
            .next()
            .into_iter()
            .chain(pieces.map(|piece| piece.split_once("-->").map_or(piece, |it| it.1)))
            .collect()
    };
    let (head, end) = (without_comments(head), without_comments(tail));
    let root = head
        .split('<')
        .skip(1)
        .find(|tag| tag.starts_with(char::is_alphabetic))
        .unwrap_or_default();
    let name = root.split(|char: char| char.is_whitespace() || "/>".contains(char)).next();
    let last = end
        .trim_end()
        .strip_suffix('>')
        .and_then(|it| it.rsplit_once("</"))
        .map(|it| it.1.trim_end());
    let is_closed = root.trim_end().ends_with("/>") || (last.is_some() && last == name);
    let cut = || Error::new(ErrorKind::Broken, "the result is cut short: its XML is not closed");
    (!is_closed).then(|| after_syntax_error(tail).unwrap_or_else(cut))
}

/// Detects a JSON error object, which parses as JSON-LD with no triples.
pub(super) fn in_empty_result(body: &str) -> Option<Error> {
    let is_error =
        body.trim_start().starts_with('{') && says(body, &["\"error\"", "\"exception\""]);
    let kind = if says(body, &TIMEOUTS) { ErrorKind::TooMuch } else { ErrorKind::Broken };
    is_error.then(|| Error::new(kind, format!("the answer is an error: {}", excerpt(body))))
}

/// Finds the server's error message in a body that does not parse. `text` is the part around and
/// after the syntax error.
pub(super) fn after_syntax_error(text: &str) -> Option<Error> {
    let line = |signs: &[&str]| {
        text.lines().find(|line| says(line, signs) && !line.trim_end().ends_with(" ."))
    };
    let timeout =
        line(&TIMEOUTS).or_else(|| line(&TOO_LARGE)).map(|line| (ErrorKind::TooMuch, line));
    let (kind, line) = timeout
        .or_else(|| Some((ErrorKind::Broken, line(&["exception", "!!!!>>#", "sparql-query:"])?)))?;
    Some(Error::new(
        kind,
        format!("the result is incomplete: it breaks off with {:?}", excerpt(line)),
    ))
}

/// Whether the line at which a parser gave up has a triple term, a base direction or a version.
pub(super) fn is_rdf_12(line: &str) -> bool {
    let start = line.trim_start().to_ascii_lowercase();
    ["<<", "{|", "--ltr", "--rtl"].iter().any(|mark| line.contains(mark))
        || ["version ", "@version "].iter().any(|word| start.starts_with(word))
}

pub(super) fn rdf_12() -> Error {
    let message = "the result holds RDF 1.2 (a triple term, or text with a direction), which is not read; leave such terms out with a FILTER";
    Error::new(ErrorKind::InvalidTerm, message)
}

/// Whether someone might have set a cap of this size. Virtuoso gives one triple more than its cap.
pub(crate) fn may_be_cap(size: u64) -> bool {
    let is_round = |size: u64, unit: u64| {
        size >= 100 && (size.is_multiple_of(unit) || (size > 1000 && size.is_power_of_two()))
    };
    is_round(size, 500) || is_round(size.saturating_sub(1), 50)
}

/// Whether this size is so typical of a cap that one is assumed when no count is available.
pub(crate) fn is_usual_cap(size: u64) -> bool {
    size == 10_000 || size == (1 << 20) + 1 || (size > 1 && size % 1000 == 1)
}

/// Describes the cap that a result has hit, if the server's header or the user's setting shows one.
pub(crate) fn stated_cap(headers: &HeaderMap, size: u64, known_cap: Option<u64>) -> Option<String> {
    let by_server = headers
        .get("x-sparql-maxrows")
        .map(|rows| format!("X-SPARQL-MaxRows: {}", String::from_utf8_lossy(rows.as_bytes())));
    let by_user = known_cap.filter(|cap| (1..=size).contains(cap));
    by_server.or(by_user.map(|cap| format!("the result has {size} triples, and the cap is {cap}")))
}
