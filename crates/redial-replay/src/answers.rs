//! Stored answers for scripts. Each file is locked while its call is in flight, so that threads and
//! processes can share a folder. A file that is unlocked and unfinished shows an interrupted call.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use redial::Charge;

use crate::entry::{Kind, LARGEST_CONTENT, Reader, Writer, damaged};
use crate::folder::{self, User, file_name, private};
use crate::hashing::{Hash, hash};
use crate::{Asked, Head, ledger};

/// Differs from the proxy's extension, so that the proxy does not expire these files.
const EXTENSION: &str = "answer";

/// A folder, as one process uses it.
#[derive(Debug)]
pub struct Answers {
    folder: PathBuf,
    _manifest: File,
    salt: Vec<u8>,
    opened: SystemTime,
    repeats: Mutex<Repeats>,
}

/// How often each request has been made, by the start of its fingerprint.
#[derive(Debug, Default)]
struct Repeats {
    counts: HashMap<[u8; 8], u32>,
    /// Repeat numbers that left no entry. The next identical request is a retry, and reuses one.
    vacant: BTreeSet<([u8; 8], u32)>,
}

/// One request's place in the folder.
#[derive(Debug)]
pub struct Turn {
    answers: Arc<Answers>,
    path: PathBuf,
    fingerprint: Hash,
    secret: Hash,
    repeat: Option<([u8; 8], u32)>,
    /// The maximum age. An older entry is treated as missing.
    age: Option<Duration>,
    /// Whether the place has an entry that the next run will find.
    pub is_taken: bool,
}

/// What is in a request's place.
#[derive(Debug)]
pub enum Found {
    /// The request is to be sent.
    Nothing,
    /// Another thread or process is making the call.
    InFlight,
    /// Its whole answer.
    Answer(Head, Box<Playback>),
    /// It was sent, and no answer came before its script ended or gave up.
    InDoubt,
    /// It was served, and its answer is not whole.
    Lost,
    /// Its idempotency key was already used for a different request.
    Other,
}

/// The body of a kept answer.
#[derive(Debug)]
pub struct Playback(Reader);

/// The entry of a call in flight.
#[derive(Debug)]
pub struct Recording {
    file: File,
    writer: Writer,
}

