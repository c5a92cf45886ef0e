//! Gets the pages that a batch or a crawl has stored, as a bulk run.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use redial::{Attempt, Client, Fate, Response, Streaming};
use redial_bulk::{Call, Folder, Input, Job, Outcome, Row, Uncalled};
use redial_zenrows::jobs::{Batch, Crawl, Error};
use serde::Serialize;

use super::session::{Ended, Session, exit_of, in_words};
use crate::bulk::file_name::{extension_of_type, words_of};
use crate::bulk::{Counted, Counts, Jobs, Results, RunFlags};
use crate::console::note;
use crate::content::Content;
use crate::exit::{Exit, Usage};
use crate::values;

#[derive(Debug, Args)]
pub(super) struct ResultFlags {
    /// Write the records, each with its page, to this file and not to stdout
    #[arg(short, long, value_name = "FILE", group = "journal")]
    out: Option<PathBuf>,

    /// Keep each page as a file in this folder
    #[arg(long, value_name = "DIR", group = "journal")]
    out_dir: Option<PathBuf>,

    /// Go on with an earlier run, getting only what it lacks
    #[arg(long, requires = "journal")]
    resume: bool,

    /// The most downloads at once
    #[arg(short, long, value_name = "N", value_parser = values::concurrency, default_value = "8")]
    concurrency: usize,
}

/// A result, without its page.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Stored {
    /// The result's key in the journal.
    #[serde(skip)]
    pub(super) key: String,
    pub(super) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) external_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metadata: Option<serde_json::Value>,
    pub(super) url: String,
    /// The id or URL of its stored page, if there is one.
    #[serde(skip)]
    pub(super) content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
}

pub(super) enum Source {
    Batch(Batch),
    Crawl(Crawl),
}

struct Downloads {
    source: Source,
    client: Client,
}

#[derive(Serialize)]
struct Record {
    ok: bool,
    #[serde(flatten)]
    result: Stored,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<String>,
    #[serde(flatten)]
    content: Option<Content>,
    #[serde(skip)]
    attempts: Vec<Attempt>,
    #[serde(skip)]
    exit: Exit,
}

impl ResultFlags {
    /// `job` names the batch or crawl, so that another job's journal is not resumed. `standing` is
    /// the exit code for the job's own state, and the result is never better than that.
    pub(super) async fn download(
        &self,
        session: &Session,
        source: Source,
        results: Vec<Stored>,
        job: &str,
        standing: Exit,
    ) -> Ended {
        let run = RunFlags::of_free_calls(self.concurrency, self.resume);
        let jobs = Jobs { names: vec![job.into()], differ_in: "it holds another batch or crawl" };
        let place = match (&self.out, &self.out_dir) {
            (Some(path), _) => Results::File { file: run.open_out(path, &jobs)?, is_finite: true },
            (_, Some(path)) => Results::Folder(run.open("--out-dir", path, &jobs, Folder::open)?),
            _ => Results::Stdout,
        };
        let rows = (1..).zip(results).map(|(line, result)| Ok(Row { line, item: Ok(result) }));
        let input = Input::read(|| Ok(rows)).await.map_err(Usage::io("list the results"))?;
        let downloads = Downloads { source, client: session.uninterrupted.engine().clone() };
        let exit = run.run(downloads, input.into(), place, session.wind_down.clone()).await?;
        if standing == Exit::NotServed {
            note!("the job has not ended, so more may come; run this again with --resume");
        }
        Ok(exit.max(standing))
    }
}

/// A download is free, so its requests are not journalled and an interrupted one is repeated.
impl Job for Downloads {
    type Item = Stored;
    type Record = Record;

    fn client(&self) -> &Client {
        &self.client
    }

    fn key<'a>(&self, result: &'a Stored) -> &'a str {
        &result.key
    }

    async fn call(&self, result: &Stored, call: &Call) -> (Record, Outcome) {
        let mut record = Record::of(result);
        if let Some(id) = &result.content {
            match self.get(id, call, &mut record).await {
                Ok(Ok(content)) => record.content = Some(content),
                Ok(Err(error)) => {
                    call.cannot_keep(&error);
                    record.fail(format!("cannot write the page: {error}"), Exit::Failed);
                }
                Err(error) => {
                    record.attempts = error.report().map_or(&[][..], |it| it.attempts()).to_vec();
                    record.fail(in_words(&error), exit_of(&error));
                }
            }
        }
        let outcome = if record.ok { Outcome::Ok } else { Outcome::Failed };
        (record, outcome)
    }

    fn record_without_call(&self, _: u64, why: Uncalled<'_, Stored>) -> Record {
        let result = match why {
            Uncalled::Saved(result, file) => {
                return Record { content: Some(Content::file(file)), ..Record::of(result) };
            }
            Uncalled::MaybeServed(it) | Uncalled::GivenUp(it, _) | Uncalled::Stopped(it) => it,
            Uncalled::Bad(_) => &Stored::default(),
        };
        let mut record = Record::of(result);
        record.fail("the run was stopped".into(), Exit::NotServed);
        record
    }
}

impl Downloads {
    async fn get(
        &self,
        id: &str,
        call: &Call,
        record: &mut Record,
    ) -> Result<io::Result<Content>, Error> {
        let response = match &self.source {
            Source::Batch(batch) => batch.content(id).await?,
            Source::Crawl(crawl) => crawl.content(id).await?,
        };
        record.attempts = response.report().attempts().to_vec();
        record.content_type = response.header("content-type").map(str::to_owned);
        let extension = record.content_type.as_deref().and_then(extension_of_type);
        match call.draft(&words_of(&record.result.url), extension.unwrap_or("bin")) {
            Some(Ok(draft)) => save(response, draft, call).await,
            Some(Err(error)) => Ok(Err(error)),
            None => Ok(Ok(Content::inline(response.buffered().await?.body()))),
        }
    }
}

async fn save(
    mut response: Response<Streaming>,
    mut draft: redial_bulk::Draft,
    call: &Call,
) -> Result<io::Result<Content>, Error> {
    while let Some(chunk) = response.chunk().await? {
        if let Err(error) = draft.write_all(&chunk) {
            return Ok(Err(error));
        }
    }
    Ok(call.keep(draft).map(|file| Content::file(&file)))
}

impl Record {
    fn of(result: &Stored) -> Self {
        let ok = result.error.is_none();
        let exit = if ok { Exit::Success } else { Exit::Failed };
        Self {
            ok,
            result: result.clone(),
            content_type: None,
            content: None,
            attempts: Vec::new(),
            exit,
        }
    }

    fn fail(&mut self, why: String, exit: Exit) {
        (self.ok, self.result.error, self.exit) = (false, Some(why), exit);
    }
}

impl Counted for Record {
    fn counts(&self) -> Counts<'_> {
        let Self { ok, exit, ref attempts, .. } = *self;
        let fate = attempts.last().map_or(Fate::NotSent, |it| it.fate);
        Counts {
            ok,
            fate,
            attempts,
            credits: None,
            usage: None,
            is_at_max_tokens: false,
            is_unbounded: false,
            advice: None,
            exit,
        }
    }
}
