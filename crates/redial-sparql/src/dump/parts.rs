//! Fetches a graph that is too large for one query, in pages by predicate.
//!
//! Stores index triples by predicate, so offsets stay small, and even a huge subject can be split.
//! Pages are unsorted at first, since sorting is slow and unsorted pages nearly always line up. If
//! the number of distinct triples shows that they did not, or that the data has changed, the part
//! is read again in sorted pages.

use super::run::{Run, miscount};
use super::source::Source;
use super::survey::Tally;
use crate::Error;

/// Rare predicates share a part up to this many triples, which is the commonest cap.
const SHARED_PART: u64 = 10_000;

/// Keeps the query short enough for `GET`.
const MOST_PREDICATES: usize = 40;

#[derive(Default)]
struct Part {
    predicates: Vec<String>,
    triples: u64,
}

impl Run<'_> {
    /// Takes the triples of a graph that pass `filter`.
    pub(super) async fn take_parts(&mut self, source: &Source, filter: &str) -> Result<(), Error> {
        let triples = source.triples(filter);
        let predicates = Tally::of(self.endpoint, "p", "the predicate", &triples).await?;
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
        let mut pass = self.pass(source, pattern, count).await?;
        let (mut least, mut merged) = (count, 0);
        if self.draft.unfinished() + pass.invalid < count {
            let (before, different) =
                (self.count(pattern).await?, self.count_different(pattern).await?);
            let now = before.min(self.count(pattern).await?);
            (least, merged) = (count.min(now), now.saturating_sub(different));
        }
        if !pass.is_gapless || self.draft.unfinished() + pass.invalid + merged != count {
            self.draft.start_over();
            let sorted = format!("{{ SELECT ?s ?p ?o {{ {pattern} }} ORDER BY ?s ?p ?o }}");
            pass = self.pass(source, &sorted, count).await?;
        }
        let received = self.draft.unfinished() + pass.invalid + merged;
        if pass.is_gapless && (received >= least || received >= self.count(pattern).await?) {
            return Ok(self.draft.end(source.id(pattern), pass.invalid, merged)?);
        }
        Err(miscount(
            &format!("the pages of one part of {source} have {received} different triples"),
            count,
            "the data changes too fast, or the endpoint does not page",
        ))
    }

    /// Counts `"s"` and `"s"^^xsd:string` as one. Virtuoso stores both, and may send them on
    /// different pages.
    async fn count_different(&self, pattern: &str) -> Result<u64, Error> {
        let is_string = "isLiteral(?o) && DATATYPE(?o) = <http://www.w3.org/2001/XMLSchema#string>";
        let different = format!(
            "{{ SELECT DISTINCT ?s ?p ?plain {{ {pattern} BIND(IF({is_string}, STR(?o), ?o) AS ?plain) }} }}"
        );
        self.count(&different).await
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
