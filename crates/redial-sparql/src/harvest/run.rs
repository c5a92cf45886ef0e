//! The loop of a harvest: pages in, batches under way, responses out.

use std::io;
use std::sync::{Arc, PoisonError};

use tokio::task::{JoinSet, spawn_blocking};

use super::batches::Batches;
use super::checkpoint::Done;
use super::pager::Pager;
use super::sink::Sink;
use super::{Harvest, Summary};
use crate::query::Batched;
use crate::{Construct, Endpoint, Error, ErrorKind, Graph, Mend, Select, fingerprint};

/// The queries, checked and scoped before anything is sent or written.
pub(super) enum Plan {
    Single(Construct),
    Batched(Batched, Select),
}

impl Plan {
    pub(super) fn of(harvest: &Harvest) -> Result<Self, Error> {
        let (mut construct, mut select) = (harvest.construct.clone(), harvest.select.clone());
        if let Some(graph) = &harvest.graph {
            construct = construct.in_graph(graph)?;
            select = select.map(|select| select.in_graph(graph)).transpose()?;
        }
        if harvest.endpoint.reading.verify {
            construct.count()?;
        }
        Ok(match select {
            Some(select) => Self::Batched(construct.batched(&select)?, select),
            None => Self::Single(construct),
        })
    }
}

struct Run<'a> {
    harvest: &'a Harvest,
    endpoint: Arc<Endpoint>,
    /// Away while a thread writes to it.
    sink: Option<Sink>,
}

impl Harvest {
    pub(super) async fn run(
        &self,
        plan: Plan,
        mut sink: Sink,
        done: Done,
    ) -> Result<Summary, Error> {
        let mut endpoint = self.endpoint.clone();
        if let Plan::Single(_) = plan {
            endpoint.reading.draft = sink.lend_draft();
        }
        let mut run = Run { harvest: self, endpoint: endpoint.into(), sink: Some(sink) };
        run.count(|summary| *summary = done.summary);
        match plan {
            _ if done.is_complete => {}
            Plan::Single(_) if done.summary.responses > 0 => {}
            Plan::Single(query) => {
                let graph = run.endpoint.construct(&query).await.map_err(advise_batches)?;
                run.keep(graph, &[]).await?;
            }
            Plan::Batched(query, select) => {
                let pager = Pager::new(select, query.variables.clone(), self.page_size, done.rows);
                run.all_batches(&query, pager).await?;
            }
        }
        let sink = run.sink;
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
                    self.count(|summary| summary.skipped_rows = open.skipped);
                    match rows {
                        Some(rows) => batches.add(rows),
                        None => pager = None,
                    }
                } else if let Some(rows) = batches.take() {
                    let (endpoint, query) = (self.endpoint.clone(), query.with_rows(&rows));
                    running.spawn(async move {
                        (endpoint.construct_part(&query, rows.len() > 1).await, rows)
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
                    self.count(|summary| summary.splits += 1);
                    batches.split(rows);
                }
                (Err(error), rows) => {
                    let mend = format!(
                        "the batch is down to the one row {}: select finer rows, such as subject and predicate",
                        rows[0]
                    );
                    return Err(with_mend(error, &mend));
                }
            }
        }
    }

    async fn keep(&mut self, graph: Graph, rows: &[String]) -> io::Result<()> {
        let ids: Vec<_> = rows.iter().map(|row| fingerprint(row.as_bytes())).collect();
        let (skipped, proven) = (graph.skipped, graph.end_is_proven);
        let mut sink = self.sink.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (triples, sink) = spawn_blocking(move || (sink.add(graph, &ids), sink)).await?;
        self.sink = Some(sink);
        let triples = triples?;
        self.count(|summary| summary.add(rows.len(), triples, skipped, proven));
        Ok(())
    }

    fn count(&self, change: impl FnOnce(&mut Summary)) {
        change(&mut self.harvest.summary.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

fn advise_batches(mut error: Error) -> Error {
    if error.kind() == ErrorKind::TooMuch {
        error.0.mends.push(Mend::Select);
    }
    let mend =
        "nothing can be split: add a SELECT for the subjects, and they are harvested in batches";
    with_mend(error, mend)
}

fn with_mend(error: Error, mend: &str) -> Error {
    if error.kind() == ErrorKind::TooMuch { error.and(mend) } else { error }
}
