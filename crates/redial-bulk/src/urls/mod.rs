//! Reads URLs from a list, a table or JSON Lines, as a stream and as people save them.

mod header;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::{self, Read};

use serde_json::{Map, Value};

use self::table::Table;
use crate::lines::{Line, Lines};
use crate::{BadRow, Row};

/// The longest line. Servers refuse URLs of a hundredth of this.
const LONGEST_LINE: usize = 1 << 20;

/// Fields that mark a row as a whole request, unless the row is a record of an earlier run.
const REQUEST_FIELDS: [&str; 3] = ["method", "headers", "body"];

/// How many lines of title may stand above the header or the first URL.
const LONGEST_TITLE: usize = 100;

enum Format {
    List,
    Json,
    Table(Box<Table>),
}

/// The URLs in a list, in a table's column, or in a field of JSON Lines.
pub struct Urls<R> {
    lines: Lines<R>,
    format: Format,
    column: String,
    on_request: Option<Box<dyn FnOnce() + Send>>,
}

impl<R: Read> Urls<R> {
    /// Takes the column or field named `url`, or else the one column that holds URLs. It reads no
    /// further than it takes to know the format.
    ///
    /// # Errors
    ///
    /// If it is none of the three, or could be read in more than one way.
    pub fn new(reader: R) -> io::Result<Self> {
        Self::in_column(reader, None)
    }

    /// Like [`new`](Self::new), with the name of the column or field if one is given.
    ///
    /// # Errors
    ///
    /// The same, and if there is no such column.
    pub fn in_column(reader: R, named: Option<&str>) -> io::Result<Self> {
        let (mut lines, column) =
            (Lines::new(reader, LONGEST_LINE), named.unwrap_or("url").to_owned());
        let format = Self::find_format(&mut lines, &column, named.is_none())?;
        Ok(Self { lines, format, column, on_request: None })
    }

    /// Calls `observer` at the first row that has a method, headers or a body, which are not read.
    #[must_use]
    pub fn on_whole_request(self, observer: impl FnOnce() + Send + 'static) -> Self {
        Self { on_request: Some(Box::new(observer)), ..self }
    }

    fn find_format(lines: &mut Lines<R>, column: &str, may_guess: bool) -> io::Result<Format> {
        let mut above = Vec::<Line>::new();
        let format = loop {
            let Some(line) = lines.next()?.filter(|_| above.len() < LONGEST_TITLE) else {
                match above.first() {
                    Some(first) => return Err(no_urls(first, column)),
                    None => break Format::List,
                }
            };
            let text = line.text.trim();
            if is_blank(text, column) {
                continue;
            }
            if text.contains('\0') {
                return Err(io::Error::other("it is not text; save it as CSV in UTF-8"));
            }
            let format = if text.starts_with('{') {
                Format::Json
            } else if text.starts_with("[{") || text.starts_with("[\"") || text == "[" {
                return Err(io::Error::other("it is a JSON array; write one object on each line"));
            } else if may_guess && let Some(table) = header::table_of(&mut above, &line, lines)? {
                return Ok(Format::Table(table.into()));
            } else if redial::parse_url(unquoted(text)).is_ok() || starts_with_url(text) {
                if !may_guess {
                    return Err(no_urls(above.first().unwrap_or(&line), column));
                }
                if let Some(header) = above.last().filter(|it| Table::has_columns(&it.text, text)) {
                    return Err(no_urls(header, column));
                }
                if looks_like_a_row(text, lines)? {
                    let problem = format!(
                        "line {} has columns but there is no header; add one that names the url column (just url, if each line is one URL)",
                        line.number
                    );
                    return Err(io::Error::other(problem));
                }
                above.pop_if(|line| header::is_name(line));
                Format::List
            } else if let Some(table) = Table::of_header(&line.text, column).transpose()? {
                return Ok(if table.is_list() {
                    Format::List
                } else {
                    Format::Table(table.into())
                });
            } else {
                above.push(line);
                continue;
            };
            above.push(line);
            break format;
        };
        lines.unread(above);
        Ok(format)
    }

