//! The ways in which real endpoints say, or let slip, that an answer is not whole.

use http::header::{CONTENT_TYPE, RETRY_AFTER, SERVER};
use http::{HeaderMap, StatusCode};
use redial::Verdict;

use crate::{Error, ErrorKind};

/// Of Blazegraph, QLever, Fuseki, Oxigraph, Virtuoso and Neptune.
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

/// Virtuoso on too many values in a query or rows to sort, and QLever on running out of memory.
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
    if !matches!(status.as_u16(), 200 | 203 | 204 | 206) {
        let message = format!("the endpoint answered {status}: {}", excerpt(body_start));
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
    let start = body_start
        .trim_start_matches(['\u{feff}', ' ', '\r', '\n', '\t'])
        .get(..14)
        .unwrap_or_default()
        .to_ascii_lowercase();
    let is_html = header(CONTENT_TYPE.as_str()).is_some_and(|it| says(&it, &["html"]));
    if is_html || start == "<!doctype html" || start.starts_with("<html") {
        return served(
            ErrorKind::WrongType,
            "the answer is an HTML page; check that the URL is the endpoint's own".into(),
        );
    }
    None
}

/// Error text after a 200 that a parser takes for comments.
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

/// The RDF/XML parser takes the end of its input for the end of every open element.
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

/// An error in JSON is JSON-LD with no valid triple.
pub(super) fn in_empty_result(body: &str) -> Option<Error> {
    let is_error =
        body.trim_start().starts_with('{') && says(body, &["\"error\"", "\"exception\""]);
    let kind = if says(body, &TIMEOUTS) { ErrorKind::TooMuch } else { ErrorKind::Broken };
    is_error.then(|| Error::new(kind, format!("the answer is an error: {}", excerpt(body))))
}

/// What a body that does not parse has to say, in the text from around the fault on.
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

pub(crate) fn is_virtuoso(headers: &HeaderMap) -> bool {
    headers.get(SERVER).is_some_and(|server| server.as_bytes().starts_with(b"Virtuoso"))
}

/// Why a result of this many triples looks capped. Virtuoso gives one more than its cap, and no sign.
pub(crate) fn cap(headers: &HeaderMap, triples: u64, known_cap: Option<u64>) -> Option<String> {
    let is_round = |count: u64| count > 0 && (count.is_multiple_of(1000) || count == 1 << 20);
    let at_cap = match known_cap {
        Some(0) => false,
        Some(cap) => triples >= cap,
        None => {
            (10_000..=10_001).contains(&triples)
                || (is_virtuoso(headers) && is_round(triples.saturating_sub(1)))
        }
    };
    let stated = headers
        .get("x-sparql-maxrows")
        .map(|rows| format!("X-SPARQL-MaxRows: {}", String::from_utf8_lossy(rows.as_bytes())));
    stated.or_else(|| {
        at_cap.then(|| format!("the result has {triples} triples, which is a common silent cap"))
    })
}
