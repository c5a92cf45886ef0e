//! `redial zenrows`.

mod batch;
mod client;
mod crawl;
mod flags;
mod making;
mod receipt;
mod results;
mod rows;
mod session;

use clap::{Args, Subcommand};
use redial_zenrows::jobs::DomainStatus;

pub(crate) use self::client::{base_url, builder};
pub(crate) use self::flags::{Output, ZenRowsFlags, on};
use self::session::{Ended, Session, WaitFlags, print};
use crate::exit::{Exit, Usage};
use crate::policies::ConfigFlag;
use crate::retry_flags::RetryFlags;

const EXAMPLES: &str = "\
The key is ZENROWS_API_KEY. Each command prints JSON.

Examples:
  redial zenrows batch create --input urls.csv --output markdown --wait
  redial zenrows batch results JOB --out-dir pages --resume
  redial zenrows crawl create https://example.com --max-pages 50 --output markdown
  redial zenrows prepare example.com --example https://example.com/item/1 --wait
  redial zenrows usage";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct ZenRowsArgs {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    config: ConfigFlag,

    #[command(flatten)]
    retry: RetryFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Scrape many pages as one job on ZenRows' side
    #[command(subcommand)]
    Batch(batch::Command),
    /// Follow a site's links on ZenRows' side
    #[command(subcommand)]
    Crawl(crawl::Command),
    /// Prepare a domain for extract, or show how far that is
    Prepare {
        /// Such as example.com
        domain: String,

        /// One of its pages; up to five. With none, nothing is started
        #[arg(long, value_name = "URL")]
        example: Vec<String>,

        #[command(flatten)]
        wait: WaitFlags,
    },
    /// Show the plan and the credits used
    Usage,
}

pub(crate) async fn run(args: ZenRowsArgs) -> Result<Exit, Usage> {
    let session = Session::new(args.config.policy("zenrows-jobs", &args.retry)?, &args.retry)?;
    let ended = match args.command {
        Command::Batch(command) => command.run(&session).await,
        Command::Crawl(command) => command.run(&session).await,
        Command::Prepare { domain, example, wait } => {
            prepare(&session, &domain, &example, wait).await
        }
        Command::Usage => usage(&session).await,
    };
    ended.or_else(session::Trouble::exit)
}

async fn usage(session: &Session) -> Ended {
    print(&session.jobs()?.usage().await?)
}

async fn prepare(session: &Session, name: &str, examples: &[String], wait: WaitFlags) -> Ended {
    let jobs = session.jobs()?;
    let started = match examples {
        [] => None,
        _ => match jobs.prepare(name, examples, None).await {
            Err(error) if error.code() == Some("in_progress") => None,
            started => Some(started?),
        },
    };
    let domain = match started {
        _ if wait.is_on() => jobs.wait_for_domain(name, wait.limit(), session.watcher()).await?,
        Some(domain) => domain,
        None => jobs.domain(name).await?,
    };
    print(&domain)?;
    Ok(match domain.status {
        DomainStatus::Ready => Exit::Success,
        DomainStatus::Failed => Exit::Failed,
        _ if wait.is_on() => Exit::NotServed,
        _ => Exit::Success,
    })
}
