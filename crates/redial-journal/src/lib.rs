//! The append-only log behind redial's bulk journals and harvest checkpoints.
//!
//! It is JSON Lines. The first line names the format, its version and a hash of the job. Each
//! entry is one write, so a killed process or a full disk can tear only the last line, which is
//! dropped when the log is opened again. One process has a log at a time.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A format of entries.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Its name in the first line.
    pub name: &'static str,
    /// The version that is written, and the newest that is read.
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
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

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("another run is using it; wait for that one to end")]
    InUse,
    #[error("an earlier run is recorded here; resume it (--resume), or write somewhere else")]
    Exists,
    #[error("it is not a {0} file")]
    Foreign(&'static str),
    #[error("it has format version {0}, which needs a newer redial")]
    Newer(u32),
    #[error("it was made for another job; resume with the same request, or write somewhere else")]
    OtherJob,
    #[error("line {0} is damaged; remove that line, and its work is done again")]
    Damaged(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An open log.
#[derive(Debug)]
pub struct Journal {
    file: File,
    /// Where the last whole line ends.
    length: u64,
    resumed: bool,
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
        replay: impl FnMut(E) -> Option<()>,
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
        mut replay: impl FnMut(E) -> Option<()>,
    ) -> Result<Self, Problem> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Problem::InUse,
            TryLockError::Error(error) => error.into(),
        })?;

        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        let (mut length, mut lines, mut job) = (0, 0, String::new());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            lines += 1;
            if lines == 1 {
                job = job_in(&line, kind)?;
            } else if !resume {
                return Err(Problem::Exists);
            } else if job != expected.job {
                return Err(Problem::OtherJob);
            } else if !line.trim_ascii().is_empty() {
                serde_json::from_slice(&line)
                    .ok()
                    .and_then(&mut replay)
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

        // A log with no entries has nothing to lose, and is started afresh.
        let resumed = lines > 1;
        let mut journal = Self { file, length: if resumed { length } else { 0 }, resumed };
        journal.drop_torn_line()?;
        if !resumed {
            journal.append(expected)?;
        }
        Ok(journal)
    }

    /// Whether it held entries when it was opened.
    pub fn was_resumed(&self) -> bool {
        self.resumed
    }

    /// Adds an entry, which then outlives the process.
    ///
    /// # Errors
    ///
    /// If it cannot be written. The log is then as it was before.
    pub fn append(&mut self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        if let Err(error) = self.file.write_all(&line) {
            return self.drop_torn_line().and(Err(error));
        }
        self.length += line.len() as u64;
        Ok(())
    }

    fn drop_torn_line(&mut self) -> io::Result<()> {
        self.file.set_len(self.length)?;
        self.file.seek(SeekFrom::Start(self.length)).map(drop)
    }
}

fn job_in(first_line: &[u8], kind: Kind) -> Result<String, Problem> {
    match serde_json::from_slice::<Header>(first_line).ok().filter(|it| it.format == kind.name) {
        Some(header) if header.version > kind.version => Err(Problem::Newer(header.version)),
        Some(header) => Ok(header.job),
        None => Err(Problem::Foreign(kind.name)),
    }
}
