//! Many small graphs in one query.
//!
//! A `CONSTRUCT` result has no graph names, so the query prefixes each predicate with its graph's
//! number, which is stripped here. A `SELECT` could return the name, but some servers label blank
//! nodes differently in a `SELECT`. A graph is kept only if its size matches its count exactly.

use std::io;

use oxrdf::NamedNodeRef;

use super::pages::Page;
use super::run::Run;
use super::source::Source;
use crate::output::each_line;
use crate::{Error, ErrorKind, Graph};

/// The most triples in a group, which is held in memory. This is also the commonest server cap.
const MOST_TRIPLES: u64 = 10_000;

/// A larger graph gains little from grouping, since few would fit in a group.
const LARGEST_MEMBER: u64 = MOST_TRIPLES / 4;

/// The most bytes of graph names in one query: what servers accept in a body, and in a URL.
const MOST_BYTES_BY_POST: usize = 16 << 10;
const MOST_BYTES_BY_GET: usize = 2 << 10;

/// Bounds the memory that a group of very long literals takes.
const LARGEST_ANSWER: u64 = 32 << 20;

/// The prefix of a rewritten predicate. The graph's number, a colon and the real IRI follow it.
const NUMBERED: &str = "urn:redial:graph:";

/// A graph, and the number of its triples.
pub(super) type Counted<'a> = &'a (Source, u64);

impl Run<'_> {
    /// Fetches small named graphs in groups, and returns the graphs that are still to be fetched.
    pub(super) async fn take_groups<'a>(
        &mut self,
        graphs: Vec<Counted<'a>>,
    ) -> Result<Vec<Counted<'a>>, Error> {
        let (small, mut left): (Vec<_>, _) =
            graphs.into_iter().partition(|it| matches!(it, (Source::Named(_), ..=LARGEST_MEMBER)));
        let most_bytes = if self.endpoint.by_get { MOST_BYTES_BY_GET } else { MOST_BYTES_BY_POST };
        let mut to_do = groups(small, most_bytes);
        to_do.reverse();
        while let Some(mut group) = to_do.pop() {
            if group.len() < 2 {
                left.extend(group);
                continue;
            }
            match self.take_group(&group).await {
                Ok(rest) if rest.len() < group.len() => to_do.push(rest),
                Err(error) if error.would_befall_any_query() => return Err(error),
                Err(error)
                    if !matches!(error.kind(), ErrorKind::TooMuch | ErrorKind::InvalidTerm) =>
                {
                    // The endpoint does not take this kind of query.
                    left.extend(group.into_iter().chain(to_do.drain(..).rev().flatten()));
                }
                _ => to_do.extend([group.split_off(group.len() / 2), group]),
            }
        }
        Ok(left)
    }

    /// Returns the graphs that did not come whole.
    async fn take_group<'a>(&mut self, group: &[Counted<'a>]) -> Result<Vec<Counted<'a>>, Error> {
        let row = |(number, (source, _)): (usize, &Counted<'_>)| {
            format!("({} \"{number}\")", source.iri().unwrap_or_default())
        };
        let rows: Vec<_> = group.iter().enumerate().map(row).collect();
        let pattern = format!(
            "VALUES (?g ?number) {{ {} }} GRAPH ?g {{ ?s ?p ?o }} \
             BIND(IRI(CONCAT(\"{NUMBERED}\", ?number, \":\", STR(?p))) AS ?numbered)",
            rows.join(" ")
        );
        let page = Page::all(&pattern).with_predicate("?numbered");
        let lines = match self.endpoint.try_to_read(page).await? {
            Some(graph) if graph.spool.metadata()?.len() <= LARGEST_ANSWER => {
                lines_by_graph(&graph, group.len())?
            }
            _ => return Ok(group.to_vec()),
        };
        let (whole, rest): (Vec<_>, Vec<_>) =
            group.iter().zip(lines).partition(|((_, count), lines)| lines.len() as u64 == *count);
        if !whole.is_empty() {
            self.settled += whole.iter().map(|((_, count), _)| count).sum::<u64>();
            let whole = whole.into_iter().map(|((source, _), lines)| (source, lines));
            self.draft.add_graphs(&Vec::from_iter(whole))?;
        }
        Ok(rest.into_iter().map(|(graph, _)| *graph).collect())
    }
}

fn groups(graphs: Vec<Counted<'_>>, most_bytes: usize) -> Vec<Vec<Counted<'_>>> {
    let (mut groups, mut triples, mut bytes) = (Vec::<Vec<_>>::new(), 0, 0);
    for graph @ (source, count) in graphs {
        let length = source.iri().map_or(0, str::len);
        triples += count;
        bytes += length;
        match groups.last_mut() {
            Some(group) if triples <= MOST_TRIPLES && bytes <= most_bytes => group.push(graph),
            _ => {
                groups.push(vec![graph]);
                (triples, bytes) = (*count, length);
            }
        }
    }
    groups
}

/// Splits an answer into the N-Triples lines of each graph, with the real predicates restored.
fn lines_by_graph(answer: &Graph, graphs: usize) -> io::Result<Vec<Vec<Vec<u8>>>> {
    let mut lines = vec![Vec::new(); graphs];
    each_line(&answer.spool, |line| {
        if let Some((number, line)) = without_number(line)
            && let Some(lines) = lines.get_mut(number)
        {
            lines.push(line.into_bytes());
        }
        Ok(())
    })?;
    Ok(lines)
}

fn without_number(line: &[u8]) -> Option<(usize, String)> {
    let (subject, rest) = str::from_utf8(line).ok()?.split_once(" <")?;
    let (number, rest) = rest.strip_prefix(NUMBERED)?.split_once(':')?;
    NamedNodeRef::new(rest.split_once('>')?.0).ok()?;
    Some((number.parse().ok()?, format!("{subject} <{rest}")))
}
