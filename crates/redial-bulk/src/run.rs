//! The settings of a run, and what it tells.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redial::CancellationToken;
use tokio::time::{sleep, timeout};

use crate::call::Shared;
use crate::past::Past;
use crate::roll::Roll;
use crate::running::Running;
use crate::{BadRow, Ending, Folder, Halt, Input, Job};

/// How long an abandoned run may still take to give every row a record. That is enough for about
/// 100,000 rows; a later run finishes a larger input.
const HURRY: Duration = Duration::from_secs(2);

/// A [`Job`], and how to run it over an [`Input`].
#[derive(Debug)]
#[must_use]
pub struct Run<J> {
    job: J,
    folder: Option<Folder>,
    settings: Settings,
    wind_down: CancellationToken,
    interrupt: CancellationToken,
    grace: Duration,
    abandon: CancellationToken,
}

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) concurrency: usize,
    pub(crate) stop_after: Option<u32>,
    pub(crate) accounts_for_all: bool,
    again: Vec<Ending>,
    sends_edited: bool,
}

impl Settings {
    pub(crate) fn sends_again(&self, past: &Past) -> bool {
        past.is_denied || self.again.contains(&past.ending) || (past.is_edited && self.sends_edited)
    }
}

/// What a run tells its observer. `json` is a record as one line.
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are described with their variants")]
pub enum Event<'a, R> {
    /// A call has ended with this `record`, or was not made since its site was given up.
    Called { record: &'a R, json: &'a str },
    /// The row on this `line` cannot be used.
    BadRow { line: u64, row: &'a BadRow, json: &'a str },
    /// A row is not sent, since it had this `ending` in an earlier run. If `unjournalled`, only its
    /// body file shows that. A maybe-served row is reported again, with `json`.
    Skipped { ending: Ending, unjournalled: bool, json: Option<&'a str> },
    /// The row on this `line` is not sent, and keeps what it got before it was edited.
    Edited { line: u64 },
    /// A call has ended, and the journal could not take its `record`. It exists nowhere else.
    Unkept { record: &'a R, json: &'a str },
    /// No more rows of one [account](Job::account) are sent, for this reason. A later run sends them.
    GivenUp(&'a str),
    /// The rest of the input cannot be read.
    Unreadable(&'a io::Error),
}

/// How a run ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Why it was stopped, if it was and not by an interrupt.
    pub halt: Option<Arc<Halt>>,
    /// The calls that were still in flight at the end of an interrupt's grace.
    pub abandoned: usize,
    /// How many paid rows in the journal match no row of this input, if all of it was read.
    pub unmatched: usize,
    /// The rows that were sent though an earlier run may have been served for them.
    pub resent: usize,
    /// Whether the file of records was written.
    pub has_records: bool,
}

impl<J: Job> Run<J> {
    /// A run with no folder, for a client that has 5 requests in flight.
    pub fn new(job: J) -> Self {
        let (folder, wind_down, interrupt, grace, abandon) = Default::default();
        let settings = Settings { concurrency: 5, ..Settings::default() };
        Self { job, folder, settings, wind_down, interrupt, grace, abandon }
    }

    /// The concurrency of the job's client, which determines how many calls are started at once.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.settings.concurrency = concurrency;
        self
    }

    /// Keeps a journal there, and skips what earlier runs may have paid for.
    pub fn folder(self, folder: Folder) -> Self {
        Self { folder: Some(folder), ..self }
    }

    /// Also sends the rows that had this ending in an earlier run.
    pub fn again(mut self, ending: Ending) -> Self {
        self.settings.again.push(ending);
        self
    }

    /// Resends the rows that were edited after their answers. Each keeps its old answer until the
    /// new request succeeds.
    pub fn again_edited(mut self) -> Self {
        self.settings.sends_edited = true;
        self
    }

    /// The token that the job's client [winds down on](redial::ClientBuilder::wind_down_on). The
    /// run cancels it when it stops early, so that calls which are waiting send nothing more.
    pub fn wind_down_on(self, token: CancellationToken) -> Self {
        Self { wind_down: token, ..self }
    }

    /// Stops when `token` is cancelled. The calls in flight may be paid for already, and get
    /// `grace` to end.
    pub fn interrupt_on(self, token: CancellationToken, grace: Duration) -> Self {
        Self { interrupt: token, grace, ..self }
    }

    /// Ends the grace of an interrupt when `token` is cancelled.
    pub fn abandon_on(self, token: CancellationToken) -> Self {
        Self { abandon: token, ..self }
    }

    /// Gives up on a site once so many of its calls in a row have failed. Those in flight go on. It
    /// takes the place of the run's own rule for [denials](crate::Call::denied).
    pub fn stop_after(mut self, failures: Option<u32>) -> Self {
        self.settings.stop_after = failures;
        self
    }

    /// Whether a run that stops early reads the rest of its input, so that its folder has a record of
    /// every row. The input must be one that ends.
    pub fn account_for_all(mut self, accounts_for_all: bool) -> Self {
        self.settings.accounts_for_all = accounts_for_all;
        self
    }

    /// Like [`finish`](Self::finish), but first checks `copy`, which has the same rows. If paid
    /// rows are missing from it and it also has new rows, they may be edits, so nothing is sent.
    pub async fn finish_unless_in_doubt(
        self,
        copy: Input<J::Item>,
        input: Input<J::Item>,
        observer: impl FnMut(Event<'_, J::Record>) -> ControlFlow<()>,
    ) -> Summary {
        if let Some(folder) = &self.folder {
            match self.interrupt.run_until_cancelled(Roll::compare(folder, &self.job, copy)).await {
                Some((unmatched @ 1.., unknown @ 1..)) => {
                    let halt = Some(Halt::InDoubt { unmatched, unknown }.into());
                    return Summary { halt, ..Summary::default() };
                }
                Some(_) => {}
                None => return Summary::default(),
            }
        }
        self.finish(input, observer).await
    }

    /// Goes through the input. An `observer` that breaks stops the run.
    pub async fn finish(
        self,
        mut input: Input<J::Item>,
        observer: impl FnMut(Event<'_, J::Record>) -> ControlFlow<()>,
    ) -> Summary {
        let Self { job, folder, mut settings, wind_down, interrupt, grace, abandon } = self;
        let shared = Arc::new(Shared {
            store: folder.as_ref().map(|folder| folder.store.clone()),
            wind_down,
            weighs_denials: settings.stop_after.is_none(),
            is_for_an_api: J::IS_FOR_AN_API,
            ..Shared::default()
        });
        if let Some((spend, folder)) = job.spend().zip(folder.as_ref()) {
            spend.add_earlier(folder.history.spent);
        }
        settings.accounts_for_all &= folder.is_some();
        let accounts_for_all = settings.accounts_for_all;
        let mut run = Running::new(job, folder, settings, shared.clone(), observer);
        let mut summary = Summary::default();

        interrupt.run_until_cancelled(run.call_all(&mut input)).await;
        if interrupt.is_cancelled() {
            shared.wind_down.cancel();
            abandon.run_until_cancelled(timeout(grace, run.drain())).await;
            summary.abandoned = run.job.client().stats().gates.iter().map(|it| it.in_flight).sum();
            shared.cancel.cancel();
            run.drain().await;
        }
        shared.log_denied(run.accounts.last_denied(shared.has_succeeded.load(Relaxed)));

        let can_write = || !matches!(shared.halt.get().map(Arc::as_ref), Some(Halt::Folder(_)));
        let mut is_whole = !shared.wind_down.is_cancelled();
        if !is_whole && accounts_for_all && can_write() {
            is_whole = tokio::select! {
                () = run.account_for_rest(&mut input) => true,
                () = async { abandon.cancelled().await; sleep(HURRY).await } => false,
            };
        }
        if let Some(folder) = run.folder.filter(|_| is_whole && run.has_every_record && can_write())
        {
            summary.unmatched = run.roll.unmatched(&folder);
            let finished = folder.store.finish_records();
            summary.has_records =
                finished.map_err(|error| shared.halt(Halt::Folder(error))).unwrap_or(false);
        }
        if let Some(store) = &shared.store {
            store.leave_records();
        }
        Summary { halt: shared.halt.get().cloned(), resent: run.resent, ..summary }
    }
}
