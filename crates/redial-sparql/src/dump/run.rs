//! The course of a dump, graph by graph, and the checks that it must pass.

use std::io;
use std::path::Path;

use tokio::task::spawn_blocking;

use super::Dump;
use super::draft::Draft;
use super::groups::Counted;
use super::pages::Page;
use super::source::{Source, WITHOUT_BLANKS, count_of};
use super::survey::Survey;
use crate::endpoint::Fallback;
use crate::output::{Checkpoint, Formatter, Sink};
use crate::{Endpoint, Error, ErrorKind, Format, Graph, Summary};

/// Above the usual caps. A server builds all of an answer before it cuts it, so a large graph is
/// asked for whole only if a page of this size comes whole.
const TRIAL_PAGE: u64 = 20_000;

/// Bounds what a failure loses, and what a server must hold.
const LARGEST_PAGE: u64 = 100_000;

/// A store that loses over 1/n of its triples during a dump is assumed to be emptying or reloading.
const MOST_LOST_ONE_IN: u64 = 10;

const SHARED_BLANK_NODES: &str = "the endpoint labels blank nodes anew in each answer, so one that is shared comes as several, and one that only a cycle leads to is missed";

pub(super) struct Run<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) draft: Draft,
    pub(super) size: AnswerSize,
    pub(super) concurrency: usize,
    /// The survey's total count for the graphs that are done or skipped.
    pub(super) settled: u64,
}

/// An estimate of the most triples that the server returns in one answer.
pub(super) struct AnswerSize(u64);

impl AnswerSize {
    pub(super) fn of_page(&self) -> u64 {
        self.0.min(LARGEST_PAGE)
    }

    /// Lowers the estimate after a short answer, to no less than half of `asked`, since the cause
    /// may be a timeout and not a cap. The minimum is 2, which overlapping pages need.
    pub(super) fn shrink(&mut self, asked: u64, received: u64) {
        if received < asked {
            self.0 = self.0.min(received.max(asked / 2).max(2));
        }
    }
}

pub(super) async fn run(dump: &Dump, path: &Path, resume: bool) -> Result<Summary, Error> {
    let mut endpoint = dump.endpoint.for_job();
    endpoint.reading.verify = false;
    let survey = Survey::of(&endpoint, &dump.graphs, &dump.skipped_graphs).await?;
    let counted = survey.graphs.iter().fold(0, |all: u64, (_, count)| all.saturating_add(*count));
    dump.require("the store", counted)?;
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
        summary.expected = counted.saturating_add(survey.skipped);
        summary.assumed_union = survey.assumes_union;
        summary.skipped_triples = summary.skipped_triples.saturating_add(survey.skipped);
        summary.graphs =
            survey.graphs.iter().filter(|(source, _)| matches!(source, Source::Named(_))).count()
                as u64;
    });

    let is_complete = done.is_complete;
    let mut run = Run {
        endpoint: &endpoint,
        draft: Draft::new(checkpoint, done, names_graphs, dump.progress.clone())?,
        size: AnswerSize(u64::MAX),
        concurrency: dump.concurrency,
        settled: survey.skipped,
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
    pub(super) async fn count(&self, pattern: &str) -> Result<u64, Error> {
        self.endpoint.count(&count_of(pattern), Fallback::None).await
    }

    async fn take_all(&mut self, dump: &Dump, survey: &Survey) -> Result<(), Error> {
        let (done, to_do): (Vec<_>, Vec<_>) =
            survey.graphs.iter().partition(|(source, _)| self.draft.has_done(source.checked()));
        self.settled = done.iter().fold(self.settled, |all, (_, count)| all.saturating_add(*count));
        // A graph's size is derived from the running total, so a half-done graph must finish first.
        let (begun, to_do): (Vec<_>, _) = to_do.into_iter().partition(|(source, _)| {
            ["whole", "split"].iter().any(|step| self.draft.has_done(source.id(step)))
        });
        for graph in begun {
            self.take_and_check(graph, dump, survey).await?;
        }
        for graph in self.take_groups(to_do).await? {
            self.take_and_check(graph, dump, survey).await?;
        }
        dump.require("the dump", dump.progress().triples)?;
        self.check_blank_nodes(dump, survey).await
    }

    async fn take_and_check(
        &mut self,
        (source, count): Counted<'_>,
        dump: &Dump,
        survey: &Survey,
    ) -> Result<(), Error> {
        self.take_graph(source, *count, survey.labels_are_stable).await?;
        let Summary { triples, skipped_triples, merged_triples, expected, .. } = dump.progress();
        let received = triples
            .saturating_add(skipped_triples)
            .saturating_add(merged_triples)
            .saturating_sub(self.settled.saturating_add_signed(self.draft.drift));
        let drift = received.checked_signed_diff(*count).unwrap_or(i64::MIN);
        let lost = self.draft.drift.saturating_add(drift).min(0).unsigned_abs();
        let cause = if drift != 0 && !survey.labels_are_stable {
            Some(SHARED_BLANK_NODES)
        } else if lost > expected / MOST_LOST_ONE_IN {
            Some("the data has changed, and so much is gone that the store may be reloading")
        } else if drift < 0 && received < self.count(&source.triples("")).await? {
            Some("the data changes too fast, or the endpoint leaves some out")
        } else {
            None
        };
        if let Some(cause) = cause {
            return Err(miscount(&format!("{source} came with {received} triples"), *count, cause));
        }
        self.settled = self.settled.saturating_add(*count);
        Ok(self.draft.end_graph(source, drift)?)
    }

    async fn check_blank_nodes(&self, dump: &Dump, survey: &Survey) -> Result<(), Error> {
        if survey.blank_nodes == 0 || dump.progress().changed_graphs > 0 {
            return Ok(());
        }
        let cause =
            if survey.labels_are_stable { "the data has changed" } else { SHARED_BLANK_NODES };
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

    /// Fetches all of `pattern` in one query. `None` if the answer would be, or was, incomplete.
    async fn all_at_once(&mut self, pattern: &str, count: u64) -> Result<Option<Graph>, Error> {
        let all = Page::all(pattern);
        if count > self.size.0 {
            return Ok(None);
        }
        if count > TRIAL_PAGE {
            let trial = self.endpoint.try_to_read(all.slice(TRIAL_PAGE, 0)).await?;
            let received = trial.as_ref().map_or(0, Graph::received);
            self.size.shrink(TRIAL_PAGE, received);
            if received < TRIAL_PAGE {
                return Ok(None);
            }
        }
        let Some(graph) = self.endpoint.try_to_read(all).await? else {
            self.size.shrink(count, 0);
            return Ok(None);
        };
        // The graph may have changed since it was counted, and even have grown past a cap.
        let received = graph.received();
        if received == count && !self.endpoint.quirks.suspects(received) {
            return Ok(Some(graph));
        }
        let now = self.count(pattern).await?;
        if received >= self.endpoint.quirks.largest_answer() {
            self.size.shrink(count.min(now), received);
        }
        Ok((received == now).then_some(graph))
    }
}

pub(super) fn miscount(found: &str, expected: u64, cause: &str) -> Error {
    Error::new(ErrorKind::Count, format!("{found}, where the endpoint counts {expected}: {cause}"))
}
