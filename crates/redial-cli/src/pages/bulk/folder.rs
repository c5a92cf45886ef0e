//! `--out-dir`: the pages of a run, and the journal that lets it be resumed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use redial_journal::{Journal, Kind};
use serde::de::IgnoredAny;

use super::history::{Entry, History};
use super::names::PageId;
use crate::console::note;
use crate::exit::Usage;
use crate::pages::record::Record;

const JOURNAL: &str = "journal.jsonl";
const KIND: Kind = Kind { name: "redial-journal", version: 1 };

const DRAFT_PREFIX: &str = ".redial-";

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    journal: Mutex<Journal>,
}

impl Folder {
    /// `job` describes what is asked of each URL. A resumed run must ask the same.
    pub(super) fn open(path: &Path, job: &str, resume: bool) -> Result<(Self, History), Usage> {
        let cannot = || Usage::io(format!("use --out-dir {}", path.display()));
        fs::create_dir_all(path).map_err(cannot())?;
        let mut history = History::default();
        let replay = |entry: Entry<IgnoredAny>| history.add(&entry);
        let journal = Journal::open(&path.join(JOURNAL), KIND, job, resume, replay)?;

        if journal.was_resumed() {
            tidy(path, &mut history).map_err(cannot())?;
        } else if resume {
            note!("there is no run in {} yet, so this starts one", path.display());
        }
        history.close();
        Ok((Self { path: path.to_owned(), journal: journal.into() }, history))
    }

    pub(super) fn log(&self, entry: &Entry<&Record>) -> io::Result<()> {
        self.journal.lock().map_err(|_| io::ErrorKind::Other)?.append(entry)
    }

    /// `line` keeps apart the drafts of a URL that is listed twice.
    pub(super) fn draft(&self, name: &str, line: u64) -> io::Result<Draft> {
        let draft = self.path.join(format!("{DRAFT_PREFIX}{line}.part"));
        Ok(Draft { file: File::create(&draft)?, draft: Some(draft), path: self.path.join(name) })
    }
}

/// Removes the drafts that a killed run left, and tells `history` of the pages.
fn tidy(folder: &Path, history: &mut History) -> io::Result<()> {
    for file in fs::read_dir(folder)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        if name.starts_with(DRAFT_PREFIX) && name.ends_with(".part") {
            fs::remove_file(file.path())?;
        } else if let Some(id) = PageId::in_file_name(&name) {
            history.found_file(id);
        }
    }
    Ok(())
}

/// A page that gets its name once it is whole. It is not synced, which would cost more than
/// fetching it.
#[derive(Debug)]
pub(super) struct Draft {
    file: File,
    draft: Option<PathBuf>,
    path: PathBuf,
}

impl Draft {
    pub(super) fn commit(mut self) -> io::Result<String> {
        self.draft.iter().try_for_each(|draft| fs::rename(draft, &self.path))?;
        self.draft = None;
        Ok(self.path.to_string_lossy().into_owned())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(draft) = &self.draft {
            let _ = fs::remove_file(draft);
        }
    }
}
