//! The harvest loop: page through the `SELECT`, run its batches concurrently, write the responses.

use std::io;
use std::sync::Arc;

use tokio::task::{JoinSet, spawn_blocking};

use super::batches::Batches;
use super::pager::Pager;
use super::{Harvest, Plan};
use crate::endpoint::Fallback;
use crate::output::{Done, Sink};
use crate::query::Batched;
use crate::{Endpoint, Error, ErrorKind, Graph, Mend, Summary, fingerprint};

struct Run<'a> {
    harvest: &'a Harvest,
    endpoint: Arc<Endpoint>,
    /// `None` while it has been moved to a blocking thread for a write.
    sink: Option<Sink>,
}

impl Harvest {
    pub(super) async fn run(
        &self,
        plan: Plan,
        mut sink: Sink,
        done: Done,
    ) -> Result<Summary, Error> {
        let mut endpoint = self.endpoint.for_job();
        // The query that follows blank nodes repeats a triple for each triple nested under it.
        endpoint.reading.drops_repeats = self.blank_node_depth > 0;
        if let Plan::Single(_) = plan {
            endpoint.reading.draft = sink.lend_draft();
        }
        let mut run = Run { harvest: self, endpoint: endpoint.into(), sink: Some(sink) };
        self.progress.update(|summary| *summary = done.summary);
        match plan {
            _ if done.is_complete => {}
            Plan::Single(_) if done.summary.responses > 0 => {}
            Plan::Single(query) => {
                let graph = run.endpoint.construct(&query).await.map_err(advise_batches)?;
                run.keep(graph, &[]).await?;
            }
            Plan::Batched(query, select) => {
                let pager = Pager::new(*select, query.variables.clone(), self.page_size, done.rows);
                run.all_batches(&query, pager).await?;
            }
        }
        let (sink, triples) = (run.sink, self.progress().triples);
        if triples < self.min_triples {
            sink.into_iter().for_each(Sink::discard);
            let message = format!(
                "the result has {triples} triples, and at least {} are required",
                self.min_triples
            );
            return Err(Error::new(ErrorKind::Count, message));
        }
        spawn_blocking(|| sink.map_or(Ok(()), Sink::finish)).await.map_err(io::Error::other)??;
        Ok(self.progress())
    }
}

impl Run<'_> {
    async fn all_batches(&mut self, query: &Batched, pager: Pager) -> Result<(), Error> {
        let (mut pager, mut batches) = (Some(pager), Batches::new(self.harvest.batch_size));
        let mut running = JoinSet::new();
        loop {
            while running.len() < self.harvest.concurrency {
                if let Some(open) = pager.as_mut().filter(|_| batches.is_short()) {
                    let rows = open.next(&self.endpoint).await?;
                    self.harvest.progress.update(|summary| open.report(summary));
                    match rows {
                        Some(rows) => batches.add(rows),
                        None => pager = None,
                    }
                } else if let Some(rows) = batches.take() {
                    let query =
                        query.with_rows(&rows).with_blank_nodes(self.harvest.blank_node_depth)?;
                    let fallback = if rows.len() > 1 { Fallback::Smaller } else { Fallback::None };
                    let endpoint = self.endpoint.clone();
                    running.spawn(async move {
                        (endpoint.construct_part(&query, fallback).await, rows)
                    });
                } else {
                    break;
                }
            }
            let Some(ended) = running.join_next().await else { return Ok(()) };
            match ended.map_err(io::Error::other)? {
                (Ok(graph), rows) => {
                    self.keep(graph, &rows).await?;
                    batches.succeeded();
                }
                (Err(error), rows) if error.kind() == ErrorKind::TooMuch && rows.len() > 1 => {
                    self.harvest.progress.update(|summary| summary.splits += 1);
                    batches.split(rows);
                }
                (Err(error), rows) => {
                    let advice = format!(
                        "the batch is down to the one row {}: select finer rows, or take whole graphs with a dump, which splits any subject",
                        rows[0]
                    );
                    return Err(advise(error, &advice, &[Mend::Dump]));
                }
            }
        }
    }

    async fn keep(&mut self, graph: Graph, rows: &[String]) -> Result<(), Error> {
        let ids: Vec<_> = rows.iter().map(|row| fingerprint(row.as_bytes())).collect();
        let mut sink = self.sink.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
        let progress = self.harvest.progress.clone();
        let has_floats = graph.has_floats;
        let (added, sink) = spawn_blocking(move || (sink.add(graph, &ids, &progress), sink))
            .await
            .map_err(io::Error::other)?;
        self.sink = Some(sink);
        added?;
        if has_floats && self.endpoint.rounds_floats().await? {
            self.harvest.progress.update(|summary| summary.rounded += 1);
        }
        Ok(())
    }
}

fn advise_batches(error: Error) -> Error {
    let advice = "nothing can be split: add a SELECT for the subjects, and they are harvested in batches; for whole graphs, a dump needs no query";
    advise(error, advice, &[Mend::Select, Mend::Dump])
}

/// Adds the advice if the query was too much.
fn advise(mut error: Error, advice: &str, mends: &[Mend]) -> Error {
    if error.kind() != ErrorKind::TooMuch {
        return error;
    }
    error.0.mends.extend(mends);
    error.and(advice)
}
