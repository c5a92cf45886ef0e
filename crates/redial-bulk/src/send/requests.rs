//! Reads requests from JSON Lines, as a stream.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};

use redial::http::{HeaderMap, Method};
use redial::{Bytes, Url};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::digest::Digest;
use crate::lines::{Flaw, Line, Lines};
use crate::{BadRow, Row};

/// The largest request that LLM APIs take.
const LONGEST_ROW: usize = 32 << 20;

/// A file with no object in this many lines is not JSON Lines. A title would be shorter.
const SNIFFED_LINES: usize = 10;

/// Field names that suggest a misplaced body, as any object or list does. A row that has one but no
/// `body` is rejected, since it would be sent empty.
const BODY_WORDS: [&str; 7] = ["data", "input", "json", "model", "params", "payload", "prompt"];

/// One row of a file of requests.
pub struct Request {
    /// A string or a number.
    pub(super) custom_id: Option<Box<RawValue>>,
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// The body, and the content type to use unless a header sets one.
    pub(super) body: Option<(Bytes, &'static str)>,
    pub(super) digest: Digest,
    pub(super) size: usize,
}

impl Request {
    pub(super) fn bytes(&self) -> &[u8] {
        self.body.as_ref().map_or(&[], |(body, _)| body)
    }
}

/// The rows `{"custom_id", "method", "url", "headers", "body"}`, of which only `url` is needed.
pub struct Requests<R> {
    lines: Lines<R>,
    base: Option<Url>,
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl<R: Read> Requests<R> {
    /// A `url` that is only a path is put after `base`.
    ///
    /// # Errors
    ///
    /// If its first lines show that it is not JSON Lines.
    pub fn new(reader: R, base: Option<Url>) -> io::Result<Self> {
        let mut requests = Self { lines: Lines::new(reader, LONGEST_ROW), base };
        let is_object =
            |line: &Line| line.text.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with('{');
        let mut start = Vec::new();
        while start.len() < SNIFFED_LINES && !start.last().is_some_and(is_object) {
            let Some(line) = requests.next_line()? else { break };
            start.push(line);
        }
        let has_no_object =
            start.len() > 1 && !start.iter().any(|it| is_object(it) || it.flaw.is_some());
        let problem = match start.first().map(|line| line.text.trim()) {
            Some(text) if text.contains('\0') => "it is not text; save it as JSON Lines in UTF-8",
            Some(text) if text.starts_with('[') => {
                "it is a JSON array; write one object on each line, as jq -c '.[]' does"
            }
            Some("{") => "its objects span several lines; write each on one, as jq -c does",
            _ if has_no_object => {
                "it is a table or a list, and not JSON Lines; write each request as an object on a \
                 line, or give plain URLs to `redial fetch --input`"
            }
            _ => {
                requests.lines.unread(start);
                return Ok(requests);
            }
        };
        Err(io::Error::other(problem))
    }

    /// How many rows are left, good or bad. None of them is parsed.
    pub fn count_rows(mut self) -> usize {
        std::iter::from_fn(|| self.next_line().ok()?).count()
    }

    fn next_line(&mut self) -> io::Result<Option<Line>> {
        loop {
            match self.lines.next_flawed()? {
                Some(Line { text, flaw: None, .. })
                    if text.trim().is_empty() || text.starts_with('#') => {}
                line => return Ok(line),
            }
        }
    }

    fn read(&self, line: &Line) -> Result<Request, BadRow> {
        let unnamed = |problem: &str| BadRow { text: String::new(), problem: problem.to_owned() };
        // A file that was joined from several may have a byte order mark on any line.
        let fields = match line.flaw {
            Some(Flaw::TooLong) => return Err(unnamed("it is longer than the limit of 32 MiB")),
            Some(Flaw::NotUtf8) => {
                return Err(unnamed("it is not in UTF-8; save the file as UTF-8"));
            }
            None => {
                fields_of(line.text.trim_start_matches('\u{feff}')).map_err(|it| unnamed(&it))?
            }
        };
        let custom_id = match field(&fields, "custom_id") {
            Some(id @ Value::String(_)) => to_raw_value(&id).ok(),
            Some(Value::Number(_)) => fields.get("custom_id").map(|id| (*id).to_owned()),
            Some(_) => return Err(unnamed("its custom_id is not a string or a number")),
            None => None,
        };
        let text = custom_id.as_deref().map_or("", RawValue::get).to_owned();
        self.request(&fields, custom_id, line.text.len())
            .map_err(|problem| BadRow { text, problem })
    }

    fn request(
        &self,
        fields: &Fields<'_>,
        custom_id: Option<Box<RawValue>>,
        size: usize,
    ) -> Result<Request, String> {
        let address = field(fields, "url");
        let address = address.as_ref().and_then(Value::as_str).map(str::trim);
        let address =
            address.filter(|it| !it.is_empty()).ok_or("it has no url that is a string")?;
        let url = resolve(address, self.base.as_ref())?;
        let body = fields.get("body").copied();
        if let Some(name) = stray_body(fields).filter(|_| body.is_none()) {
            return Err(format!(
                "it has {name:.40} and no body; a request's body goes in body, and its query in url"
            ));
        }
        let method = match field(fields, "method") {
            None if body.is_some() => Method::POST,
            None => Method::GET,
            Some(method) => {
                (method.as_str().and_then(|it| it.trim().to_ascii_uppercase().parse().ok()))
                    .ok_or("its method is not one such as GET or POST")?
            }
        };
        let headers = headers_of(field(fields, "headers"))?;
        let digest = Digest::of(&method, address, &headers, body, custom_id.is_some());
        Ok(Request { custom_id, method, url, headers, body: body.map(bytes_of), digest, size })
    }
}

impl<R: Read> Iterator for Requests<R> {
    type Item = io::Result<Row<Request>>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.next_line().transpose()?;
        Some(line.map(|line| Row { line: line.number, item: self.read(&line) }))
    }
}

/// A row's fields by their names in lower case, without those that are null.
fn fields_of(row: &str) -> Result<Fields<'_>, String> {
    let written: Fields<'_> = serde_json::from_str(row).map_err(|error| match error.is_data() {
        true => "it is not a JSON object".to_owned(),
        false => format!("it is not JSON, from column {} on", error.column()),
    })?;
    let mut fields = Fields::new();
    for (name, value) in written.into_iter().filter(|(_, value)| value.get() != "null") {
        let name = name.trim().to_ascii_lowercase();
        if fields.insert(name.clone(), value).is_some() {
            return Err(format!("it has two fields named {name:.40}, in different letter case"));
        }
    }
    Ok(fields)
}

