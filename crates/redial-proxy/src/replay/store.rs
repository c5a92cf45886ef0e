//! The proxy's entries, and their bounds on age and size.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use redial_replay::folder::{self, User, private};
use redial_replay::hashing::Hash;
use tokio::sync::watch;

const EXTENSION: &str = "call";

/// The least disk space that a file occupies.
const BLOCK: u64 = 4096;

/// A call is let in only if so much is free for its answer.
const ROOM: u64 = 256 << 10;

/// A small store reserves only its size divided by this, if that is less than `ROOM`.
const SMALL_ROOM_PART: u64 = 128;

#[derive(Debug)]
pub(super) struct Store {
    folder: PathBuf,
    /// Locked, so that one process has the store at a time.
    _manifest: File,
    pub(super) salt: Vec<u8>,
    age: Duration,
    size: u64,
    used: u64,
    /// Keyed by file name.
    entries: HashMap<String, Entry>,
}

#[derive(Debug)]
struct Entry {
    /// The bytes charged to the store, including the space reserved while the entry is being
    /// written.
    size: u64,
    state: State,
}

#[derive(Debug)]
enum State {
    /// The sender tells of each new record, and is dropped when the call ends.
    Live(watch::Receiver<()>),
    Ended(SystemTime),
}

/// An entry's file and, while it is being written, a channel that signals each new record.
type Found = (File, Option<watch::Receiver<()>>);

impl Store {
    pub(super) fn open(folder: &Path, age: Duration, size: u64) -> io::Result<Self> {
        let (manifest, salt) = folder::open(folder, User::Proxy)?;
        let mut entries = HashMap::new();
        for file in fs::read_dir(folder)? {
            let file = file?;
            if file.path().extension().is_some_and(|it| it == EXTENSION) {
                let (name, facts) =
                    (file.file_name().to_string_lossy().into_owned(), file.metadata()?);
                entries.insert(
                    name,
                    Entry { size: facts.len().max(BLOCK), state: State::Ended(facts.modified()?) },
                );
            }
        }
        let used = entries.values().map(|entry| entry.size).sum();
        Ok(Self { folder: folder.into(), _manifest: manifest, salt, age, size, used, entries })
    }

    pub(super) fn find(&mut self, name: &Hash) -> io::Result<Option<Found>> {
        let name = file_name(name);
        let news = match self.entries.get(&name).map(|entry| &entry.state) {
            Some(State::Live(news)) => Some(news.clone()),
            Some(state) if !state.has_expired(self.age) => None,
            _ => return Ok(None),
        };
        match File::open(self.folder.join(name)) {
            // Removing its file is how an operator lets a call be made again.
            Err(error) if error.kind() == ErrorKind::NotFound && news.is_none() => Ok(None),
            file => Ok(Some((file?, news))),
        }
    }

    /// Starts a live entry, in place of one that has ended. Nothing is ever dropped to make room, since
    /// its call would then be paid for again.
    pub(super) fn create(&mut self, name: &Hash) -> io::Result<(File, watch::Sender<()>)> {
        self.remove(name);
        let room = ROOM.min(self.size / SMALL_ROOM_PART).max(BLOCK);
        if self.used + room > self.size {
            return Err(io::Error::new(ErrorKind::StorageFull, "it is full"));
        }
        let name = file_name(name);
        let (file, (news, listener)) =
            (private().create_new(true).open(self.folder.join(&name))?, watch::channel(()));
        self.used += room;
        self.entries.insert(name, Entry { size: room, state: State::Live(listener) });
        Ok((file, news))
    }

    /// Returns whether a live entry has room to grow to `length`.
    pub(super) fn grow(&mut self, name: &Hash, length: u64) -> bool {
        let Some(entry) = self.entries.get_mut(&file_name(name)) else { return false };
        let more = length.saturating_sub(entry.size);
        let fits = more == 0 || self.used + more <= self.size;
        if fits {
            (entry.size, self.used) = (entry.size + more, self.used + more);
        }
        fits
    }

    pub(super) fn end(&mut self, name: &Hash, length: u64) {
        if let Some(entry) = self.entries.get_mut(&file_name(name)) {
            let ended = Entry { size: length.max(BLOCK), state: State::Ended(SystemTime::now()) };
            self.used = self.used + ended.size - std::mem::replace(entry, ended).size;
        }
    }

    pub(super) fn remove(&mut self, name: &Hash) {
        let name = file_name(name);
        if let Some(entry) = self.entries.remove(&name) {
            self.used -= entry.size;
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    pub(super) fn remove_expired(&mut self) {
        for (name, entry) in self.entries.extract_if(|_, entry| entry.state.has_expired(self.age)) {
            self.used -= entry.size;
            let _ = fs::remove_file(self.folder.join(name));
        }
    }

    pub(super) fn age(&self) -> Duration {
        self.age
    }
}

impl State {
    fn has_expired(&self, age: Duration) -> bool {
        matches!(self, Self::Ended(at) if at.elapsed().is_ok_and(|since| since > age))
    }
}

fn file_name(name: &Hash) -> String {
    folder::file_name(name, EXTENSION)
}
