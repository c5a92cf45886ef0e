//! Pages through the `SELECT`.

use std::collections::HashSet;

use crate::answer::{Row, Term, Unsendable};
use crate::endpoint::Fallback;
use crate::query::Paged;
use crate::{Endpoint, Error, ErrorKind, Mend, Summary, fingerprint};

/// The rows of the first query, which is not sorted. Sorting can take a server ten times as long.
const AT_ONCE: u64 = 100_000;

/// The commonest cap.
const USUAL_PAGE: u64 = 10_000;

/// Below this it is the sorting that is too much, and not the page.
const SMALLEST_PAGE: u64 = 1000;

/// No server caps its answers below this.
const LOWEST_CAP: u64 = 100;

#[derive(Clone, Copy)]
enum Next {
    AllAtOnce,
    /// Whether any row is left, which needs no order either.
    Rest,
    Page,
}

pub(super) struct Pager {
    select: Paged,
    variables: Vec<String>,
    next: Next,
    size: u64,
    offset: u64,
    /// Rows that are done or have been handed out. A graph is a set, so none is needed twice.
    known: HashSet<u128>,
    last_page: u128,
    skipped: u64,
    blank: u64,
    inexact: u64,
}

impl Pager {
    pub(super) fn new(
        select: Paged,
        variables: Vec<String>,
        size: Option<usize>,
        done: HashSet<u128>,
    ) -> Self {
        // A slice of an unsorted result might be another one when the harvest is resumed.
        let next = if size.is_some() || select.is_sliced() { Next::Page } else { Next::AllAtOnce };
        let size = size.map_or(USUAL_PAGE, |size| size as u64);
        Self {
            select,
            variables,
            next,
            size,
            offset: 0,
            known: done,
            last_page: 0,
            skipped: 0,
            blank: 0,
            inexact: 0,
        }
    }

    pub(super) fn report(&self, summary: &mut Summary) {
        (summary.skipped_rows, summary.blank_rows, summary.inexact_rows) =
            (self.skipped, self.blank, self.inexact);
    }

    /// More new rows, or `None` at the end.
    pub(super) async fn next(&mut self, endpoint: &Endpoint) -> Result<Option<Vec<String>>, Error> {
        let rows = match self.next {
            Next::AllAtOnce => self.all_at_once(endpoint).await?,
            Next::Rest => {
                let rest =
                    endpoint.table(&self.select.unsorted(1, self.offset), Fallback::Smaller).await;
                if rest.is_ok_and(|rest| rest.rows.is_empty()) {
                    return Ok(None);
                }
                self.start_paging()
            }
            Next::Page => self.page(endpoint).await?,
        };
        Ok(rows.map(|rows| {
            rows.into_iter().filter(|row| self.known.insert(fingerprint(row.as_bytes()))).collect()
        }))
    }

    async fn all_at_once(&mut self, endpoint: &Endpoint) -> Result<Option<Vec<String>>, Error> {
        let table = match endpoint.table(&self.select.unsorted(AT_ONCE, 0), Fallback::Smaller).await
        {
            Err(error) if error.kind() == ErrorKind::TooMuch => return Ok(self.start_paging()),
            table => table.map_err(|error| error.and("this was the SELECT"))?,
        };
        self.next = Next::Rest;
        let rows = self.as_values(&table.rows, endpoint)?;
        Ok((!table.rows.is_empty()).then_some(rows))
    }

    fn start_paging(&mut self) -> Option<Vec<String>> {
        (self.next, self.offset, self.skipped, self.blank, self.inexact) = (Next::Page, 0, 0, 0, 0);
        Some(Vec::new())
    }

    /// Only an empty page is the end: a short one may be capped.
    async fn page(&mut self, endpoint: &Endpoint) -> Result<Option<Vec<String>>, Error> {
        if self.select.ends_at(self.offset) {
            return Ok(None);
        }
        let page = loop {
            match endpoint.table(&self.select.page(self.size, self.offset), Fallback::None).await {
                Err(error) if error.kind() == ErrorKind::TooMuch && self.size > SMALLEST_PAGE => {
                    self.size /= 2
                }
                Err(error) if error.kind() == ErrorKind::TooMuch => {
                    return Err(
                        error.and("even a small page of the SELECT is too much, so narrow it")
                    );
                }
                page => break page.map_err(|error| error.and("this was the SELECT"))?.rows,
            }
        };
        let (rows, length) = (self.as_values(&page, endpoint)?, page.len() as u64);

        let this_page = fingerprint(rows.join("\n").as_bytes());
        if std::mem::replace(&mut self.last_page, this_page) == this_page && !rows.is_empty() {
            // The endpoint ignores OFFSET. A page too short to have been capped is the whole result.
            if length < self.size.min(LOWEST_CAP) && self.offset == 2 * length {
                return Ok(None);
            }
            let message = "the SELECT gave the same page twice: it needs DISTINCT, or the endpoint ignores OFFSET";
            return Err(Error::new(ErrorKind::Broken, message));
        }
        Ok((length > 0).then_some(rows))
    }

    fn as_values(&mut self, page: &[Row], endpoint: &Endpoint) -> Result<Vec<String>, Error> {
        let mut rows = Vec::with_capacity(page.len());
        for row in page {
            self.offset += 1;
            match row.as_values(&self.variables) {
                Ok(values) => {
                    let is_inexact =
                        self.variables.iter().filter_map(|it| row.get(it)).any(Term::is_float);
                    self.inexact += u64::from(is_inexact);
                    rows.push(values);
                }
                Err(why) if endpoint.reading.skip_invalid => {
                    self.skipped += 1;
                    self.blank += u64::from(matches!(why, Unsendable::Blank));
                }
                Err(why) => return Err(explain(self.offset, why)),
            }
        }
        Ok(rows)
    }
}

fn explain(row: u64, why: Unsendable) -> Error {
    let (why, mend) = match why {
        Unsendable::Blank => (
            "holds a blank node, which cannot be named in a query; a dump takes whole graphs with their blank nodes".into(),
            Mend::Dump,
        ),
        Unsendable::Invalid(why) => (why + "; filter such rows out, or have them skipped", Mend::SkipInvalid),
    };
    Error::new(ErrorKind::InvalidTerm, format!("row {row} of the SELECT {why}")).mended_by(mend)
}
