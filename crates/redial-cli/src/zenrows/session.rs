//! What the subcommands share: the client, waiting, printing, and how a failure ends the run.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use clap::Args;
use futures_util::TryStreamExt;
use redial::{CancellationToken, Fate, InvalidInput, Policy, Stop};
use redial_zenrows::jobs::{Error, Items, Jobs};
use serde::Serialize;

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
}

impl Session {
    pub(super) fn new(retry: &RetryFlags) -> Result<Self, Usage> {
        let key = values::variable("ZENROWS_API_KEY")?;
        let key = key.ok_or_else(|| Usage::new("set ZENROWS_API_KEY to your key"))?;
        let wind_down = CancellationToken::new();
        let engine = retry.engine()?.wind_down_on(wind_down.clone());
        let builder = super::builder(&key)?.engine(engine.on_retry(|retry| note!("{retry}")));
        let zenrows = builder.jobs_policy(retry.apply(Policy::zenrows_jobs())?).build()?;
        Ok(Self { uninterrupted: zenrows.jobs(), wind_down })
    }

    /// From here on Ctrl-C cancels a call, so stdin is to be read before.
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
    /// Of a call that may be made again at no cost.
    Call(Error),
    /// Of a call that makes a job, which the command with this name would list.
    Making(Error, &'static str),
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
        let (error, kind) = match self {
            Self::Usage(usage) => return Err(usage),
            Self::Call(Error::Invalid(it)) | Self::Making(Error::Invalid(it), _) => {
                return Err(it.into());
            }
            Self::Call(error) => (error, None),
            Self::Making(error, kind) => (error, Some(kind)),
        };
        note!("{}", in_words(&error));
        let is_in_doubt =
            |it: &redial::Report| it.attempts().iter().any(|it| it.fate == Fate::MaybeServed);
        let may_be_made = !matches!(&error, Error::Api(_, report) if !is_in_doubt(report))
            && error.report().is_none_or(|it| it.worst_fate() >= Fate::MaybeServed);
        Ok(match kind.filter(|_| may_be_made) {
            Some(kind) => {
                note!("the job may have been made; `redial zenrows {kind} list` shows it");
                exit_of(&error).max(Exit::MaybeServed)
            }
            None => exit_of(&error),
        })
    }
}

pub(super) fn in_words(error: &Error) -> String {
    match error
        .report()
        .filter(|it| !matches!(it.stop(), Stop::Served | Stop::Permanent | Stop::Cancelled))
    {
        Some(report) => format!("{error}; {}", report.why_stopped()),
        None => error.to_string(),
    }
}

/// For a call that costs nothing, so that it is safe to run again even if it may have been served.
pub(super) fn exit_of(error: &Error) -> Exit {
    match error.report().map(|report| (report.stop(), report.fate())) {
        Some((Stop::Cancelled, _)) => Exit::Interrupted,
        Some((Stop::Permanent, _) | (_, Fate::Served)) | None => Exit::Failed,
        Some(_) => Exit::NotServed,
    }
}

/// How a wait ends for a job that this run has made. Running that again would make another.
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