fn stray_body<'a>(fields: &'a Fields<'_>) -> Option<&'a str> {
    let belongs_in_body = |name: &str, value: &RawValue| match name {
        "headers" | "metadata" => false,
        _ => BODY_WORDS.contains(&name) || value.get().starts_with(['{', '[']),
    };
    fields.iter().find(|(name, value)| belongs_in_body(name, value)).map(|(name, _)| name.as_str())
}

fn field(fields: &Fields<'_>, name: &str) -> Option<Value> {
    fields.get(name).map(|value| serde_json::from_str(value.get()).unwrap_or_default())
}

/// Appends a path to the base's. A segment that ends one and starts the other, as `/v1`, is not
/// doubled.
fn resolve(address: &str, base: Option<&Url>) -> Result<Url, String> {
    if address.contains(char::is_control) {
        return Err("its url holds a line break or a tab".into());
    }
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let Some(base) = base.filter(|_| path.starts_with('/') || !path.contains("://")) else {
        let mend = if address.starts_with('/') { ", or give --base-url" } else { "" };
        return redial::parse_url(address).map_err(|error| format!("{error}{mend}"));
    };
    let (stem, path) = (base.path().trim_end_matches('/'), path.trim_start_matches('/'));
    let first = path.split('/').next().unwrap_or_default();
    let stem = stem.strip_suffix(first).and_then(|it| it.strip_suffix('/')).unwrap_or(stem);
    let queries: Vec<_> =
        base.query().into_iter().chain([query]).filter(|it| !it.is_empty()).collect();
    let mut url = base.clone();
    url.set_path(&format!("{stem}/{path}"));
    url.set_query(Some(queries.join("&")).filter(|it| !it.is_empty()).as_deref());
    Ok(url)
}

fn headers_of(written: Option<Value>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let Value::Object(written) = written.unwrap_or(Value::Object(Default::default())) else {
        return Err("its headers are not an object of names and values".into());
    };
    for (name, value) in written {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(format!("its header {name:.40} is not a string")),
        };
        let (name, value) =
            redial::parse_header(name.trim(), text.trim()).map_err(|it| it.to_string())?;
        headers.try_append(name, value).map_err(|_| "it has too many headers")?;
    }
    Ok(headers)
}

/// A string is sent as its text, and any other value as JSON, just as it was written.
fn bytes_of(body: &RawValue) -> (Bytes, &'static str) {
    let text = serde_json::from_str(body.get()).unwrap_or_else(|_| body.get().to_owned());
    let is_json = !body.get().starts_with('"') || text.trim_start().starts_with(['{', '[']);
    (text.into(), if is_json { "application/json" } else { "text/plain; charset=utf-8" })
}

impl<R> fmt::Debug for Requests<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}

/// Leaves out all that may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("custom_id", &self.custom_id).finish_non_exhaustive()
    }
}
