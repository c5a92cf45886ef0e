//! Detects what an endpoint silently does to an answer: cut it at a cap, or round its numbers.
//!
//! Both are detected by probe queries, since a proxy may hide the `Server` header.

use std::collections::HashSet;
use std::io::{self, Seek};
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::TryStreamExt;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::answer::{is_usual_cap, may_be_cap};
use crate::endpoint::Fallback;
use crate::output::each_line;
use crate::{Construct, Endpoint, Error, Graph, short_hash};

/// Has more digits than a server that rounds will write.
const LONG_NUMBER: f64 = 0.123456789;

/// The subject of the synthetic triples in a probe query.
const TRIAL: &str = "urn:redial:s";

/// The largest cap that is probed for with synthetic triples.
const LARGEST_TRIAL: u64 = 200_000;

/// What has been learnt of an endpoint.
#[derive(Debug, Default)]
pub(crate) struct Quirks {
    /// The most triples in any answer. A cap cannot be lower.
    largest_answer: AtomicU64,
    /// The answers that looked capped, and were whole.
    false_alarms: AtomicU64,
    rounds_floats: OnceCell<bool>,
}

impl Quirks {
    pub(crate) fn note_answer(&self, triples: u64) {
        self.largest_answer.fetch_max(triples, Ordering::Relaxed);
    }

    pub(crate) fn largest_answer(&self) -> u64 {
        self.largest_answer.load(Ordering::Relaxed)
    }

    pub(crate) fn suspects(&self, triples: u64) -> bool {
        may_be_cap(triples) && triples >= self.largest_answer()
    }
}

impl Endpoint {
    /// Says why an answer whose size looks like a cap is not whole, if it is not.
    pub(crate) async fn shortfall_at_cap(
        &self,
        query: &Construct,
        graph: &mut Graph,
    ) -> Result<Option<String>, Error> {
        let received = graph.received();
        let expected = match query.count() {
            Ok(count) => if_able(self.count(&count, Fallback::Smaller).await)?,
            Err(_) => None,
        };
        let is_capped = match expected {
            Some(expected) => {
                if count_distinct(graph).await? < expected {
                    return Ok(Some(format!(
                        "the result is incomplete: it stops at {received} triples, and the endpoint counts {expected}"
                    )));
                }
                // Similar batches often have the same size. Seeing a larger answer avoids a COUNT
                // for each.
                let alarms = self.quirks.false_alarms.fetch_add(1, Ordering::Relaxed) + 1;
                if alarms > 1 && alarms.is_power_of_two() {
                    self.gives_more_than(received).await?;
                }
                false
            }
            None => match self.gives_more_than(received).await? {
                Some(gives_more) => !gives_more,
                None => {
                    graph.end_is_proven = false;
                    is_usual_cap(received)
                }
            },
        };
        Ok(is_capped.then(|| {
            format!(
                "the result is likely incomplete: it has {received} triples, which looks like the endpoint's cap, and they could not be counted"
            )
        }))
    }

    /// Probes whether the endpoint can return more than `triples` triples. `None` if inconclusive.
    async fn gives_more_than(&self, triples: u64) -> Result<Option<bool>, Error> {
        if triples > LARGEST_TRIAL {
            return Ok(None);
        }
        let places = 0..=triples.max(1).ilog10();
        let digits = |place| format!("VALUES ?d{place} {{ 0 1 2 3 4 5 6 7 8 9 }} ");
        let values: String = places.clone().map(digits).collect();
        let terms: Vec<_> = places.map(|it| format!("?d{it} * {}", 10_u64.pow(it))).collect();
        let query = format!(
            "CONSTRUCT {{ <{TRIAL}> <urn:redial:p> ?n }} WHERE {{ {values}BIND({} AS ?n) }} LIMIT {}",
            terms.join(" + "),
            triples + 1
        );
        let Some(graph) = if_able(self.graph(&query, Fallback::Smaller).await)? else {
            return Ok(None);
        };
        let received = graph.received();
        Ok(trial_object(graph).await?.filter(|_| received >= triples).map(|_| received > triples))
    }

    /// Whether it writes fewer digits of a floating-point number than it has, as Virtuoso does.
    pub(crate) async fn rounds_floats(&self) -> Result<bool, Error> {
        let find_out = async || {
            let query = format!(
                "CONSTRUCT {{ <{TRIAL}> <urn:redial:p> ?o }} WHERE {{ VALUES ?o {{ {LONG_NUMBER}e0 }} }}"
            );
            let Some(graph) = if_able(self.graph(&query, Fallback::Smaller).await)? else {
                return Ok(false);
            };
            Ok(trial_object(graph).await?.is_some_and(|number| number.parse() != Ok(LONG_NUMBER)))
        };
        self.quirks.rounds_floats.get_or_try_init(find_out).await.copied()
    }
}

/// `None` if the endpoint works, but cannot answer this query.
pub(crate) fn if_able<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if !error.would_befall_any_query() => Ok(None),
        answer => answer.map(Some),
    }
}

/// The literal object of the first triple, if that triple came from a probe query.
async fn trial_object(graph: Graph) -> io::Result<Option<String>> {
    let triple = graph.triples().try_next().await?;
    Ok(match triple.map(|it| (it.subject, it.object)) {
        Some((oxrdf::NamedOrBlankNode::NamedNode(subject), oxrdf::Term::Literal(literal)))
            if subject == TRIAL =>
        {
            Some(literal.value().to_owned())
        }
        _ => None,
    })
}

async fn count_distinct(graph: &Graph) -> io::Result<u64> {
    let (mut spool, skipped) = (graph.spool.try_clone()?, graph.skipped);
    spawn_blocking(move || {
        let mut lines = HashSet::new();
        each_line(&spool, |line| Ok(_ = lines.insert(short_hash(line))))?;
        spool.rewind().map(|()| lines.len() as u64 + skipped)
    })
    .await?
}
