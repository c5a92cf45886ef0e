//! `redial zenrows crawl`.

use std::time::Duration;

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use redial_zenrows::jobs::{ContentStatus, CrawlState, Error, Jobs, NewCrawl, RunStatus};
use serde_json::{Value, json};

use super::making::{MakeFlags, Order};
use super::results::{ResultFlags, Source, Stored};
use super::session::{Ended, Session, WaitLimit, after_making, in_plain_words, print, print_all};
use crate::console::note;
use crate::exit::Exit;
use crate::values;

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Start a crawl
    Create(Box<CreateArgs>),
    /// Show how far a crawl is
    Status(CrawlId),
    /// Wait until a crawl has ended
    Wait {
        #[command(flatten)]
        crawl: CrawlId,
        #[command(flatten)]
        limit: WaitLimit,
    },
    /// Get the URLs that a crawl has found, and their pages if it keeps them
    Results {
        #[command(flatten)]
        crawl: CrawlId,
        #[command(flatten)]
        flags: ResultFlags,
    },
    /// End a crawl
    Stop(CrawlId),
    /// List the crawls
    List,
}

#[derive(Debug, Args)]
pub(super) struct CrawlId {
    /// The crawl's id
    #[arg(value_name = "CRAWL")]
    id: String,
}

#[derive(Debug, Args)]
pub(super) struct CreateArgs {
    /// The page to start from
    url: String,

    /// Keep each page in this form [default: keep only URLs]
    #[arg(long, value_name = "FORMAT", value_parser = ["html", "markdown"], ignore_case = true)]
    output: Option<String>,

    /// The most pages to fetch and pay for [default: 100]
    #[arg(long, value_name = "N", value_parser = values::positive_count)]
    max_pages: Option<u32>,

    /// The most results [default: 100]
    #[arg(long, value_name = "N", value_parser = values::positive_count)]
    max_items: Option<u32>,

    /// The most links away from the start
    #[arg(long, value_name = "N", value_parser = values::positive_count)]
    depth: Option<u32>,

    /// Keep only URLs that hold this; may be repeated
    #[arg(long, value_name = "TEXT")]
    include: Option<Vec<String>>,

    /// Keep no URL that holds this; may be repeated
    #[arg(long, value_name = "TEXT")]
    exclude: Option<Vec<String>>,

    #[command(flatten)]
    make: MakeFlags,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Ended {
        let jobs = || session.jobs();
        match self {
            Self::Create(args) => create(session, &jobs()?, *args).await,
            Self::Status(crawl) => print(&jobs()?.crawl(&crawl.id).get().await?),
            Self::Wait { crawl, limit } => {
                wait(session, &jobs()?, &crawl.id, limit.wait_timeout).await
            }
            Self::Results { crawl, flags } => results(session, &crawl.id, &flags).await,
            Self::Stop(crawl) => print(&jobs()?.crawl(&crawl.id).stop().await?),
            Self::List => print_all(jobs()?.crawls()).await,
        }
    }
}

async fn create(session: &Session, jobs: &Jobs, args: CreateArgs) -> Ended {
    let mut new = NewCrawl::new(args.url);
    (new.depth, new.max_items, new.max_pages) = (args.depth, args.max_items, args.max_pages);
    (new.include_patterns, new.exclude_patterns) = (args.include, args.exclude);
    new.output_format = args.output.map(|format| format.to_ascii_lowercase());

    let make = args.make;
    let crawl = make.make(session, jobs, &new).await?;
    if !make.waiting.is_on() {
        return print(&crawl);
    }
    note!("the crawl is {}", crawl.crawl_id);
    after_making(
        wait(session, jobs, &crawl.crawl_id, make.waiting.limit()).await,
        "crawl",
        &crawl.crawl_id,
    )
}

impl Order for NewCrawl {
    type Made = CrawlState;

    fn identity(&self) -> Value {
        json!(["crawl", self])
    }

    async fn send(&self, jobs: &Jobs, key: &str) -> Result<CrawlState, Error> {
        let mut new = self.clone();
        new.idempotency_key = Some(key.into());
        jobs.create_crawl(&new).await
    }

    async fn find(jobs: &Jobs, id: &str) -> Result<CrawlState, Error> {
        jobs.crawl(id).get().await
    }

    fn id_of(crawl: &CrawlState) -> &str {
        &crawl.crawl_id
    }
}

async fn wait(session: &Session, jobs: &Jobs, id: &str, limit: Option<Duration>) -> Ended {
    let crawl = jobs.crawl(id).wait(limit, session.watcher()).await?;
    print(&crawl)?;
    Ok(exit_of(&crawl))
}

/// Also says why a crawl ended early.
fn exit_of(crawl: &CrawlState) -> Exit {
    match (&crawl.status, crawl.stop_reason.as_deref()) {
        (status, _) if !status.has_ended() => Exit::NotServed,
        (RunStatus::Completed, _) | (RunStatus::Stopped, Some("max_items" | "max_pages")) => {
            Exit::Success
        }
        (status, _) => {
            let why = in_plain_words(crawl.error.as_ref().map(|error| &*error.code), status);
            note!("the crawl ended early: {why}");
            Exit::Failed
        }
    }
}

async fn results(session: &Session, id: &str, flags: &ResultFlags) -> Ended {
    let crawl = session.uninterrupted.crawl(id);
    let state = crawl.get().await?;
    if state.status == RunStatus::Stopped {
        note!("a stopped crawl may gain results for ten minutes; --resume gets them later");
    }
    let standing = exit_of(&state);
    let is_running = standing == Exit::NotServed;
    let rows = crawl.results().try_filter_map(|row| async move {
        let error = match row.content_status {
            None | Some(ContentStatus::Fetched) => None,
            Some(ContentStatus::Pending) if is_running => return Ok(None),
            Some(status) => Some(format!("the page is {status}")),
        };
        let content = row.content_url.filter(|_| error.is_none());
        Ok(Some(Stored {
            key: row.url.clone(),
            id: row.url.clone(),
            external_id: None,
            metadata: None,
            url: row.url,
            content,
            error,
        }))
    });
    let rows = rows.try_collect().await?;
    flags.download(session, Source::Crawl(crawl), rows, &format!("crawl {id}"), standing).await
}
