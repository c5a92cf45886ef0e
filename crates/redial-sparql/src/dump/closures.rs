//! Dumps the blank nodes of a server that relabels them in each answer.
//!
//! A label then holds only within one answer, so all triples of a blank node must come together. If
//! the triples with blank nodes do not fit in one answer, they are fetched in batches of entries.
//! An entry is a blank node that is the object of an IRI subject, or of no triple, and it comes
//! with everything reachable from it. A node reachable from two entries may come twice, and a cycle
//! with no entry is missed; the counts detect both. Entries have no stable names, so batches cannot
//! overlap to detect edits. A checksum before and after them does that instead.

use std::collections::BTreeSet;

use super::pages::Page;
use super::run::Run;
use super::source::{Source, WITH_BLANKS, count_of};
use crate::answer::Row;
use crate::endpoint::Fallback;
use crate::query::blank_nodes::{Descent, ENTRY};
use crate::quirks::if_able;
use crate::{Endpoint, Error, ErrorKind, Graph};

/// The entries in the first batch. It doubles while the answers are far from the cap.
const FIRST_BATCH: u64 = 100;

/// Few blank nodes nest deeper, so most batches need one query.
const FIRST_DEPTH: usize = 2;

/// Each level adds a join, and servers refuse queries with many more. An RDF list is one level.
const DEEPEST: usize = 128;

struct Closures<'a> {
    endpoint: Endpoint,
    source: &'a Source,
    /// Binds [`ENTRY`] to each entry once.
    entries: String,
    /// The size of the answer that was cut short.
    cap: u64,
    depth: usize,
}

impl Run<'_> {
    /// Takes the triples of a graph that have a blank node.
    pub(super) async fn take_closures(&mut self, source: &Source) -> Result<(), Error> {
        let (pattern, whole) = (source.triples(WITH_BLANKS), source.id("blank nodes"));
        let endpoint = self.endpoint;
        let count = endpoint.count(&count_of(&pattern), Fallback::None).await?;
        if count == 0 || self.draft.has_done(whole) {
            return Ok(());
        }
        let entry = |number: u64| source.id(format_args!("entry {number}"));
        let mut offset = (0..).find(|number| !self.draft.has_done(entry(*number))).unwrap_or(0);
        let cap = match endpoint.try_to_read(Page::all(&pattern)).await? {
            Some(graph) if graph.received() < count => graph.received(),
            Some(graph) if offset == 0 => {
                return Ok(self.draft.add_whole(source, graph, whole).await?);
            }
            _ => u64::MAX,
        };

        let (summed, before) = (source.id("checksum"), if_able(checksum(endpoint, source).await)?);
        match before {
            Some(before) if !self.draft.has_done(summed) => {
                self.draft.end_all(&[summed, before])?
            }
            Some(before) if !self.draft.has_done(before) => return Err(changed(source)),
            _ => {}
        }
        let mut closures = Closures::new(endpoint, source, cap);
        let entries =
            endpoint.count(&count_of(&source.within(&closures.entries)), Fallback::None).await?;
        let mut size = FIRST_BATCH;
        while offset < entries {
            size = size.min(entries - offset);
            match closures.batch(size, offset).await {
                Ok(graph) => {
                    let has_room = graph.received() < cap / 4;
                    let ends: Vec<_> = (offset..offset + size).map(entry).collect();
                    self.draft.add(source, graph, &ends).await?;
                    offset += size;
                    size = if has_room { (2 * size).min(self.size.of_page()) } else { size };
                }
                Err(error) if error.kind() == ErrorKind::TooMuch && size > 1 => size /= 2,
                Err(error) if error.kind() == ErrorKind::TooMuch => {
                    let message = format!(
                        "{source} cannot be had whole: the endpoint labels blank nodes anew in each answer, \
                         and of the {count} triples that have one, those that hang on a single node do not fit in an answer ({error})"
                    );
                    return Err(Error::new(ErrorKind::Count, message));
                }
                Err(error) => return Err(error),
            }
        }
        match before {
            Some(before) if checksum(endpoint, source).await? != before => Err(changed(source)),
            _ => Ok(()),
        }
    }
}

/// A checksum of the triples with a blank node, made from their counts per MD5 prefix.
async fn checksum(endpoint: &Endpoint, source: &Source) -> Result<u128, Error> {
    let [subject, object] = ["?s", "?o"].map(|it| format!("IF(isBlank({it}), \"\", STR({it}))"));
    let query = format!(
        "SELECT ?start (COUNT(*) AS ?count) WHERE {{ {} \
         BIND(SUBSTR(MD5(CONCAT({subject}, STR(?p), {object})), 1, 2) AS ?start) }} GROUP BY ?start",
        source.triples(WITH_BLANKS)
    );
    let table = endpoint.table(&query, Fallback::Smaller).await?;
    let cells = |row: &Row| ["start", "count"].map(|name| row.get(name).map(|it| it.value.clone()));
    let counts: BTreeSet<_> = table.rows.iter().map(cells).collect();
    Ok(source.id(format_args!("checksum {}", serde_json::json!(counts))))
}

fn changed(source: &Source) -> Error {
    let message = format!(
        "the blank nodes of {source} have changed during the dump, and the endpoint labels them anew in each answer, so some may have been missed"
    );
    Error::new(ErrorKind::Count, message)
}

impl<'a> Closures<'a> {
    fn new(endpoint: &Endpoint, source: &'a Source, cap: u64) -> Self {
        let mut endpoint = endpoint.clone();
        // Count distinct triples, which shows whether a deeper query found more.
        endpoint.reading.verify = true;
        let triples = source.own_triples();
        let entries = format!(
            "{{ SELECT DISTINCT {ENTRY} {{ {{ SELECT (?o AS {ENTRY}) {{ {triples} FILTER(isIRI(?s) && isBlank(?o)) }} }} UNION \
             {{ SELECT (?s AS {ENTRY}) {{ {triples} FILTER(isBlank(?s)) FILTER NOT EXISTS {{ ?above ?link ?s }} }} }} }} ORDER BY {ENTRY} }}"
        );
        Self { endpoint, source, entries, cap, depth: FIRST_DEPTH }
    }

    /// Fetches a batch, doubling the depth while blank nodes lack triples and a deeper query adds
    /// some.
    async fn batch(&mut self, size: u64, offset: u64) -> Result<Graph, Error> {
        let mut graph = self.ask(size, offset, self.depth).await?;
        while graph.empty_blank_nodes > 0 && self.depth < DEEPEST {
            let deeper = self.ask(size, offset, 2 * self.depth).await?;
            if deeper.distinct == graph.distinct {
                break;
            }
            (graph, self.depth) = (deeper, 2 * self.depth);
        }
        Ok(graph)
    }

    async fn ask(&self, size: u64, offset: u64, depth: usize) -> Result<Graph, Error> {
        let Descent { template, pattern } = Descent::from_entry(depth);
        let batch =
            format!("{{ SELECT {ENTRY} {{ {} }} LIMIT {size} OFFSET {offset} }}", self.entries);
        let pattern = self.source.within(&format!("{batch}\n{pattern}"));
        let query = format!("CONSTRUCT {{ {template}}} WHERE {{ {pattern} }}");
        let fallback = if size > 1 { Fallback::Smaller } else { Fallback::None };
        match self.endpoint.graph(&query, fallback).await? {
            graph if graph.received() < self.cap => Ok(graph),
            _ => {
                Err(Error::new(ErrorKind::TooMuch, format!("answers end at {} triples", self.cap)))
            }
        }
    }
}
