//! Gets every row of a `SELECT`: in one answer if a `COUNT` proves that whole, or else in pages.
//!
//! Each page starts with the last row of the one before. An edit that moves the rows, and would hide
//! one between two pages, shows there even if it leaves the count as it was.

use std::collections::HashSet;
use std::fmt::Display;

use crate::answer::{Row, Table, TermKind};
use crate::endpoint::Fallback;
use crate::query::{Paged, is_variable_name};
use crate::{Endpoint, Error, ErrorKind, Select, Summary, short_hash};

/// An answer is held in memory, and this many rows take about 50 MiB.
const LARGEST_PAGE: u64 = 50_000;

/// Pages shrink no further: if one this small fails, the sort is the problem and not the size.
const SMALLEST_PAGE: u64 = 100;

const MISCOUNT_CAUSE: &str = "the data has changed, or the endpoint does not keep its order";

pub(crate) struct Pages<'a> {
    endpoint: &'a Endpoint,
    select: Paged,
    /// The one answer, if it is whole and has not been handed out.
    whole: Option<Vec<Row>>,
    size: u64,
    summary: Summary,
    /// The [likeness](Row::likeness) of the last row so far.
    last_row: Option<u64>,
    longest_page: usize,
    /// The different rows of all pages.
    distinct: HashSet<u64>,
    /// Whether distinct rows may look equal here, because of blank node labels or rounded floats.
    has_inexact_terms: bool,
}

impl<'a> Pages<'a> {
    pub(crate) async fn start(endpoint: &'a Endpoint, query: Select) -> Result<Self, Error> {
        let mut pages = Self {
            endpoint,
            select: query.paged()?,
            whole: None,
            size: LARGEST_PAGE,
            summary: Summary::default(),
            last_row: None,
            longest_page: 0,
            distinct: HashSet::new(),
            has_inexact_terms: false,
        };
        match endpoint.count(&pages.select.count(), Fallback::Smaller).await {
            Ok(count) => pages.start_counted(&query, count).await?,
            Err(error) if error.would_befall_any_query() => return Err(error),
            // The COUNT failed. Send the query itself, which works or gives a clearer error.
            Err(error) => {
                pages.take_uncounted(endpoint.table(&query.text, Fallback::None).await?, &error)?;
            }
        }
        Ok(pages)
    }

    async fn start_counted(&mut self, query: &Select, count: u64) -> Result<(), Error> {
        self.summary.expected = count;
        if count <= LARGEST_PAGE || self.select.unpageable.is_some() {
            match self.endpoint.table(&query.text, Fallback::Smaller).await {
                Ok(table) if table.rows.len() as u64 == count => {
                    self.take_whole(table);
                    return Ok(());
                }
                Ok(table) if table.rows.len() as u64 > count => {
                    return self.take_uncounted(table, &format!("it gave only {count}"));
                }
                Err(error) if error.kind() != ErrorKind::TooMuch => return Err(error),
                _ => {}
            }
        }
        if let Some(why) = self.select.unpageable {
            return Err(Error::new(
                ErrorKind::TooMuch,
                format!("the {count} rows must be paged, and {why}"),
            ));
        }
        if self.select.variables.is_empty() {
            self.select.variables =
                self.endpoint.table(&self.select.unsorted(1, 0), Fallback::None).await?.variables;
        }
        if self.select.variables.is_empty()
            || !self.select.variables.iter().all(|it| is_variable_name(it))
        {
            let message =
                "the rows must be paged, and so the SELECT must name its variables in place of *";
            return Err(Error::new(ErrorKind::TooMuch, message));
        }
        Ok(())
    }

    /// With no reliable count, accepts the answer unless it looks capped.
    fn take_uncounted(&mut self, table: Table, why: &dyn Display) -> Result<(), Error> {
        let rows = table.rows.len() as u64;
        let is_at_own_limit = self.select.ends_at(rows);
        if table.looks_capped && !is_at_own_limit {
            let message = format!(
                "the result is likely cut short at {rows} rows, and cannot be paged since its COUNT failed: {why}"
            );
            return Err(Error::new(ErrorKind::TooMuch, message));
        }
        (self.summary.expected, self.summary.unproven) = (rows, u64::from(!is_at_own_limit));
        self.take_whole(table);
        Ok(())
    }

