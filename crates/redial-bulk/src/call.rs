//! One row's call, and what the journal is told of it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use redial::{CancellationToken, Fate, Hooks};
use redial_journal::Draft;
use serde_json::value::RawValue;

use crate::Outcome;
use crate::folder::Store;
use crate::history::{Ending, Entry};
use crate::id::Id;
use crate::site::Site;

/// Why a run was stopped before its end.
#[derive(Debug)]
#[non_exhaustive]
pub enum Halt {
    /// The job [said](Call::halt) that no further call could succeed.
    Job(String),
    /// The job [said](Call::pause) that the rest is for a later run.
    Paused(String),
    /// The folder cannot be written.
    Folder(io::Error),
    /// This file is a row's body from a run that has no journal, and was not to be resumed.
    InTheWay(PathBuf),
    /// The observer wants no more records.
    Observer,
}

/// What the calls of one run share.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) store: Option<Arc<Store>>,
    /// Starts no further attempt.
    pub(crate) wind_down: CancellationToken,
    /// Drops the attempts in flight.
    pub(crate) cancel: CancellationToken,
    pub(crate) halt: OnceLock<Arc<Halt>>,
    /// Whether the rows so far are for more than one site.
    pub(crate) has_many_sites: AtomicBool,
}

impl Shared {
    pub(crate) fn halt(&self, why: Halt) {
        self.halt.get_or_init(|| why.into());
        self.wind_down.cancel();
    }

    /// Returns whether the journal has it, if there is one.
    pub(crate) fn log(&self, entry: &Entry<&RawValue>) -> bool {
        let logged = self.store.as_ref().map_or(Ok(()), |store| store.log(entry));
        logged.map_err(|error| self.halt(Halt::Folder(error))).is_ok()
    }
}

/// A [`Job`](crate::Job)'s means to make one row's call under the run's journal.
#[derive(Clone, Debug)]
pub struct Call(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    run: Arc<Shared>,
    site: Arc<Site>,
    id: Id,
    line: u64,
    cancel: CancellationToken,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The journal's last entry for this row is `Sending`.
    open: bool,
    has_sent: bool,
    /// The engine's account of the request in progress, and of any that the job made before it.
    worst: Option<Fate>,
    earlier: Option<Fate>,
    /// Its body came, and could not be kept.
    lost: bool,
}

impl State {
    fn worst_fate(&self) -> Fate {
        self.worst.max(self.earlier).unwrap_or(Fate::NotSent)
    }
}

impl Call {
    pub(crate) fn new(run: Arc<Shared>, site: Arc<Site>, id: Id, line: u64) -> Self {
        let cancel = run.cancel.child_token();
        Self(Inner { run, site, id, line, cancel, state: Mutex::default() }.into())
    }

    /// The row's line in the input.
    pub fn line(&self) -> u64 {
        self.0.line
    }

    /// The hooks for one request, after which another may be made with new ones. Only
    /// [`on_retry`](Hooks::on_retry) is left for the job to set.
    pub fn hooks(&self) -> Hooks {
        let mut state = self.0.state();
        state.earlier = state.earlier.max(state.worst.take());
        let (sending, settling) = (self.0.clone(), self.0.clone());
        Hooks::new()
            .cancel_on(self.0.cancel.clone())
            .on_send(move || sending.sending())
            .on_worst_fate(move |fate| settling.settle(fate))
    }

    /// Starts the file for this row's body, if the run has a folder. Its name is made of `words`
    /// and of the row's id.
    pub fn draft(&self, words: &str, extension: &str) -> Option<io::Result<Draft>> {
        let store = self.0.run.store.as_ref()?;
        store.draft(&self.0.id.file_name(words, extension), self.0.line)
    }

    /// Gives a whole draft its name. From then on the row counts as saved.
    ///
    /// # Errors
    ///
    /// If that fails. Pass any error in keeping a body to [`cannot_keep`](Self::cannot_keep).
    pub fn keep(&self, draft: Draft) -> io::Result<PathBuf> {
        let store = self.0.run.store.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let path = draft.path().to_owned();
        store.commit(draft).map(|()| path)
    }

    /// Stops the run, so that nothing more is paid for that cannot be kept.
    pub fn cannot_keep(&self, error: &io::Error) {
        self.0.state().lost = true;
        self.0.run.halt(Halt::Folder(io::Error::new(error.kind(), error.to_string())));
    }

    /// Stops the run, since no further call could succeed. Calls in flight go on.
    pub fn halt(&self, why: impl Into<String>) {
        self.0.run.halt(Halt::Job(why.into()));
    }

    /// Stops the run though nothing is wrong, as at a limit on spending.
    pub fn pause(&self, why: impl Into<String>) {
        self.0.run.halt(Halt::Paused(why.into()));
    }

    /// Sends no more rows to this row's site, which has refused for good. If the run knows of no
    /// other site, it stops.
    pub fn give_up_site(&self, why: String) {
        if self.0.run.has_many_sites.load(Relaxed) {
            self.0.site.give_up(format!("its site has refused for good: {why}"));
        } else {
            self.halt(why);
        }
    }

    /// Resolves with the reason when the site is given up, unless this call has already sent a
    /// request.
    pub(crate) async fn needless(&self) -> &str {
        let why = self.0.site.given_up().await;
        if self.0.state().has_sent { std::future::pending().await } else { why }
    }

    /// Writes down how it ended, and returns whether it sent anything.
    pub(crate) fn end(&self, outcome: Outcome, record: &RawValue, digest: Option<&str>) -> bool {
        let state = self.0.state();
        // A cancel or a failed write is our doing, so it is not journalled as the server's error.
        let is_cut_off = state.lost || self.0.cancel.is_cancelled();
        let ending = match (outcome, state.worst_fate()) {
            (Outcome::Ok, _) => Ending::Saved,
            (_, Fate::MaybeServed) => Ending::MaybeServed,
            (Outcome::Failed, _) if !is_cut_off => Ending::Failed,
            (_, Fate::Served) => Ending::MaybeServed,
            (_, Fate::NotSent | Fate::Refused) => return state.has_sent,
        };
        self.0.run.log(&Entry::Ended {
            id: self.0.id,
            r#as: ending,
            digest: digest.map(str::to_owned),
            record,
        });
        true
    }
}

impl Inner {
    fn sending(&self) {
        let mut state = self.state();
        state.open = state.open || self.run.log(&Entry::Sending(self.id));
        if state.open {
            (state.has_sent, state.worst) = (true, state.worst.max(Some(Fate::MaybeServed)));
        } else {
            self.cancel.cancel();
        }
    }

    fn settle(&self, fate: Fate) {
        let mut state = self.state();
        state.worst = Some(fate);
        if state.open && state.worst_fate() < Fate::MaybeServed {
            state.open = !self.run.log(&Entry::Unserved(self.id));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
