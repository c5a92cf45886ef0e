//! The course of a dump, graph by graph, and the checks that it must pass.

use std::io;
use std::path::Path;

use tokio::task::spawn_blocking;

use super::Dump;
use super::draft::Draft;
use super::pages::{Page, Reader};
use super::source::{Source, WITHOUT_BLANKS};
use super::survey::Survey;
use crate::output::{Checkpoint, Formatter, Sink};
use crate::{Error, ErrorKind, Format, Graph, Summary};

/// Above the usual caps. A server builds all of an answer before it cuts it, so a large graph is
/// asked for whole only if a page of this size comes whole.
const TRIAL_PAGE: u64 = 20_000;

/// Bounds what a failure loses, and what a server must hold.
const LARGEST_PAGE: u64 = 100_000;

const SHARED_BLANK_NODES: &str = "the endpoint labels blank nodes anew in each answer, so one that is shared comes as several, and one that only a cycle leads to is missed";

pub(super) struct Run<'a> {
    pub(super) reader: &'a Reader,
    pub(super) draft: Draft,
    pub(super) size: AnswerSize,
    pub(super) concurrency: usize,
}

/// The most triples that an answer is thought to hold.
pub(super) struct AnswerSize(u64);

impl AnswerSize {
    pub(super) fn of_page(&self) -> u64 {
        self.0.min(LARGEST_PAGE)
    }

    /// It falls by at most half, since one short answer may be a timeout and not a cap.
    pub(super) fn shrink(&mut self, asked: u64, received: u64) {
        if received < asked {
            self.0 = self.0.min(received.max(asked / 2).max(1));
        }
    }
}

pub(super) async fn run(dump: &Dump, path: &Path, resume: bool) -> Result<Summary, Error> {
    let mut endpoint = dump.endpoint.clone();
    endpoint.reading.verify = false;
    let survey = Survey::of(&endpoint, &dump.graphs).await?;
    endpoint.reading.labels_are_stable = survey.labels_are_stable;

    let names_graphs = dump.format == Format::NQuads;
    let counts: Vec<_> =
        survey.graphs.iter().map(|(source, count)| (source.to_string(), count)).collect();
    let job = serde_json::json!([
        "dump",
        endpoint.address(),
        counts,
        survey.labels_are_stable,
        names_graphs
    ]);
    let (checkpoint, done) = Checkpoint::open(path, &job.to_string(), resume, dump.sync)?;
    dump.progress.update(|summary| {
        *summary = done.summary;
        summary.expected =
            survey.graphs.iter().fold(survey.skipped, |all, (_, count)| all.saturating_add(*count));
        summary.skipped_triples = summary.skipped_triples.saturating_add(survey.skipped);
        summary.graphs =
            survey.graphs.iter().filter(|(source, _)| matches!(source, Source::Named(_))).count()
                as u64;
    });

    let is_complete = done.is_complete;
    let mut run = Run {
        reader: &Reader::new(endpoint),
        draft: Draft::new(checkpoint, done, names_graphs, dump.progress.clone())?,
        size: AnswerSize(u64::MAX),
        concurrency: dump.concurrency,
    };
    if !is_complete && let Err(error) = run.take_all(dump, &survey).await {
        if error.kind() == ErrorKind::Count {
            run.draft.checkpoint.discard();
        }
        return Err(error);
    }
    let sink =
        Sink::to_file(run.draft.checkpoint, Formatter::new(dump.format, None, Vec::new()), false)?;
    spawn_blocking(|| sink.finish()).await.map_err(io::Error::other)??;
    // A checkpoint's rows and responses are a dump's steps, which mean nothing to the caller.
    dump.progress.update(|summary| (summary.rows, summary.responses) = (0, 0));
    Ok(dump.progress())
}

impl Run<'_> {
    async fn take_all(&mut self, dump: &Dump, survey: &Survey) -> Result<(), Error> {
        let cause =
            if survey.labels_are_stable { "the data has changed" } else { SHARED_BLANK_NODES };
        let mut before = survey.skipped;
        for (source, count) in &survey.graphs {
            let checked = source.id("checked");
            if !self.draft.has_done(checked) {
                self.take_graph(source, *count, survey.labels_are_stable).await?;
                let Summary { triples, skipped_triples, merged_triples, .. } = dump.progress();
                let received = triples
                    .saturating_add(skipped_triples)
                    .saturating_add(merged_triples)
                    .saturating_sub(before);
                if received != *count {
                    return Err(miscount(
                        &format!("{source} came with {received} triples"),
                        *count,
                        cause,
                    ));
                }
                self.draft.end(checked, 0, 0)?;
            }
            before = before.saturating_add(*count);
        }

        if survey.blank_nodes == 0 {
            return Ok(());
        }
        let received = self.draft.count_blank_nodes().await?;
        let may_lack_some = dump.progress().skipped_triples > 0;
        if received > survey.blank_nodes || (received < survey.blank_nodes && !may_lack_some) {
            return Err(miscount(
                &format!("the dump has {received} blank nodes"),
                survey.blank_nodes,
                cause,
            ));
        }
        Ok(())
    }

    async fn take_graph(
        &mut self,
        source: &Source,
        count: u64,
        labels_are_stable: bool,
    ) -> Result<(), Error> {
        let (whole, split) = (source.id("whole"), source.id("split"));
        if self.draft.has_done(whole) {
            return Ok(());
        }
        if !self.draft.has_done(split) {
            match self.all_at_once(&source.triples(""), count).await? {
                Some(graph) => return Ok(self.draft.add_whole(source, graph, whole).await?),
                None => self.draft.end(split, 0, 0)?,
            }
        }
        if labels_are_stable {
            return self.take_parts(source, "").await;
        }
        self.take_parts(source, WITHOUT_BLANKS).await?;
        self.take_closures(source).await
    }

    /// `None` if the server does not allow that.
    async fn all_at_once(&mut self, pattern: &str, count: u64) -> Result<Option<Graph>, Error> {
        if count > self.size.0
            || (count > TRIAL_PAGE
                && self.at_least(pattern, TRIAL_PAGE, Some((TRIAL_PAGE, 0))).await?.is_none())
        {
            return Ok(None);
        }
        self.at_least(pattern, count, None).await
    }

    async fn at_least(
        &mut self,
        pattern: &str,
        count: u64,
        slice: Option<(u64, u64)>,
    ) -> Result<Option<Graph>, Error> {
        let graph = self.reader.try_to_read(Page { pattern, slice }).await?;
        self.size.shrink(count, graph.as_ref().map_or(0, Graph::received));
        Ok(graph.filter(|graph| graph.received() >= count))
    }
}

pub(super) fn miscount(found: &str, expected: u64, cause: &str) -> Error {
    Error::new(ErrorKind::Count, format!("{found}, where the endpoint counts {expected}: {cause}"))
}
