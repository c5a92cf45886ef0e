//! The files that the calls of a run write to.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redial_journal::{Draft, Journal};
use serde_json::value::RawValue;

use crate::history::Entry;

#[derive(Debug)]
pub(crate) struct Store {
    /// Where bodies go. There is no such place if the records are all that it keeps.
    pub(crate) folder: Option<PathBuf>,
    journal: Mutex<Journal>,
    /// The file of records and its length, unless it has been given up.
    records: Mutex<Option<(Draft, u64)>>,
}

impl Store {
    pub(crate) fn new(folder: Option<PathBuf>, journal: Journal, records: Draft) -> Self {
        Self { folder, journal: journal.into(), records: Some((records, 0)).into() }
    }

    pub(crate) fn log(&self, entry: &Entry<&RawValue>) -> io::Result<()> {
        self.journal().append(entry)
    }

    pub(crate) fn add_record(&self, record: &RawValue) -> io::Result<()> {
        let Some((file, length)) = &mut *lock(&self.records) else { return Ok(()) };
        *length += record.get().len() as u64 + 1;
        // One write for each line, since the file is read while it grows.
        file.write_all([record.get(), "\n"].concat().as_bytes())
    }

    /// Gives the disk back the room of the records, which a later run makes anew from the journal.
    pub(crate) fn give_up_records(&self) {
        drop(lock(&self.records).take());
    }

    /// Keeps the records so far, if the run has not got to all.
    pub(crate) fn leave_records(&self) {
        if let Some((file, 1..)) = lock(&self.records).take() {
            file.leave();
        }
    }

    /// Gives the file of records its name, once every row has a record. Returns whether there is one.
    pub(crate) fn finish_records(&self) -> io::Result<bool> {
        let Some((file, length)) = lock(&self.records).take() else { return Ok(false) };
        // A journal with no entries stays so, since it needs no resuming.
        if self.folder.is_none() || self.journal().has_entries() {
            self.log(&Entry::Records(length))?;
        }
        self.commit(file).map(|()| true)
    }

    /// `line` keeps the drafts of one run apart.
    pub(crate) fn draft(&self, name: &str, line: u64) -> Option<io::Result<Draft>> {
        Some(Draft::tagged(&self.folder.as_ref()?.join(name), &line.to_string()))
    }

    pub(crate) fn commit(&self, draft: Draft) -> io::Result<()> {
        let sync = self.journal().is_synced();
        draft.commit(sync)
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
