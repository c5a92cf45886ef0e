//! What the subcommands share: the client, waiting, printing, and how a failure ends the run.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use clap::Args;
use futures_util::TryStreamExt;
use redial::{CancellationToken, Fate, InvalidInput, Policy, Stop};
use redial_bulk::CallRecord;
use redial_zenrows::jobs::{Error, Items, Jobs, RunStatus};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::console::{self, Reader, note};
use crate::exit::{Exit, Usage};
use crate::progress::Progress;
use crate::retry_flags::RetryFlags;
use crate::{interrupt, values};

#[derive(Clone, Copy, Debug, Args)]
pub(super) struct WaitFlags {
    /// Wait for the end
    #[arg(long = "wait")]
    waits: bool,

    #[command(flatten)]
    limit: WaitLimit,
}

#[derive(Clone, Copy, Debug, Args)]
pub(super) struct WaitLimit {
    /// Wait no longer than this. The job goes on
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    pub(super) wait_timeout: Option<Duration>,
}

impl WaitFlags {
    pub(super) fn is_on(self) -> bool {
        self.waits || self.limit().is_some()
    }

    pub(super) fn limit(self) -> Option<Duration> {
        self.limit.wait_timeout
    }
}

pub(super) struct Session {
    /// It ignores Ctrl-C, which a run of downloads handles by itself.
    pub(super) uninterrupted: Jobs,
    pub(super) wind_down: CancellationToken,
    /// A hash of the key and the addresses.
    pub(super) account: String,
}

impl Session {
    pub(super) fn new(policy: Policy, retry: &RetryFlags) -> Result<Self, Usage> {
        let key = values::variable("ZENROWS_API_KEY")?;
        let key = key.ok_or_else(|| Usage::new("set ZENROWS_API_KEY to your key"))?;
        let wind_down = CancellationToken::new();
        let engine = retry.engine()?.wind_down_on(wind_down.clone());
        let builder = super::builder(&key)?.engine(engine.on_retry(|retry| note!("{retry}")));
        let zenrows = builder.jobs_policy(policy).build()?;
        let addresses = super::client::addresses()?.into_iter().map(|it| it.map(String::from));
        let account = serde_json::json!([key.trim(), Vec::from_iter(addresses)]).to_string();
        let account = format!("{:x}", Sha256::digest(account));
        Ok(Self { uninterrupted: zenrows.jobs(), wind_down, account })
    }

    /// A client that Ctrl-C cancels. Read stdin first, since Ctrl-C no longer interrupts that after
    /// this.
    pub(super) fn jobs(&self) -> Result<Jobs, Usage> {
        Ok(self.uninterrupted.clone().cancel_on(interrupt::on_signal()?))
    }

    /// Shows each state of a wait: on the progress line, or in a log as a line for each change.
    pub(super) fn watcher<T: Display>(&self) -> impl FnMut(&T) + use<T> {
        let last = Arc::new(Mutex::new(String::new()));
        let shown = last.clone();
        let progress = Progress::show(self.uninterrupted.engine(), move |_| {
            shown.lock().map(|line| line.replace(char::is_control, " ")).unwrap_or_default()
        });
        move |state| {
            let (_shown_while_waiting, line) = (&progress, state.to_string());
            let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
            if *last != line && !io::stderr().is_terminal() {
                note!("{line}");
            }
            *last = line;
        }
    }
}

pub(super) type Ended = Result<Exit, Trouble>;

pub(super) enum Trouble {
    Usage(Usage),
    /// A call failed that may be made again at no cost.
    Call(Error),
    /// The call that makes a job failed, under this idempotency key.
    Making(Error, String),
    /// The error has been printed already.
    Told(Exit),
}

impl From<Usage> for Trouble {
    fn from(usage: Usage) -> Self {
        Self::Usage(usage)
    }
}

impl From<InvalidInput> for Trouble {
    fn from(input: InvalidInput) -> Self {
        Self::Usage(input.into())
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl Trouble {
    /// Says what went wrong.
    pub(super) fn exit(self) -> Result<Exit, Usage> {
        let (error, key) = match self {
            Self::Usage(usage) => return Err(usage),
            Self::Told(exit) => return Ok(exit),
            Self::Call(Error::Invalid(it)) | Self::Making(Error::Invalid(it), _) => {
                return Err(it.into());
            }
            Self::Call(error) => (error, None),
            Self::Making(error, key) => (error, Some(key)),
        };
        note!("{}", in_words(&error));
        Ok(match key.filter(|_| error.is_in_doubt()) {
            Some(key) => {
                note!("the job may have been made; repeat this only with --idempotency-key {key}");
                exit_of(&error).max(Exit::MaybeServed)
            }
            None => exit_of(&error),
        })
    }
}

pub(super) fn in_words(error: &Error) -> String {
    error.report().map_or_else(|| error.to_string(), |report| CallRecord::explain(error, report))
}

/// Why a run or a crawl ended before its work was done, by the API's `code` for that.
pub(super) fn in_plain_words(code: Option<&str>, status: &RunStatus) -> String {
    let meaning = match (code, status) {
        (Some("insufficient_credits"), _) => "the account has run out of credits",
        (Some("api_key_cap_reached"), _) => "the key has reached its cap on credits",
        (Some("subscription_inactive"), _) => "the subscription is not active",
        (Some("seed_unreachable"), _) => "the first page could not be fetched",
        (Some(code), _) => return code.into(),
        (None, RunStatus::Stopped) => return "it was told to stop before it was done".into(),
        (None, status) => return format!("ZenRows calls it {status}, and gives no reason"),
    };
    format!("{} ({meaning})", code.unwrap_or_default())
}

/// The exit code for a failed free call, which is safe to repeat even if it may have been served.
pub(super) fn exit_of(error: &Error) -> Exit {
    match error.report().map(|report| (report.stop(), report.fate())) {
        Some((Stop::Cancelled, _)) => Exit::Interrupted,
        Some((Stop::Permanent, _) | (_, Fate::Served)) | None => Exit::Failed,
        Some(_) => Exit::NotServed,
    }
}

/// The exit code of a wait for a job that this run created. It is never "safe to run again", since
/// that would create another job.
pub(super) fn after_making(ended: Ended, kind: &str, id: &str) -> Ended {
    match ended.or_else(Trouble::exit)? {
        exit @ (Exit::NotServed | Exit::Interrupted) => {
            note!("the job goes on; `redial zenrows {kind} wait {id}` waits for it");
            Ok(exit.max(Exit::Failed))
        }
        exit => Ok(exit),
    }
}

pub(super) fn print(value: &impl Serialize) -> Ended {
    print_line(value).map(|_| Exit::Success)
}

pub(super) async fn print_all(mut items: Items<'_, impl Serialize>) -> Ended {
    while let Some(item) = items.try_next().await?
        && print_line(&item)? == Reader::Present
    {}
    Ok(Exit::Success)
}

fn print_line(value: &impl Serialize) -> Result<Reader, Trouble> {
    let line = format!("{}\n", serde_json::json!(value));
    Ok(console::print(line.as_bytes()).map_err(Usage::io("write to stdout"))?)
}
