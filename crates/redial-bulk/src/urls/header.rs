//! Finds the column of URLs in a table that has none named `url`.

use std::io::{self, Read};

use super::starts_with_url;
use super::table::{SEPARATORS, Table, split};
use crate::lines::{Line, Lines};

/// How many rows are looked at for a second column of URLs.
const SAMPLE: usize = 100;

/// The longest line that is taken for the header of a single column.
const LONGEST_NAME: usize = 40;

/// The table in which `row` is the first row with a URL, if one of the lines `above` is its header.
/// The lines below that header are put back, to be read again.
pub(super) fn table_of(
    above: &mut Vec<Line>,
    row: &Line,
    lines: &mut Lines<impl Read>,
) -> io::Result<Option<Table>> {
    let found = SEPARATORS.into_iter().filter_map(|separator| {
        let cells = split(separator, &row.text);
        let column = cells.iter().position(|cell| starts_with_url(cell))?;
        let is_header = |names: &Vec<String>| {
            names.len() == cells.len()
                && !names[column].is_empty()
                && names.iter().filter(|it| !it.is_empty()).count() > 1
        };
        let mut candidates = above.iter().map(|line| split(separator, &line.text)).enumerate();
        candidates
            .find(|(_, names)| is_header(names))
            .map(|(index, names)| (separator, column, index, names))
    });
    let Some((separator, column, index, names)) = found.max_by_key(|(.., names)| names.len())
    else {
        return Ok(None);
    };

    let mut rows = above.split_off(index + 1);
    rows.push(row.clone());
    while rows.len() < SAMPLE
        && let Some(line) = lines.next()?
    {
        rows.push(line);
    }
    let sample: Vec<_> = rows.iter().map(|line| split(separator, &line.text)).collect();
    let has_urls = |index: &usize| {
        sample.iter().any(|cells| cells.get(*index).is_some_and(|it| starts_with_url(it)))
    };
    let columns: Vec<_> =
        (0..names.len()).filter(has_urls).map(|index| format!("{:.40?}", names[index])).collect();
    if columns.len() > 1 {
        return Err(io::Error::other(format!(
            "the columns {} hold URLs; pick one with --column",
            columns.join(" and ")
        )));
    }
    lines.unread(rows);
    Ok(Some(Table::new(separator, column, names.len())))
}

/// Whether a line above a list is a column's name, such as `Website`, and not a URL that is misspelt.
pub(super) fn is_name(line: &Line) -> bool {
    line.text.len() <= LONGEST_NAME && !line.text.contains(['.', '/', ':'])
}
