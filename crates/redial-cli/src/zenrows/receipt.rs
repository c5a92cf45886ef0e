//! The record of a request that makes a job, so that `--resume` finds that job after a kill.
//!
//! It is a journal in the user's state folder, named by a hash of the account and the request. The
//! idempotency key goes into it before the request is sent, and the job's id after the answer.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use redial_journal::{Journal, Kind, Problem};
use redial_zenrows::jobs::new_idempotency_key;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::console::note;
use crate::exit::Usage;

const KIND: Kind = Kind { name: "redial-receipt", version: 1 };

/// Under the home folder, beside the local fleet.
const FOLDER: &str = ".local/state/redial/jobs";

/// ZenRows honours a key for a day. The margin is for the request's own retries.
const KEY_LIFE: Duration = Duration::from_hours(23);

/// ZenRows keeps a job's results this long.
const RECEIPT_LIFE: Duration = Duration::from_hours(14 * 24);

/// A line of the journal. Only the last one counts.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    /// `at` is in seconds since 1970.
    Sent {
        key: String,
        at: u64,
    },
    Made {
        id: String,
    },
    Refused {},
}

/// What a run is to do.
pub(super) enum Step {
    /// Send the request under a key that no earlier run is known to have sent.
    Send(String),
    /// Send it under the key of a run that had no answer.
    Repeat(String),
    /// Go on with the job of this id.
    Continue(String),
    /// Nothing: a run had no answer, and the API has forgotten its key.
    TooLate,
}

pub(super) struct Receipt {
    /// `None` if the journal cannot be opened.
    journal: Option<Journal>,
    last: Option<Entry>,
    hash: String,
}

impl Receipt {
    /// `request` holds everything that identifies the command.
    pub(super) fn open(request: &str, resume: bool) -> Result<Self, Usage> {
        let (hash, mut last) = (format!("{:x}", Sha256::digest(request)), None);
        let journal = match folder() {
            Ok(folder) => {
                let path = folder.join(&hash[..32]);
                match Journal::open(&path, KIND, &hash, true, |it| Some(_ = last.insert(it))) {
                    Err(error) if resume && !matches!(error.problem(), Problem::Io(_)) => {
                        return Err(Usage::new(error.to_string()));
                    }
                    journal => journal.map_err(io::Error::other),
                }
            }
            Err(error) => Err(error),
        };
        let journal = journal.and_then(|mut it| it.sync().map(|()| it));
        let journal = journal.inspect_err(warn).ok();
        Ok(Self { journal, last, hash })
    }

    /// Decides, and records a new key. `given` is the user's own.
    pub(super) fn next_step(&mut self, given: Option<&str>, resume: bool) -> Step {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let key = match (self.last.take(), resume) {
            (Some(Entry::Made { id }), true) => return Step::Continue(id),
            (Some(Entry::Sent { key, at }), _) if now.saturating_sub(at) < KEY_LIFE.as_secs() => {
                return Step::Repeat(key);
            }
            (Some(Entry::Sent { .. }), true) => return Step::TooLate,
            // Derive the key from the request, so that resuming works even if the receipt is lost.
            (None, true) => self.hash.clone(),
            _ => new_idempotency_key(),
        };
        let key = given.map_or(key, str::to_owned);
        self.add(&Entry::Sent { key: key.clone(), at: now });
        Step::Send(key)
    }

    pub(super) fn made(&mut self, id: &str) {
        self.add(&Entry::Made { id: id.into() });
    }

    /// It is certain that no job was made.
    pub(super) fn refused(&mut self) {
        self.add(&Entry::Refused {});
    }

    fn add(&mut self, entry: &Entry) {
        if let Some(Err(error)) = self.journal.as_mut().map(|it| it.append(entry)) {
            warn(&error);
        }
    }
}

fn warn(error: &io::Error) {
    note!("warning: cannot keep a record of this job, so note its idempotency key: {error}");
}

fn folder() -> io::Result<PathBuf> {
    let folder = env::home_dir().ok_or_else(|| io::Error::other("HOME is not set"))?.join(FOLDER);
    fs::create_dir_all(&folder)?;
    for file in fs::read_dir(&folder)?.flatten().map(|it| it.path()).filter(|it| is_stale(it)) {
        let _ = fs::remove_file(file);
    }
    Ok(folder)
}

fn is_stale(file: &Path) -> bool {
    let written = file.metadata().and_then(|it| it.modified());
    written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RECEIPT_LIFE))
}