    fn read_row(&mut self) -> io::Result<Option<Row<String>>> {
        while let Some(line) = self.lines.next()? {
            let text = line.text.trim();
            let url = match &mut self.format {
                Format::Table(table) if !text.is_empty() => table.url(&line, &mut self.lines)?,
                _ if is_blank(text, &self.column) => None,
                Format::Json => Some(self.url_in_json(text)),
                _ => Some(from_list(text)),
            };
            if let Some(url) = url {
                let bad = |problem| BadRow { text: text.chars().take(200).collect(), problem };
                return Ok(Some(Row {
                    line: line.number,
                    item: url.and_then(checked).map_err(bad),
                }));
            }
        }
        Ok(None)
    }

    fn url_in_json(&mut self, text: &str) -> Result<String, String> {
        let object: Map<String, Value> =
            serde_json::from_str(text).map_err(|_| "it is not a JSON object")?;
        let field = |wanted: &str| {
            let any_case =
                || object.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            object.get(wanted).or_else(|| any_case().map(|(_, value)| value))
        };
        let is_request = |_: &mut _| {
            field("fate").is_none() && REQUEST_FIELDS.iter().any(|it| field(it).is_some())
        };
        if let Some(observer) = self.on_request.take_if(is_request) {
            observer();
        }
        let url = field(&self.column).and_then(Value::as_str);
        Ok(url
            .ok_or_else(|| format!("it has no {} that is a string", self.column))?
            .trim()
            .to_owned())
    }
}

impl<R: Read> Iterator for Urls<R> {
    type Item = io::Result<Row<String>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_row().transpose()
    }
}

impl<R> fmt::Debug for Urls<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Urls").finish_non_exhaustive()
    }
}

/// Whether a line is a table row and not a URL with a comma in it: it has a separator before any
/// query, and either ends with a separator or has as many columns as the next line.
fn looks_like_a_row(first: &str, lines: &mut Lines<impl Read>) -> io::Result<bool> {
    let path = first.split('?').next().unwrap_or_default();
    if unquoted(first) != first || !path.contains([',', ';', '|']) {
        return Ok(false);
    }
    let second = lines.next()?;
    let same_columns =
        second.as_ref().is_some_and(|second| Table::has_columns(first, &second.text));
    lines.unread(second.into_iter().collect());
    Ok(same_columns || first.ends_with([',', ';', '|']))
}

fn no_urls(first: &Line, column: &str) -> io::Error {
    let start: String = redial::without_credentials(&first.text).chars().take(60).collect();
    let is = if column == "url" {
        "is neither a URL that starts with http:// or https:// nor "
    } else {
        "is not "
    };
    io::Error::other(format!(
        "line {} ({start:?}) {is}a header with a column named {column}",
        first.number
    ))
}

/// Empty, a comment, or a spreadsheet's empty row.
fn is_blank(text: &str, column: &str) -> bool {
    let is_comment = text.starts_with('#') && Table::of_header(text, column).is_none();
    is_comment || text.chars().all(|char| ",;|\" \t".contains(char))
}

fn starts_with_url(text: &str) -> bool {
    let start = text.trim_start_matches('"').as_bytes();
    [&b"http://"[..], b"https://"]
        .iter()
        .any(|it| start.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it)))
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text).trim()
}

fn from_list(text: &str) -> Result<String, String> {
    match unquoted(text) {
        url if starts_with_url(url) && url.contains([' ', '\t']) => {
            Err("it holds more than a URL; write a space as %20, or add a header with a url column"
                .into())
        }
        url => Ok(url.to_owned()),
    }
}

fn checked(url: String) -> Result<String, String> {
    if url.contains(char::REPLACEMENT_CHARACTER) {
        return Err("its URL is not in UTF-8; save the file as UTF-8".into());
    }
    // The URL parser would drop these without a word.
    if url.contains(char::is_control) {
        return Err("its URL holds a line break or a tab".into());
    }
    redial::parse_url(&url).map_err(|error| error.to_string())?;
    Ok(url)
}
