//! Pages through the `SELECT`.
//!
//! Each page starts with the last row of the one before. If it starts with a row that is new, earlier
//! rows were deleted and others have slipped past the offset, so the pager goes back for them.

use std::collections::HashSet;

use crate::answer::{Row, Term, Unsendable};
use crate::endpoint::Fallback;
use crate::query::Paged;
use crate::{Endpoint, Error, ErrorKind, Mend, Summary, fingerprint};

/// The `LIMIT` of the first query, which is unsorted. Sorting can take a server ten times as long.
const AT_ONCE: u64 = 100_000;

/// The default page size, which is the commonest server cap.
const USUAL_PAGE: u64 = 10_000;

/// Pages shrink no further: if one this small fails, the sort is the problem and not the size.
const SMALLEST_PAGE: u64 = 1000;

/// No server caps its answers below this.
const LOWEST_CAP: u64 = 100;

/// How often to step back for an overlap before assuming that the endpoint has no stable order.
const MOST_STEPS_BACK: u32 = 8;

#[derive(Clone, Copy)]
enum Next {
    AllAtOnce,
    /// Ask whether any row follows the first answer, again without sorting.
    Rest,
    Page,
}

pub(super) struct Pager {
    select: Paged,
    variables: Vec<String>,
    next: Next,
    size: u64,
    offset: u64,
    /// Fingerprints of the rows that are done or handed out. A repeated row would add no triples.
    known: HashSet<u128>,
    /// The [likeness](Row::likeness) of each row that came in a page.
    paged: HashSet<u64>,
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
        // Without sorting, `LIMIT` or `OFFSET` might select other rows when the harvest is resumed.
        let next = if size.is_some() || select.is_sliced() { Next::Page } else { Next::AllAtOnce };
        let size = size.map_or(USUAL_PAGE, |size| size as u64);
        Self {
            select,
            variables,
            next,
            size,
            offset: 0,
            known: done,
            paged: HashSet::new(),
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

    /// A short page may just be capped, so only a page with no new row marks the end.
    async fn page(&mut self, endpoint: &Endpoint) -> Result<Option<Vec<String>>, Error> {
        if self.select.ends_at(self.offset) {
            return Ok(None);
        }
        let (start, page) = self.joining_page(endpoint).await?;
        let length = page.len() as u64;
        let overlap =
            usize::from(page.first().is_some_and(|it| self.paged.contains(&it.likeness())));
        self.paged.extend(page.iter().map(Row::likeness));
        let rows_before = std::mem::replace(&mut self.offset, start + overlap as u64);
        let rows = self.as_values(&page[overlap..], endpoint)?;

        let likenesses = page.iter().flat_map(|row| row.likeness().to_le_bytes());
        let this_page = fingerprint(&Vec::from_iter(likenesses));
        if std::mem::replace(&mut self.last_page, this_page) == this_page && !rows.is_empty() {
            // The endpoint ignores OFFSET. A page too short to have been capped is the whole result.
            if length < self.size.min(LOWEST_CAP) && rows_before == length {
                return Ok(None);
            }
            let message = "the SELECT gave the same page twice: it needs DISTINCT, or the endpoint ignores OFFSET";
            return Err(Error::new(ErrorKind::Broken, message));
        }
        Ok((page.len() > overlap).then_some(rows))
    }

    /// The next page that leaves no gap after the rows so far, and its offset.
    async fn joining_page(&mut self, endpoint: &Endpoint) -> Result<(u64, Vec<Row>), Error> {
        for steps_back in 0..=MOST_STEPS_BACK {
            let start = self.offset.saturating_sub(8_u64.pow(steps_back));
            let page = self.rows_from(start, endpoint).await?;
            if start == 0 || page.first().is_some_and(|row| self.paged.contains(&row.likeness())) {
                return Ok((start, page));
            }
        }
        let message = "the pages of the SELECT do not join: its rows change too fast, or the endpoint does not keep their order";
        Err(Error::new(ErrorKind::Count, message))
    }

    async fn rows_from(&mut self, start: u64, endpoint: &Endpoint) -> Result<Vec<Row>, Error> {
        loop {
            // Ask for at least two rows, since the first may be the overlap.
            match endpoint.table(&self.select.page(self.size.max(2), start), Fallback::None).await {
                Err(error) if error.kind() == ErrorKind::TooMuch && self.size > SMALLEST_PAGE => {
                    self.size /= 2
                }
                Err(error) if error.kind() == ErrorKind::TooMuch => {
                    return Err(
                        error.and("even a small page of the SELECT is too much, so narrow it")
                    );
                }
                page => return Ok(page.map_err(|error| error.and("this was the SELECT"))?.rows),
            }
        }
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
