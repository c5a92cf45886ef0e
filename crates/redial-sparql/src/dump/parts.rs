//! A graph that is too much for one query, in pages by predicate.
//!
//! A store finds a predicate's triples by an index, so offsets stay small, and no subject is too
//! large. Pages are not sorted at first, since that is what a server does slowest. They nearly
//! always fit together, and the number of different triples shows if they did not.

use futures_util::{StreamExt, stream};

use super::pages::Page;
use super::run::{Run, miscount};
use super::source::{Source, count_of};
use super::survey::Tally;
use crate::endpoint::Fallback;
use crate::{Error, ErrorKind};

/// Rare predicates share a part up to this many triples, which is the commonest cap.
const SHARED_PART: u64 = 10_000;

/// Keeps the query short enough for `GET`.
const MOST_PREDICATES: usize = 40;

/// Below this it is the offset that is too much, and not the page.
const SMALLEST_PAGE: u64 = 100;

#[derive(Default)]
struct Part {
    predicates: Vec<String>,
    triples: u64,
}

/// The triples that came in a pass over a part, and were not written.
#[derive(Clone, Copy, Default)]
struct Unwritten {
    invalid: u64,
    merged: u64,
}

impl Run<'_> {
    /// Takes the triples of a graph that pass `filter`.
    pub(super) async fn take_parts(&mut self, source: &Source, filter: &str) -> Result<(), Error> {
        let triples = source.triples(filter);
        let predicates = Tally::of(&self.reader.endpoint, "p", "the predicate", &triples).await?;
        for Part { predicates, triples: count } in parts(predicates.iris) {
            let pattern = format!("VALUES ?p {{ {} }} {triples}", predicates.join(" "));
            if !self.draft.has_done(source.id(&pattern)) {
                self.take_part(source, &pattern, count).await?;
            }
        }
        let step = source.id("invalid predicates");
        if predicates.skipped > 0 && !self.draft.has_done(step) {
            self.draft.end(step, predicates.skipped, 0)?;
        }
        Ok(())
    }

    async fn take_part(&mut self, source: &Source, pattern: &str, count: u64) -> Result<(), Error> {
        let mut unwritten = self.pass(source, pattern, count, self.draft.unfinished()).await?;
        if self.accounted_for(unwritten) < count {
            let sorted = format!("{{ SELECT ?s ?p ?o {{ {pattern} }} ORDER BY ?s ?p ?o }}");
            unwritten = self.pass(source, &sorted, count, 0).await?;
        }
        if self.accounted_for(unwritten) < count {
            unwritten.merged = count.saturating_sub(self.count_different(pattern).await?);
        }
        match self.accounted_for(unwritten) {
            received if received == count => {
                Ok(self.draft.end(source.id(pattern), unwritten.invalid, unwritten.merged)?)
            }
            received => Err(miscount(
                &format!("the pages of one part of {source} have {received} different triples"),
                count,
                "the data has changed, or the endpoint does not page",
            )),
        }
    }

    /// Virtuoso holds `"s"` and `"s"^^xsd:string` apart, and the two may come on different pages.
    async fn count_different(&self, pattern: &str) -> Result<u64, Error> {
        let is_string = "isLiteral(?o) && DATATYPE(?o) = <http://www.w3.org/2001/XMLSchema#string>";
        let different = format!(
            "{{ SELECT DISTINCT ?s ?p ?plain {{ {pattern} BIND(IF({is_string}, STR(?o), ?o) AS ?plain) }} }}"
        );
        self.reader.endpoint.count(&count_of(&different), Fallback::None).await
    }

    fn accounted_for(&self, unwritten: Unwritten) -> u64 {
        self.draft.unfinished() + unwritten.invalid + unwritten.merged
    }

    /// Pages from `offset` to `count`, several at a time. When a page is short, those after it were
    /// asked for at the wrong places, and are asked for again.
    async fn pass(
        &mut self,
        source: &Source,
        pattern: &str,
        count: u64,
        mut offset: u64,
    ) -> Result<Unwritten, Error> {
        let (reader, mut unwritten) = (self.reader, Unwritten::default());
        while offset < count {
            let size = self.size.of_page();
            let fallback = if size > SMALLEST_PAGE { Fallback::Smaller } else { Fallback::None };
            let offsets = stream::iter((offset..count).step_by(size as usize));
            let mut pages = offsets
                .map(|offset| reader.read(Page { pattern, slice: Some((size, offset)) }, fallback))
                .buffered(self.concurrency);
            while let Some(page) = pages.next().await {
                let asked = size.min(count - offset);
                let graph = match page {
                    Err(error) if error.kind() == ErrorKind::TooMuch && size > SMALLEST_PAGE => {
                        self.size.shrink(asked.max(SMALLEST_PAGE), 0);
                        break;
                    }
                    page => {
                        page.map_err(|error| error.and(&format!("this was a page of {source}")))?
                    }
                };
                let received = graph.received();
                if received == 0 {
                    return Ok(unwritten);
                }
                unwritten.invalid += graph.skipped;
                unwritten.merged += self.draft.add(source, graph, &[]).await?.repeated;
                offset += received;
                if received != asked {
                    self.size.shrink(asked, received);
                    break;
                }
            }
        }
        Ok(unwritten)
    }
}

fn parts(predicates: Vec<(String, u64)>) -> Vec<Part> {
    let (mut parts, mut shared) = (Vec::new(), Part::default());
    for (predicate, triples) in predicates {
        if triples > SHARED_PART {
            parts.push(Part { predicates: vec![predicate], triples });
            continue;
        }
        if shared.triples + triples > SHARED_PART || shared.predicates.len() == MOST_PREDICATES {
            parts.push(std::mem::take(&mut shared));
        }
        shared.predicates.push(predicate);
        shared.triples += triples;
    }
    parts.extend((shared.triples > 0).then_some(shared));
    parts
}
