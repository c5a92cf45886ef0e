//! The bodies of a run, its journal and its records.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redial_journal::{Draft, Journal, Kind};
use serde::de::IgnoredAny;

use crate::history::{Ending, Entry, History, Trace};
use crate::id::Id;
use crate::store::Store;

const JOURNAL: &str = "journal.jsonl";
const RECORDS: &str = "records";

/// Version 1 gave all rows with the same key one id.
const KIND: Kind = Kind { name: "redial-journal", version: 2 };

/// Why a folder cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its journal cannot be opened for this run.
    #[error(transparent)]
    Journal(#[from] redial_journal::Error),
    /// The file of results has lines, and no journal that tells which requests they answer.
    #[error("it exists, and its journal does not; move it away, or write somewhere else")]
    NoJournal,
    /// It cannot be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where a run keeps its bodies, the journal that lets it be resumed, and `records.jsonl`, which
/// has one record for each row once a run has been through all of them.
#[derive(Debug)]
pub struct Folder {
    pub(crate) store: Arc<Store>,
    pub(crate) history: History,
    /// Where the journal's lines of version 1 end.
    old_lines_end: u64,
    /// Bodies that are whole, though the journal does not say so.
    found: HashMap<Id, PathBuf>,
    moved_aside: Option<PathBuf>,
    resume: bool,
}

/// What is known of a row from an earlier run.
pub(crate) enum Earlier {
    Journalled(Vec<Trace>),
    /// A body file from a run that left no journal, when resuming was not asked for.
    InTheWay(PathBuf),
    /// The row's body file exists. If `lost`, the journal lacks the row, so was cut or removed.
    Found {
        file: PathBuf,
        lost: bool,
    },
}

impl Folder {
    /// Opens or creates the folder. `job` describes what is asked of each row, and a run that is
    /// resumed must ask the same.
    ///
    /// # Errors
    ///
    /// If it is in use, holds a run and `resume` is false, or holds another job's run.
    pub fn open(path: &Path, job: &str, resume: bool) -> Result<Self, Error> {
        fs::create_dir_all(path)?;
        let records = path.join(RECORDS).with_extension("jsonl");
        let folder =
            Self::open_parts(Some(path), &path.join(JOURNAL), &records, RECORDS, job, resume)?;
        Ok(Self { found: tidy(path, &folder.history)?, ..folder })
    }

    /// Like [`open`](Self::open) for a job that keeps no bodies. The records go to the file at
    /// `path`, and the journal beside it, with `.journal` added to its name.
    ///
    /// # Errors
    ///
    /// The same, and if the file holds something that no journal accounts for.
    pub fn for_file(path: &Path, job: &str, resume: bool) -> Result<Self, Error> {
        let journal = path.with_added_extension("journal");
        match fs::metadata(path) {
            Ok(file) if !file.is_file() => {
                return Err(io::Error::other("it is not a regular file").into());
            }
            Ok(file) if file.len() > 0 && !Journal::has_entries_at(&journal) => {
                return Err(Error::NoJournal);
            }
            _ => {}
        }
        let tag = format!(
            "{RECORDS}-{}",
            Id::of(&path.file_name().unwrap_or_default().to_string_lossy())
        );
        Self::open_parts(None, &journal, path, &tag, job, resume)
    }

    fn open_parts(
        folder: Option<&Path>,
        journal: &Path,
        records: &Path,
        tag: &str,
        job: &str,
        resume: bool,
    ) -> Result<Self, Error> {
        let mut history = History::default();
        let replay = |entry: Entry<IgnoredAny>, offset| {
            history.add(&entry, offset);
            Some(())
        };
        let mut journal = Journal::open_with_offsets(journal, KIND, job, resume, replay)?;
        history.close();

        let is_old = journal.version() < KIND.version && history.upgraded_at.is_none();
        let moved_aside = move_aside(records, &history.records)?;
        if is_old {
            journal.append(&Entry::<()>::Version(KIND.version))?;
        }
        let records =
            Draft::tagged(records, tag)?.shown_at(records.with_added_extension("partial"))?;
        // The records of a folder name their URLs, whose queries may hold keys.
        let records = if folder.is_some() { records.private()? } else { records };
        Ok(Self {
            found: HashMap::new(),
            old_lines_end: history.upgraded_at.unwrap_or(if is_old { u64::MAX } else { 0 }),
            history,
            store: Store::new(folder.map(Into::into), journal, records).into(),
            moved_aside,
            resume,
        })
    }

    /// Makes all that is written outlive a loss of power, at the cost of waiting for the disk.
    ///
    /// # Errors
    ///
    /// If the journal cannot be synced.
    pub fn sync(&mut self) -> io::Result<()> {
        self.store.journal().sync()
    }

    /// Whether an earlier run had left a journal.
    pub fn was_resumed(&self) -> bool {
        self.store.journal().was_resumed()
    }

    /// The new name of a `records.jsonl` that was here and that the journal does not know.
    pub fn moved_aside(&self) -> Option<&Path> {
        self.moved_aside.as_deref()
    }

    /// What earlier runs did with the row `id`. For a duplicate key, `first` is the id of its first
    /// row and `repeat` is the duplicate's number.
    pub(crate) fn earlier(&self, id: Id, first: Id, repeat: Option<usize>) -> Option<Earlier> {
        let traces = self.history.of(id);
        match self.found.get(&id).cloned() {
            Some(file) if traces.is_empty() && !self.resume => Some(Earlier::InTheWay(file)),
            Some(file) => Some(Earlier::Found { file, lost: traces.is_empty() }),
            None if !traces.is_empty() => Some(Earlier::Journalled(traces)),
            None => (self.history.trace_of_old_repeat(first, repeat?, self.old_lines_end))
                .map(|trace| Earlier::Journalled(vec![trace])),
        }
    }
}

/// Removes the drafts that a killed run left, and returns the bodies that `history` lacks. A body
/// gets its name only once it is whole.
fn tidy(folder: &Path, history: &History) -> io::Result<HashMap<Id, PathBuf>> {
    let mut found = HashMap::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        if let Some(tag) = Draft::tag_in(&name) {
            if tag.parse::<u64>().is_ok() {
                fs::remove_file(file.path())?;
            }
        } else if let Some(id) = Id::in_file_name(&name)
            && history.of(id).iter().all(|trace| trace.ending() != Ending::Saved)
        {
            found.insert(id, file.path());
        }
    }
    Ok(found)
}

/// Renames a records file that this journal did not write. An empty file is left alone, since the
/// shell has probably just created it for stdout.
fn move_aside(records: &Path, own_lengths: &[Option<u64>]) -> io::Result<Option<PathBuf>> {
    if !fs::metadata(records)
        .is_ok_and(|file| file.len() > 0 && !own_lengths.contains(&Some(file.len())))
    {
        return Ok(None);
    }
    let mut names = (1_u64..).map(|number| records.with_extension(format!("{number}.jsonl")));
    let free = names.find(|name| !name.exists()).ok_or(io::ErrorKind::AlreadyExists)?;
    fs::rename(records, &free).map(|()| Some(free))
}