impl Answers {
    /// Opens or creates the store.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let (manifest, salt) = folder::open(folder, User::Script)?;
        let folder = folder.canonicalize()?;
        Ok(Self {
            folder,
            _manifest: manifest,
            salt,
            opened: SystemTime::now(),
            repeats: Mutex::default(),
        })
    }

    /// Where it is, without links.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Updates the total spend of all runs, unless `change` returns `None`. Returns the old total.
    pub fn update_spend(
        &self,
        change: impl FnOnce(Charge) -> Option<Charge>,
    ) -> io::Result<Charge> {
        ledger::update(&self.folder, change)
    }

    /// Removes the entries that are older than `age`.
    pub fn remove_expired(&self, age: Duration) -> io::Result<()> {
        for file in fs::read_dir(&self.folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|it| it == EXTENSION)
                && let Ok(file) = File::open(&path)
                && file.try_lock().is_ok()
                && is_linked(&file)
                && has_expired(&file, Some(age))
            {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// The place for a request: by its idempotency key, or else by its fingerprint and repeat
    /// number.
    pub fn turn(self: &Arc<Self>, asked: Asked, age: Option<Duration>) -> Turn {
        let Asked { fingerprint, key } = asked;
        let repeat = key.is_none().then(|| self.repeats().next(&fingerprint));
        let number = repeat.map_or(0, |(_, number)| number).to_be_bytes();
        let derive = |purpose: &str| {
            hash([purpose.as_bytes(), &self.salt, &key.unwrap_or(fingerprint), &number])
        };
        let path = self.folder.join(file_name(&derive("name"), EXTENSION));
        let secret = derive("secret");
        Turn { answers: self.clone(), path, fingerprint, secret, repeat, age, is_taken: false }
    }

    fn repeats(&self) -> MutexGuard<'_, Repeats> {
        self.repeats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Repeats {
    fn next(&mut self, fingerprint: &Hash) -> ([u8; 8], u32) {
        let id = std::array::from_fn(|at| fingerprint[at]);
        if let Some(vacant) = self.vacant.range((id, 0)..=(id, u32::MAX)).next().copied() {
            self.vacant.remove(&vacant);
            return vacant;
        }
        let count = self.counts.entry(id).or_default();
        (id, std::mem::replace(count, count.saturating_add(1)))
    }
}

impl Turn {
    /// The entry's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this request has no key and its entry was written after this run began, as by
    /// another process. The caller may then have wanted a separate sample, not the same answer.
    pub fn is_shared(&self) -> bool {
        let written = || fs::metadata(&self.path).and_then(|it| it.modified());
        self.repeat.is_some() && written().is_ok_and(|at| at > self.answers.opened)
    }

    /// Looks the entry up. Only an answer keeps the file open, since thousands of calls may go on
    /// to wait at a gate.
    pub fn look(&self) -> io::Result<Found> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            file => file?,
        };
        if got_lock(file.try_lock_shared())? { self.read(file) } else { Ok(Found::InFlight) }
    }

    /// Records that an attempt is about to be sent. `None` if another call got there first. An
    /// entry without an answer is replaced if `is_resent`.
    pub fn record(&self, is_resent: bool) -> io::Result<Option<Recording>> {
        let mut file = private().create(true).truncate(false).open(&self.path)?;
        if !got_lock(file.try_lock())? || !is_linked(&file) {
            return Ok(None);
        }
        if file.metadata()?.len() > 0 {
            match self.read(file.try_clone()?)? {
                Found::Nothing => {}
                Found::InDoubt | Found::Lost if is_resent => {}
                _ => return Ok(None),
            }
            file.set_len(0).and_then(|()| file.rewind())?;
        }
        let mut writer = Writer::new(file.try_clone()?, &self.secret)?;
        writer.append(Kind::Request, &self.fingerprint)?;
        writer.append(Kind::Sending, &[])?;
        Ok(Some(Recording { file, writer }))
    }

    fn read(&self, file: File) -> io::Result<Found> {
        if has_expired(&file, self.age) {
            return Ok(Found::Nothing);
        }
        let Some(mut reader) = Reader::new(file, &self.secret)? else { return Ok(Found::Nothing) };
        let (request, last) = (reader.next_record()?, reader.last_kind()?);
        Ok(match last {
            None => Found::Nothing,
            _ if request.is_none_or(|(_, it)| it != self.fingerprint) => Found::Other,
            Some(Kind::Sending) => Found::InDoubt,
            Some(Kind::End) => {
                reader.next_record()?;
                let head = reader.next_record()?.and_then(|(_, head)| Head::decode(&head));
                Found::Answer(head.ok_or_else(damaged)?, Playback(reader).into())
            }
            Some(_) => Found::Lost,
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(repeat) = self.repeat.filter(|_| !self.is_taken) {
            self.answers.repeats().vacant.insert(repeat);
        }
    }
}

impl Playback {
    /// The next piece, or `None` at the end.
    pub fn piece(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self.0.next_record()? {
            Some((Kind::Data, piece)) => Ok(Some(piece)),
            Some((Kind::End, _)) => Ok(None),
            _ => Err(damaged()),
        }
    }
}

impl Recording {
    /// Adds the answer's head.
    pub fn head(&mut self, head: &Head) -> io::Result<()> {
        let content = head.encode();
        if content.len() > LARGEST_CONTENT {
            return Err(io::Error::other("its headers are too large"));
        }
        self.writer.append(Kind::Head, &content)
    }

    /// Adds a piece of its body.
    pub fn piece(&mut self, piece: &[u8]) -> io::Result<()> {
        piece.chunks(LARGEST_CONTENT).try_for_each(|part| self.writer.append(Kind::Data, part))
    }

    /// Notes that the answer is whole.
    pub fn end(mut self) -> io::Result<()> {
        self.writer.append(Kind::End, &[])
    }

    /// Lets the request be sent again. The file stays, since another process may have opened it already.
    pub fn erase(self) {
        let _ = self.file.set_len(0);
    }
}

impl Drop for Recording {
    /// Unlocks explicitly, since closing would not release the lock if a forked child has the file.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

fn got_lock(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Another process may remove an expired entry between its being opened and locked.
fn is_linked(file: &File) -> bool {
    cfg_select! {
        unix => file.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::nlink(&it) > 0),
        _ => file.metadata().is_ok(),
    }
}

fn has_expired(file: &File, age: Option<Duration>) -> bool {
    let since = || file.metadata().and_then(|it| it.modified()).ok()?.elapsed().ok();
    age.is_some_and(|age| since().is_some_and(|since| since > age))
}
