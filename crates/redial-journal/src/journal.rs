//! The append-only log behind bulk journals and harvest checkpoints.
//!
//! It is JSON Lines. The first line names the format, its version and a hash of the job. Each
//! entry is one write, so a killed process or a full disk can tear only the last line, which is
//! dropped when the log is opened again. One process has a log at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::crash;
use crate::draft::{make_private, sync_name};

/// The buffer size for `entry_at`. Most entries fit, and so take one read.
const USUAL_LINE: usize = 1024;

/// A format of entries.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Its name in the first line.
    pub name: &'static str,
    /// The version that is written, and the newest that is read.
    pub version: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    job: String,
}

/// Why a log cannot be opened. The file is left as it was.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    problem: Problem,
}

impl Error {
    /// What is wrong.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }
}

/// What keeps a log from being opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// Another process has it.
    #[error("another run is using it; wait for that one to end")]
    InUse,
    /// It has entries, and was not to be resumed.
    #[error("an earlier run is recorded here; resume it, or write somewhere else")]
    Exists,
    /// It is not of the format with this name.
    #[error("it is not a {0} file")]
    Foreign(&'static str),
    /// It has this version, which is not known yet.
    #[error("it has format version {0}, which needs a newer redial")]
    Newer(u32),
    /// It is another job's.
    #[error("it was made for another job; resume with the same request, or write somewhere else")]
    OtherJob,
    /// The line with this number is no entry.
    #[error("line {0} is damaged")]
    Damaged(u64),
    /// It cannot be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An open log.
#[derive(Debug)]
pub struct Journal {
    file: File,
    path: PathBuf,
    /// Where the last whole line ends.
    length: u64,
    version: u32,
    resumed: bool,
    has_entries: bool,
    synced: bool,
}

impl Journal {
    /// Opens or creates the log of `job`, and gives `replay` each entry that it holds.
    ///
    /// # Errors
    ///
    /// If it is in use, damaged or not this job's, if it has entries and `resume` is false, or if
    /// `replay` returns `None` for one.
    pub fn open<E: DeserializeOwned>(
        path: &Path,
        kind: Kind,
        job: &str,
        resume: bool,
        mut replay: impl FnMut(E) -> Option<()>,
    ) -> Result<Self, Error> {
        Self::open_with_offsets(path, kind, job, resume, |entry, _| replay(entry))
    }

    /// Like [`open`](Self::open), with each entry's offset for [`entry_at`](Self::entry_at).
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn open_with_offsets<E: DeserializeOwned>(
        path: &Path,
        kind: Kind,
        job: &str,
        resume: bool,
        replay: impl FnMut(E, u64) -> Option<()>,
    ) -> Result<Self, Error> {
        let job = format!("{:x}", Sha256::digest(job));
        let header = Header { format: kind.name.into(), version: kind.version, job };
        let opened = Self::read(path, kind, &header, resume, replay);
        opened.map_err(|problem| Error { path: path.to_owned(), problem })
    }

    fn read<E: DeserializeOwned>(
        path: &Path,
        kind: Kind,
        expected: &Header,
        resume: bool,
        mut replay: impl FnMut(E, u64) -> Option<()>,
    ) -> Result<Self, Problem> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Problem::InUse,
            TryLockError::Error(error) => error.into(),
        })?;

        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let (mut length, mut lines, mut found) = (0, 0, expected.clone());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            lines += 1;
            if lines == 1 {
                found = header_in(&line, kind)?;
            } else if !resume {
                return Err(Problem::Exists);
            } else if found.job != expected.job {
                return Err(Problem::OtherJob);
            } else if !line.trim_ascii().is_empty() {
                serde_json::from_slice(&line)
                    .ok()
                    .and_then(|entry| replay(entry, length))
                    .ok_or(Problem::Damaged(lines))?;
            }
            length += line.len() as u64;
            line.clear();
        }
        let start = format!(r#"{{"format":"{}""#, kind.name);
        if lines == 0 && !line.starts_with(start.as_bytes()) && !start.as_bytes().starts_with(&line)
        {
            return Err(Problem::Foreign(kind.name));
        }

        // Entries may hold answers, and URLs with keys in them.
        make_private(&file)?;

        // A log with no entries has nothing to lose, and is started afresh.
        let resumed = lines > 1;
        let (length, version) = if resumed { (length, found.version) } else { (0, kind.version) };
        let mut journal = Self {
            file,
            path: path.into(),
            length,
            version,
            resumed,
            has_entries: resumed,
            synced: false,
        };
        journal.drop_torn_line()?;
        if !resumed {
            journal.append(expected)?;
            journal.has_entries = false;
        }
        Ok(journal)
    }

    /// Whether it held entries when it was opened.
    pub fn was_resumed(&self) -> bool {
        self.resumed
    }

    /// Whether it holds any now.
    pub fn has_entries(&self) -> bool {
        self.has_entries
    }

    /// Whether there is a log at `path` that holds any.
    pub fn has_entries_at(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| BufReader::new(file).split(b'\n').nth(1).is_some())
    }

    /// The version that its first line names.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Makes what it holds, and each entry from now on, outlive a loss of power.
    ///
    /// # Errors
    ///
    /// If it cannot be synced.
    pub fn sync(&mut self) -> io::Result<()> {
        self.synced = true;
        self.file.sync_data().and_then(|()| sync_name(&self.path))
    }

    /// Whether [`sync`](Self::sync) was called.
    pub fn is_synced(&self) -> bool {
        self.synced
    }

    /// Reads the entry at `offset` again.
    ///
    /// # Errors
    ///
    /// If it cannot be read as an `E`.
    pub fn entry_at<E: DeserializeOwned>(&mut self, offset: u64) -> io::Result<E> {
        let mut line = Vec::new();
        self.file.seek(SeekFrom::Start(offset))?;
        let read = BufReader::with_capacity(USUAL_LINE, &self.file).read_until(b'\n', &mut line);
        self.file.seek(SeekFrom::Start(self.length)).and(read)?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// Removes `draft`, whose progress the log has recorded, and then the log.
    pub fn remove_with(&self, draft: &Path) {
        for path in [draft, &self.path] {
            crash::point();
            let _ = fs::remove_file(path);
        }
    }

    /// Adds an entry, which then outlives the process.
    ///
    /// # Errors
    ///
    /// If it cannot be written. The log is then as it was before.
    pub fn append(&mut self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        crash::point();
        let written = self.file.write_all(&line);
        crash::point();
        if let Err(error) =
            written.and_then(|()| if self.synced { self.file.sync_data() } else { Ok(()) })
        {
            return self.drop_torn_line().and(Err(error));
        }
        (self.length, self.has_entries) = (self.length + line.len() as u64, true);
        Ok(())
    }

    fn drop_torn_line(&mut self) -> io::Result<()> {
        self.file.set_len(self.length)?;
        self.file.seek(SeekFrom::Start(self.length)).map(drop)
    }
}

fn header_in(first_line: &[u8], kind: Kind) -> Result<Header, Problem> {
    match serde_json::from_slice::<Header>(first_line).ok().filter(|it| it.format == kind.name) {
        Some(header) if header.version > kind.version => Err(Problem::Newer(header.version)),
        Some(header) => Ok(header),
        None => Err(Problem::Foreign(kind.name)),
    }
}
