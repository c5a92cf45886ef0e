//! The files that the calls of a run write to.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redial_journal::{Draft, Journal};
use serde_json::value::RawValue;

use crate::history::Entry;

#[derive(Debug)]
pub(crate) struct Store {
    /// Where bodies are saved. `None` if the run keeps only records.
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

    /// Deletes the unfinished records to free disk space. A later run rebuilds them from the
    /// journal.
    pub(crate) fn give_up_records(&self) {
        drop(lock(&self.records).take());
    }

    /// Keeps the partial records file of a run that did not reach every row.
    pub(crate) fn leave_records(&self) {
        if let Some((file, 1..)) = lock(&self.records).take() {
            file.leave();
        }
    }

    /// Renames the records file into place, once every row has a record. Returns whether it exists.
    pub(crate) fn finish_records(&self) -> io::Result<bool> {
        let Some((file, length)) = lock(&self.records).take() else { return Ok(false) };
        // Leave an empty journal empty, so that the next run does not have to resume it.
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