    fn take_whole(&mut self, Table { variables, rows, .. }: Table) {
        if !variables.is_empty() {
            self.select.variables = variables;
        }
        (self.summary.rows, self.summary.responses) = (rows.len() as u64, 1);
        self.whole = Some(rows);
    }

    pub(crate) fn variables(&self) -> &[String] {
        &self.select.variables
    }

    pub(crate) fn summary(&self) -> Summary {
        self.summary
    }

    /// The next rows. `None` says that all have come.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Row>>, Error> {
        if self.whole.is_some() || self.summary.rows == self.summary.expected {
            return Ok(self.whole.take());
        }
        let longest_before = self.longest_page;
        let rows = self.page().await?;
        self.note(&rows);
        let Summary { rows: received, expected, .. } = self.summary;
        if rows.is_empty() || received > expected {
            return Err(miscount("rows", received, expected));
        }
        if received == expected {
            self.check_overlap().await?;
            // If the last page was full, inserted rows may have pushed others past it.
            let may_be_full = rows.len() + 1 >= longest_before && !self.select.ends_at(received);
            if may_be_full && let more @ 1.. = self.page().await?.len() as u64 {
                return Err(miscount("rows", received + more, expected));
            }
        }
        Ok(Some(rows))
    }

    /// The rows after those so far.
    async fn page(&mut self) -> Result<Vec<Row>, Error> {
        let offset = self.summary.rows.saturating_sub(1);
        let mut rows = loop {
            match self.endpoint.table(&self.select.page(self.size, offset), Fallback::Smaller).await
            {
                Err(error) if error.kind() == ErrorKind::TooMuch && self.size > SMALLEST_PAGE => {
                    self.size /= 2
                }
                Err(error) if error.kind() == ErrorKind::TooMuch => {
                    return Err(error.and("even a small page is too much, so narrow the SELECT"));
                }
                table => break table?.rows,
            }
        };
        self.longest_page = self.longest_page.max(rows.len());
        let last_row = std::mem::replace(&mut self.last_row, rows.last().map(Row::likeness));
        if last_row.is_some() && !rows.is_empty() && last_row != Some(rows.remove(0).likeness()) {
            let message = format!(
                "the pages do not join after {} of {} rows: {MISCOUNT_CAUSE}",
                self.summary.rows, self.summary.expected
            );
            return Err(Error::new(ErrorKind::Count, message));
        }
        Ok(rows)
    }

    fn note(&mut self, rows: &[Row]) {
        self.summary.responses += 1;
        for row in rows {
            let has_blank = row.terms().any(|term| term.kind == TermKind::Blank);
            self.summary.rows += 1;
            self.summary.blank_rows += u64::from(has_blank);
            self.has_inexact_terms |= has_blank || row.terms().any(|term| term.is_float());
            let terms: Vec<_> = self.select.variables.iter().map(|name| row.get(name)).collect();
            self.distinct.insert(short_hash(terms));
        }
    }

    /// Detects pages that repeat rows: the total is then right, but too few rows are distinct.
    async fn check_overlap(&self) -> Result<(), Error> {
        let distinct = self.distinct.len() as u64;
        if distinct == self.summary.rows || self.has_inexact_terms || self.select.is_sliced() {
            return Ok(());
        }
        match self.endpoint.count(&self.select.count_distinct(), Fallback::None).await? {
            expected if expected > distinct => Err(miscount("different rows", distinct, expected)),
            _ => Ok(()),
        }
    }
}

fn miscount(what: &str, received: u64, expected: u64) -> Error {
    let message = format!(
        "the pages have {received} {what} where the endpoint counts {expected}: {MISCOUNT_CAUSE}"
    );
    Error::new(ErrorKind::Count, message)
}
