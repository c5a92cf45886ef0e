//! The file of `fetch --out`, which appears only when complete. Until then it is a hidden partial
//! file, with a journal that records the body's version. Both names derive from the file's, so a
//! later run resumes or replaces them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use http::{HeaderMap, HeaderName, HeaderValue};
use redial::Partial;
use redial_journal::{Draft, Journal, Kind, Problem, publish};
use redial_scrape::Page;
use sha2::{Digest, Sha256};

use crate::out_file::Destination;

const KIND: Kind = Kind { name: "redial-download", version: 1 };

/// An entry of the journal. It is empty for a body that cannot be continued.
type Version = HashMap<String, String>;

#[derive(Debug)]
pub(super) enum Download {
    Part(Part),
    /// Another run is writing the same file.
    Draft(Draft),
    Stream(File),
}

#[derive(Debug)]
pub(super) struct Part {
    file: File,
    hidden: PathBuf,
    path: PathBuf,
    journal: Journal,
    version: Version,
    /// Whether an unfinished part is kept for a later run.
    stays: bool,
    has_begun: bool,
}

impl Download {
    /// `job` identifies the request. With `resume`, the part that an earlier run of it left is
    /// kept.
    pub(super) fn open(path: &Path, job: &str, resume: bool) -> io::Result<Self> {
        let path = match Destination::of(path)? {
            Destination::File(path) => path,
            Destination::Stream(stream) => return Ok(Self::Stream(stream)),
        };
        let tag = Sha256::digest(path.file_name().unwrap_or_default().as_encoded_bytes());
        let hidden = path.with_file_name(format!(".redial-out-{tag:.16x}.part"));
        let (journal_path, mut version) = (hidden.with_extension("journal"), Version::new());
        let mut open = || {
            Journal::open(&journal_path, KIND, job, resume, |entry| {
                version = entry;
                Some(())
            })
        };
        let journal = match open() {
            Ok(journal) => journal,
            Err(error) if matches!(error.problem(), Problem::InUse) => {
                return Draft::new(&path).map(Self::Draft);
            }
            Err(ref error) if let Problem::Io(error) = error.problem() => {
                return Err(io::Error::new(error.kind(), error.to_string()));
            }
            Err(_) => {
                fs::remove_file(&journal_path).and_then(|()| open().map_err(io::Error::other))?
            }
        };
        // Reuse only a regular file of a resumed run. Never write through a symbolic link.
        let is_own =
            journal.was_resumed() && fs::symlink_metadata(&hidden).is_ok_and(|it| it.is_file());
        if !is_own {
            version.clear();
            let _ = fs::remove_file(&hidden);
        }
        let file = File::options().read(true).append(true).create_new(!is_own).open(&hidden)?;
        if let Ok(replaced) = fs::metadata(&path) {
            file.set_permissions(replaced.permissions())?;
        }
        Ok(Self::Part(Part {
            file,
            hidden,
            path,
            journal,
            version,
            stays: resume,
            has_begun: false,
        }))
    }

    /// What an earlier run has left to go on from.
    pub(super) fn partial(&self) -> io::Result<Option<Partial>> {
        let Self::Part(part) = self else { return Ok(None) };
        let version = HeaderMap::try_from(&part.version);
        let version = version.ok().filter(|_| part.can_go_on());
        version.map(|version| Partial::read(version, &part.file)).transpose()
    }

    /// Gets ready for the body of `page`. Pages after the first are appended.
    pub(super) fn begin(&mut self, page: &Page) -> io::Result<()> {
        let Self::Part(part) = self else { return Ok(()) };
        let download = page.as_download();
        if std::mem::replace(&mut part.has_begun, true)
            || download.is_some_and(|it| it.is_continued())
        {
            return Ok(());
        }
        let headers = download.and_then(|it| it.body_version()).unwrap_or_default();
        let text = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.to_string(), value.to_str().ok()?.into()))
        };
        part.version = headers.iter().map(text).collect::<Option<_>>().unwrap_or_default();
        part.file.set_len(0)?;
        part.journal.append(&part.version)
    }

    /// Marks the part as unusable, so that it is deleted and not resumed.
    pub(super) fn spoil(&mut self) {
        if let Self::Part(part) = self {
            part.stays = false;
        }
    }

    pub(super) fn stays(&self) -> bool {
        matches!(self, Self::Part(part) if part.stays && part.can_go_on())
    }

    pub(super) fn commit(self) -> io::Result<()> {
        match self {
            Self::Part(mut part) => {
                publish(&part.file, &part.hidden, &part.path, true)?;
                part.stays = false;
                Ok(())
            }
            Self::Draft(draft) => draft.commit(true),
            Self::Stream(_) => Ok(()),
        }
    }
}

impl Part {
    fn can_go_on(&self) -> bool {
        !self.version.is_empty() && self.file.metadata().is_ok_and(|file| file.len() > 0)
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        if !(self.stays && self.can_go_on()) {
            self.journal.remove_with(&self.hidden);
        }
    }
}

impl Write for Download {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Part(Part { file, .. }) | Self::Stream(file) => file.write(bytes),
            Self::Draft(draft) => draft.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
