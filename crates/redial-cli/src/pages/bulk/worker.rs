//! One row of a bulk run, from its URL to its record and its place in the journal.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use redial::{CancellationToken, Fate, Hooks, Retry};
use redial_scrape::Page;
use redial_zenrows::{ApiError, ApiErrorKind};

use super::folder::Folder;
use super::history::{Ending, Entry};
use super::input::Row;
use super::names::{self, PageId};
use crate::console::note;
use crate::pages::call::{Caller, Trouble};
use crate::pages::record::{Content, Record, without_password};

#[derive(Debug)]
pub(super) struct Worker {
    pub(super) caller: Caller,
    pub(super) folder: Option<Folder>,
    /// Starts no further attempt.
    pub(super) wind_down: CancellationToken,
    /// Drops the attempts in flight.
    pub(super) cancel: CancellationToken,
    /// Why the run was stopped, if no further call could succeed.
    pub(super) stopped: OnceLock<String>,
}

/// What the journal knows of one call.
struct Trail {
    worker: Arc<Worker>,
    id: PageId,
    cancel: CancellationToken,
    /// Its last entry says that it is sending.
    open: AtomicBool,
    may_have_been_served: AtomicBool,
}

impl Worker {
    pub(super) async fn call(self: Arc<Self>, row: Row) -> Record {
        let (id, cancel) = (PageId::of(&row.url), self.cancel.child_token());
        let (open, may_have_been_served) = Default::default();
        let trail = Arc::new(Trail {
            worker: self.clone(),
            id,
            cancel: cancel.clone(),
            open,
            may_have_been_served,
        });
        let (sending, retrying, shown) = (trail.clone(), trail.clone(), without_password(&row.url));
        let hooks = Hooks::new().cancel_on(cancel).on_send(move || sending.sending()).on_retry(
            move |retry| {
                note!("{shown}: {retry}");
                retrying.retrying(retry);
            },
        );

        let (mut record, page) = self.caller.start(&row.url, hooks).await;
        record.line = Some(row.line);
        let mut lost = false;
        // Such an answer is free, and many of them get a key banned.
        let of_account = |error: &&ApiError| {
            matches!(error.kind(), ApiErrorKind::BadKey | ApiErrorKind::OutOfCredits)
        };
        if let Some(error) =
            page.as_ref().and_then(|page| page.head.api_error.as_ref()).filter(of_account)
        {
            self.stop(error.to_string());
            trail.unserved();
            return record;
        }
        match (page, &self.folder) {
            (Some(page), Some(folder)) if record.ok => {
                match self.save(folder, page, &row, id).await {
                    Ok(file) => record.content = Some(Content::File(file)),
                    Err(trouble) => {
                        if let Trouble::Writing(error) = &trouble {
                            self.give_up(error);
                            lost = true;
                        }
                        trouble.note_in(&mut record, "the page");
                    }
                }
            }
            (Some(page), _) => self.caller.inline(page, &mut record).await,
            (None, _) => {}
        }
        trail.end(&record, lost || self.cancel.is_cancelled());
        record
    }

    async fn save(
        &self,
        folder: &Folder,
        page: Page,
        row: &Row,
        id: PageId,
    ) -> Result<String, Trouble> {
        let extension = match self.caller.job.params.get("response_type") {
            _ if self.caller.job.extract => "json",
            Some("markdown") if !self.caller.scraper.is_direct() => "md",
            _ => names::extension(page.head.content_type.as_deref()),
        };
        let name = names::file_name(&row.url, id, extension);
        let mut draft = folder.draft(&name, row.line).map_err(Trouble::Writing)?;
        self.caller.copy(page, &mut draft).await?;
        draft.commit().map_err(Trouble::Writing)
    }

    fn give_up(&self, error: &io::Error) {
        self.stop(format!("--out-dir cannot be written: {error}"));
    }

    fn stop(&self, why: String) {
        self.stopped.get_or_init(|| why);
        self.wind_down.cancel();
    }
}

impl Trail {
    fn sending(&self) {
        if !self.open.load(Relaxed) {
            let logged = self.log(&Entry::Sending(self.id.to_string()));
            self.open.store(logged, Relaxed);
            if !logged {
                self.cancel.cancel();
            }
        }
    }

    fn retrying(&self, retry: &Retry<'_>) {
        self.may_have_been_served.fetch_or(retry.attempt.fate >= Fate::MaybeServed, Relaxed);
        if !self.may_have_been_served.load(Relaxed) {
            self.unserved();
        }
    }

    fn unserved(&self) {
        if self.open.swap(false, Relaxed) {
            self.log(&Entry::Unserved(self.id.to_string()));
        }
    }

    /// `cut_off` tells that a failure is the run's doing and not the server's.
    fn end(&self, record: &Record, cut_off: bool) {
        let ending = match (record.fate, record.worst_fate) {
            _ if record.ok => Ending::Saved,
            (Fate::Served, _) if !cut_off => Ending::Failed,
            (_, Fate::MaybeServed | Fate::Served) => Ending::MaybeServed,
            _ => return self.unserved(),
        };
        self.log(&Entry::Ended { id: self.id.to_string(), r#as: ending, record });
    }

    fn log(&self, entry: &Entry<&Record>) -> bool {
        let logged = self.worker.folder.as_ref().map_or(Ok(()), |folder| folder.log(entry));
        logged.inspect_err(|error| self.worker.give_up(error)).is_ok()
    }
}
