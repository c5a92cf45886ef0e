//! Reads CSV and other delimited tables.

use std::io::{self, Read};

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::LONGEST_LINE;
use crate::lines::{Line, Lines};

pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";

/// The most lines that a quoted cell may span.
const LONGEST_ROW: usize = 200;

#[derive(Debug)]
pub(super) struct Table {
    reader: csv_core::Reader,
    column: usize,
    width: usize,
}

impl Table {
    pub(super) fn new(separator: u8, column: usize, width: usize) -> Self {
        Self { reader: ReaderBuilder::new().delimiter(separator).build(), column, width }
    }

    /// The table that this line is the header of, if it has a column with this `name`.
    pub(super) fn of_header(line: &str, name: &str) -> Option<io::Result<Self>> {
        let tables = SEPARATORS.into_iter().filter_map(|separator| {
            let names = split(separator, line);
            let is_named =
                |index: &usize| names[*index].to_lowercase() == name.trim().to_lowercase();
            let columns: Vec<_> = (0..names.len()).filter(is_named).collect();
            Some((Self::new(separator, *columns.first()?, names.len()), columns.len()))
        });
        Some(match tables.max_by_key(|(table, _)| table.width)? {
            (table, 1) => Ok(table),
            _ => Err(io::Error::other(format!(
                "more than one column is named {name}; rename all but one"
            ))),
        })
    }

    /// Whether the first line looks like the header of a table in which the second is a row.
    pub(super) fn has_columns(header: &str, row: &str) -> bool {
        SEPARATORS.into_iter().any(|separator| {
            let width = |line| split(separator, line).len();
            width(header) > 1 && width(header) == width(row)
        })
    }

    pub(super) fn is_list(&self) -> bool {
        self.width == 1
    }

    /// The URL in the row that starts at `first`, or `None` if the row is empty.
    pub(super) fn url(
        &mut self,
        first: &Line,
        lines: &mut Lines<impl Read>,
    ) -> io::Result<Option<Result<String, String>>> {
        let (mut text, mut rest) = (first.text.clone(), Vec::new());
        let mut row = loop {
            if let Some(row) = cells(&mut self.reader, &text) {
                break row;
            }
            let fits = rest.len() < LONGEST_ROW && text.len() < LONGEST_LINE;
            let Some(next) = fits.then(|| lines.next()).transpose()?.flatten() else {
                lines.unread(rest);
                return Ok(Some(Err("a quote is opened and never closed".into())));
            };
            text = format!("{text}\n{}", next.text);
            rest.push(next);
        };
        let Some(last) = row.iter().rposition(|cell| !cell.is_empty()) else { return Ok(None) };
        Ok(Some(match row.get_mut(self.column).map(std::mem::take) {
            _ if last >= self.width => Err(
                "it has more cells than the header; put quotes around any that holds a separator"
                    .into(),
            ),
            Some(url) if !url.is_empty() => Ok(url),
            _ => Err("its url cell is empty".into()),
        }))
    }
}

/// The cells of a line, or none if it ends inside quotes.
pub(super) fn split(separator: u8, line: &str) -> Vec<String> {
    cells(&mut ReaderBuilder::new().delimiter(separator).build(), line).unwrap_or_default()
}

/// The trimmed cells of a row, or `None` if it ends inside quotes.
fn cells(reader: &mut csv_core::Reader, row: &str) -> Option<Vec<String>> {
    let row = format!("{row}\n");
    let (mut bytes, mut ends) = (vec![0; row.len()], vec![0; row.len() + 1]);
    reader.reset();
    let (result, _, _, count) = reader.read_record(row.as_bytes(), &mut bytes, &mut ends);
    let starts = [0].into_iter().chain(ends.iter().copied());
    let cell = |(start, &end)| {
        String::from_utf8_lossy(&bytes[start..end]).trim().trim_matches('"').to_owned()
    };
    (result == ReadRecordResult::Record).then(|| starts.zip(&ends[..count]).map(cell).collect())
}
