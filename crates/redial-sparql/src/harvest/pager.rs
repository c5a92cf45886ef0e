//! Pages through the `SELECT`.

use std::collections::HashSet;

use crate::{Endpoint, Error, ErrorKind, Mend, Select, fingerprint};

/// Below this it is the sorting that is too much, and not the page.
const SMALLEST_PAGE: usize = 1000;

pub(super) struct Pager {
    select: Select,
    variables: Vec<String>,
    size: usize,
    offset: u64,
    /// Rows that are done or have been handed out. A graph is a set, so none is needed twice.
    known: HashSet<u128>,
    last_page: u128,
    pub(super) skipped: u64,
}

impl Pager {
    pub(super) fn new(
        select: Select,
        variables: Vec<String>,
        size: usize,
        done: HashSet<u128>,
    ) -> Self {
        Self { select, variables, size, offset: 0, known: done, last_page: 0, skipped: 0 }
    }

    /// The new rows of the next page. Only an empty page is the end: a short one may be capped.
    pub(super) async fn next(&mut self, endpoint: &Endpoint) -> Result<Option<Vec<String>>, Error> {
        let page = loop {
            match endpoint.select(&self.select.page(self.size, self.offset)?).await {
                Err(error) if error.kind() == ErrorKind::TooMuch && self.size > SMALLEST_PAGE => {
                    self.size /= 2
                }
                Err(error) if error.kind() == ErrorKind::TooMuch => {
                    return Err(
                        error.and("even a small page of the SELECT is too much, so narrow it")
                    );
                }
                page => break page.map_err(|error| error.and("this was the SELECT"))?,
            }
        };
        let mut rows = Vec::with_capacity(page.len());
        for row in &page {
            self.offset += 1;
            match row.as_values(&self.variables) {
                Ok(row) => rows.push(row),
                Err(_) if endpoint.reading.skip_invalid => self.skipped += 1,
                Err(why) => {
                    let message = format!(
                        "row {} of the SELECT {why}; filter such rows out, or have them skipped",
                        self.offset
                    );
                    return Err(
                        Error::new(ErrorKind::InvalidTerm, message).mended_by(Mend::SkipInvalid)
                    );
                }
            }
        }

        let this_page = fingerprint(rows.join("\n").as_bytes());
        if std::mem::replace(&mut self.last_page, this_page) == this_page && !rows.is_empty() {
            // An endpoint that does not page at all has given everything, if no cap could be so low.
            if page.len() < self.size && self.offset == 2 * page.len() as u64 && page.len() < 100 {
                return Ok(None);
            }
            let message = "the SELECT gave the same page twice: it needs DISTINCT, or the endpoint ignores OFFSET";
            return Err(Error::new(ErrorKind::Broken, message));
        }
        rows.retain(|row| self.known.insert(fingerprint(row.as_bytes())));
        Ok((!page.is_empty()).then_some(rows))
    }
}
