//! One row's call, and what the journal is told of it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use redial::http::StatusCode;
use redial::{CancellationToken, Charge, Fate, Hooks};
use redial_journal::Draft;
use serde_json::value::RawValue;

use crate::Outcome;
use crate::account::Account;
use crate::history::{Ending, Entry};
use crate::id::Id;
use crate::site::Site;
use crate::store::Store;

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
    /// This body file is from a run that left no journal, and resuming was not asked for.
    InTheWay(PathBuf),
    /// The observer wants no more records.
    Observer,
    /// Nothing was sent, since rows may have been edited and would then be paid for again.
    InDoubt {
        /// The rows that were paid for and that the input lacks.
        unmatched: usize,
        /// The input's rows that the journal does not know.
        unknown: usize,
    },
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
    pub(crate) has_succeeded: AtomicBool,
    /// Whether a streak of denials gives up an account. Unless `is_for_an_api`, 403s count only
    /// after a success or a repeated denial.
    pub(crate) weighs_denials: bool,
    pub(crate) is_for_an_api: bool,
}

impl Shared {
    pub(crate) fn halt(&self, why: Halt) {
        self.halt.get_or_init(|| why.into());
        self.wind_down.cancel();
    }

    /// Appends to the journal. Returns whether that succeeded, or `true` if there is no journal.
    pub(crate) fn log(&self, entry: &Entry<&RawValue>) -> bool {
        let Some(store) = &self.store else { return true };
        let Err(error) = store.log(entry) else { return true };
        self.cannot_write(error);
        // Dropping the records freed disk space, so try again, unless that would allow a new
        // request.
        !matches!(entry, Entry::Sending(_)) && store.log(entry).is_ok()
    }

    pub(crate) fn cannot_write(&self, error: io::Error) {
        self.halt(Halt::Folder(error));
        if let Some(store) = &self.store {
            store.give_up_records();
        }
    }

    /// Notes that these rows have failed for their key.
    pub(crate) fn log_denied(&self, rows: impl IntoIterator<Item = Id>) {
        for id in rows {
            self.log(&Entry::Denied(id));
        }
    }
}

/// A [`Job`](crate::Job)'s means to make one row's call under the run's journal.
#[derive(Clone, Debug)]
pub struct Call(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    run: Arc<Shared>,
    site: Arc<Site>,
    account: Arc<Account>,
    /// Whether an earlier run found this row denied for its key.
    was_denied: bool,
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
    /// The worst fate of the request in progress, and of any earlier requests for this row.
    worst: Option<Fate>,
    earlier: Option<Fate>,
    /// The response's body arrived, but could not be saved.
    lost: bool,
    /// Its place in the order in which its account's calls were sent.
    turn: Option<u64>,
    denial: Option<(StatusCode, String)>,
    is_refused_for_good: bool,
    /// The call's maximum cost, until that is journalled, and its actual cost.
    most: Option<Charge>,
    charge: Option<Charge>,
}

/// What the journal has of a call that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trail {
    NothingSent,
    NothingServed,
    Journalled,
    /// The record, which is the only copy of the answer, could not be journalled.
    Lost,
}

impl State {
    fn worst_fate(&self) -> Fate {
        self.worst.max(self.earlier).unwrap_or(Fate::NotSent)
    }
}

impl Call {
    pub(crate) fn new(
        run: Arc<Shared>,
        site: Arc<Site>,
        account: Arc<Account>,
        id: Id,
        line: u64,
        was_denied: bool,
    ) -> Self {
        let cancel = run.cancel.child_token();
        Self(
            Inner { run, site, account, was_denied, id, line, cancel, state: Mutex::default() }
                .into(),
        )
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

    /// Renames a finished draft to its final name. From then on the row counts as saved.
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
        self.0.run.cannot_write(io::Error::new(error.kind(), error.to_string()));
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
        if !self.may_stop_others() {
            return;
        }
        if self.0.run.has_many_sites.load(Relaxed) {
            self.0.site.give_up(format!("its site has refused for good: {why}"));
        } else {
            self.halt(why);
        }
    }

    /// Sends no more rows with this row's [account](crate::Job::account), which was refused for good.
    pub fn give_up_account(&self, why: String) {
        if self.may_stop_others() {
            self.0.account.standing.give_up(why);
        }
    }

