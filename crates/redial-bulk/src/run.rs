//! The settings of a run, and what it tells.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use redial::CancellationToken;
use tokio::time::timeout;

use crate::call::Shared;
use crate::lanes::Lanes;
use crate::running::Running;
use crate::{BadRow, Ending, Folder, Halt, Input, Job};

/// A [`Job`], and how to run it over an [`Input`].
#[derive(Debug)]
#[must_use]
pub struct Run<J> {
    job: J,
    concurrency: usize,
    folder: Option<Folder>,
    again: Vec<Ending>,
    wind_down: CancellationToken,
    interrupt: CancellationToken,
    grace: Duration,
    stop_after: Option<u32>,
    accounts_for_all: bool,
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
    /// A row is not sent, since an earlier run took it to this `ending`. If it is `unjournalled`,
    /// only its file shows that. One that may have been served is reported anew, with `json`.
    Skipped { ending: Ending, unjournalled: bool, json: Option<&'a str> },
    /// The rest of the input cannot be read.
    Unreadable(&'a io::Error),
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Why it was stopped, if it was and not by an interrupt.
    pub halt: Option<Arc<Halt>>,
    /// The calls that were still in flight at the end of an interrupt's grace.
    pub abandoned: usize,
    /// The calls in the journal that are of no row of this input, if all of it was read.
    pub unmatched: usize,
}

impl<J: Job> Run<J> {
    /// A run with no folder, for a client that has 5 requests in flight.
    pub fn new(job: J) -> Self {
        let (folder, again, wind_down, interrupt, grace, stop_after, accounts_for_all) =
            Default::default();
        Self {
            job,
            concurrency: 5,
            folder,
            again,
            wind_down,
            interrupt,
            grace,
            stop_after,
            accounts_for_all,
        }
    }

    /// The concurrency of the job's client, from which follows how many calls are started.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Keeps a journal there, and skips what earlier runs may have paid for.
    pub fn folder(self, folder: Folder) -> Self {
        Self { folder: Some(folder), ..self }
    }

    /// Sends the rows that earlier runs took to this ending all the same.
    pub fn again(mut self, ending: Ending) -> Self {
        self.again.push(ending);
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

    /// Gives up on a site once so many of its calls in a row have failed. Those in flight go on.
    pub fn stop_after(self, failures: Option<u32>) -> Self {
        Self { stop_after: failures, ..self }
    }

    /// Whether a run that stops early reads the rest of its input, so that its folder has a record of
    /// every row. The input must be one that ends.
    pub fn account_for_all(self, accounts_for_all: bool) -> Self {
        Self { accounts_for_all, ..self }
    }

    /// Goes through the input. An `observer` that breaks stops the run.
    pub async fn finish(
        self,
        mut input: Input<J::Item>,
        observer: impl FnMut(Event<'_, J::Record>) -> ControlFlow<()>,
    ) -> Summary {
        let Self {
            job,
            concurrency,
            folder,
            again,
            wind_down,
            interrupt,
            grace,
            stop_after,
            accounts_for_all,
        } = self;
        let store = folder.as_ref().map(|folder| folder.store.clone());
        let shared = Arc::new(Shared { store, wind_down, ..Shared::default() });
        let lanes = match J::KEEPS_ORDER && concurrency == 1 {
            true => Lanes::in_order(),
            false => Lanes::new(concurrency, stop_after.is_some()),
        };
        let accounts_for_all = accounts_for_all && folder.is_some();
        let mut run = Running::new(job, shared.clone(), lanes, observer);
        (run.folder, run.again, run.stop_after, run.accounts_for_all) =
            (folder, again, stop_after, accounts_for_all);

        interrupt.run_until_cancelled(run.call_all(&mut input)).await;
        let mut abandoned = 0;
        if interrupt.is_cancelled() {
            shared.wind_down.cancel();
            let _ = timeout(grace, run.drain()).await;
            abandoned = run.job.client().stats().gates.iter().map(|gate| gate.in_flight).sum();
            shared.cancel.cancel();
            run.drain().await;
        }
        let can_go_on = !matches!(shared.halt.get().map(Arc::as_ref), Some(Halt::Folder(_)));
        let is_stopped = shared.wind_down.is_cancelled();
        if is_stopped && accounts_for_all && can_go_on {
            run.account_for_rest(&mut input).await;
        }
        let is_whole = run.has_every_record && (!is_stopped || (accounts_for_all && can_go_on));
        let folder = run.folder.filter(|_| is_whole);
        let unmatched = folder.as_ref().map_or(0, Folder::unmatched);
        if let Some(Err(error)) = folder.map(Folder::finish) {
            shared.halt(Halt::Folder(error));
        }
        Summary { halt: shared.halt.get().cloned(), abandoned, unmatched }
    }
}