    /// Marks the row as refused for good. Returns false if it was denied in an earlier run too,
    /// since it may be the only bad row.
    fn may_stop_others(&self) -> bool {
        self.0.state().is_refused_for_good = true;
        !self.0.was_denied
    }

    /// Records that the call ended in a [denial](redial::Report::denial), with the message `words`.
    /// A streak of denials gives up the account, and a later run then sends those rows again.
    pub fn denied(&self, status: StatusCode, words: String) {
        self.0.state().denial = Some((status, words));
    }

    /// Sets what a later run counts for this call, if this run is killed while it is in flight.
    pub(crate) fn may_cost(&self, most: Charge) {
        self.0.state().most = Some(most);
    }

    pub(crate) fn has_cost(&self, charge: Charge) {
        self.0.state().charge = Some(charge).filter(|it| *it != Charge::default());
    }

    /// Notes that the request was denied for a key that has been renewed since.
    pub(crate) fn start_over(&self) {
        self.0.settle(Fate::Refused);
        self.0.run.log_denied(self.0.account.take_denied());
    }

    /// Resolves with the reason when its site or its account is given up, unless this call has
    /// already sent a request.
    pub(crate) async fn needless(&self) -> &str {
        let why = tokio::select! {
            why = self.0.site.given_up() => why,
            why = self.0.account.standing.given_up() => why,
        };
        if self.0.state().has_sent { std::future::pending().await } else { why }
    }

    /// Writes the call's ending to the journal.
    pub(crate) fn end(&self, outcome: Outcome, record: &RawValue, digest: Option<&str>) -> Trail {
        let (Inner { run, id, .. }, mut state) = (&*self.0, self.0.state());
        // A cancel or a failed write is our doing, so it is not journalled as the server's error.
        let is_cut_off = state.lost || self.0.cancel.is_cancelled();
        let ending = match (outcome, state.worst_fate()) {
            (Outcome::Ok, _) => Ending::Saved,
            (_, Fate::MaybeServed) => Ending::MaybeServed,
            (Outcome::Failed, _) if !is_cut_off => Ending::Failed,
            (_, Fate::Served) => Ending::MaybeServed,
            _ if state.has_sent => {
                run.log_denied(state.is_refused_for_good.then_some(*id));
                return Trail::NothingServed;
            }
            _ => return Trail::NothingSent,
        };
        let digest = digest.map(str::to_owned);
        let is_journalled =
            run.log(&Entry::Ended { id: *id, r#as: ending, digest, charge: state.charge, record });
        let turn = state.turn.unwrap_or_default();
        match state.denial.take().filter(|_| ending == Ending::Failed && run.weighs_denials) {
            Some((status, words)) => self.0.weigh_denial(turn, status, &words),
            None if ending == Ending::Saved => {
                run.has_succeeded.store(true, Relaxed);
                self.0.account.answered(turn);
            }
            None => {}
        }
        let has_own_file = run.store.as_ref().is_some_and(|store| store.folder.is_some());
        if is_journalled || has_own_file { Trail::Journalled } else { Trail::Lost }
    }
}

impl Inner {
    fn sending(&self) {
        let mut state = self.state();
        if let Some(most) = state.most.take() {
            self.run.log(&Entry::Reserved { id: self.id, most });
        }
        state.open = state.open || self.run.log(&Entry::Sending(self.id));
        if state.open {
            state.has_sent = true;
            state.worst = state.worst.max(Some(Fate::MaybeServed));
            state.turn =
                state.turn.or_else(|| (!self.was_denied).then(|| self.account.take_turn()));
        } else {
            self.cancel.cancel();
        }
    }

    fn weigh_denial(&self, turn: u64, status: StatusCode, words: &str) {
        let Self { run, account, id, .. } = self;
        if self.was_denied {
            account.denied_again();
            return run.log_denied([*id]);
        }
        let may_be_ban =
            run.is_for_an_api || run.has_succeeded.load(Relaxed) || account.was_denied_before();
        if status == StatusCode::FORBIDDEN && !may_be_ban {
            return;
        }
        if let Some(length) = account.denied(turn, *id, status) {
            account.standing.give_up(format!("{length} calls in a row were denied: {words}"));
        }
        if account.standing.why_given_up().is_some() {
            run.log_denied(account.take_denied());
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
