//! Compare-and-swap on files, for the processes of one user on one machine.
//!
//! Each state is a file of two lines, its version and its text. The file's modification time is set
//! to its expiry. One lock covers the folder, and the system frees it when its process dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::store::{PATIENCE, Stored, Swap};

/// The lock is held for some tens of microseconds.
const LOCK_POLL: Duration = Duration::from_micros(200);

/// How often the folder is searched for states that have expired.
const SWEEP_EVERY: Duration = Duration::from_secs(600);

const PREFIX: &str = "redial-";

#[derive(Clone, Debug)]
pub(super) struct Files(pub(super) PathBuf);

/// The folder's lock. Closing its file would not free it while a forked child still has a copy.
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Files {
    /// Stores `new` if the stored version is still `read`. If `new` has no state, it only compares.
    pub(super) fn swap(
        &self,
        name: &str,
        read: &str,
        new: &Stored,
        life: Duration,
    ) -> io::Result<Swap> {
        let (lock, now) = (self.lock()?, SystemTime::now());
        let (path, clock) = (
            self.0.join(name.replace(':', "-")),
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        );
        let text = if has_expired(&path, now) { String::new() } else { fs::read_to_string(&path)? };
        let (version, state) = text.split_once('\n').unwrap_or_default();
        if version != read {
            return Ok(Swap {
                clock,
                conflict: Some(Stored { version: version.into(), state: state.into() }),
            });
        }
        if !new.state.is_empty() {
            let draft_path = self.0.join("draft");
            let mut draft = File::create(&draft_path)?;
            draft.write_all([&new.version, "\n", &new.state].concat().as_bytes())?;
            draft.set_modified(now + life)?;
            fs::rename(draft_path, path)?;
        }
        if lock.0.metadata()?.modified()? + SWEEP_EVERY < now {
            lock.0.set_modified(now)?;
            self.sweep(now)?;
        }
        Ok(Swap { clock, conflict: None })
    }

    /// Locks the folder, with a timeout because a suspended process may be holding the lock.
    fn lock(&self) -> io::Result<Lock> {
        let open =
            || File::options().create(true).truncate(false).write(true).open(self.0.join("lock"));
        let (lock, start) =
            (open().or_else(|_| self.create().and_then(|()| open()))?, Instant::now());
        loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(LOCK_POLL)
                }
                Err(TryLockError::WouldBlock) => return Err(ErrorKind::TimedOut.into()),
                locked => return Ok(locked.map(|()| Lock(lock))?),
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.0)
    }

    fn sweep(&self, now: SystemTime) -> io::Result<()> {
        for file in fs::read_dir(&self.0)? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with(PREFIX)
                && has_expired(&file.path(), now)
            {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }
}

fn has_expired(path: &Path, now: SystemTime) -> bool {
    !fs::metadata(path).and_then(|file| file.modified()).is_ok_and(|expiry| expiry > now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_lock_such_as_a_forked_child_has_holds_nobody() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files(folder.path().into());
        let _copy = files.lock().unwrap().0.try_clone().unwrap();
        assert!(files.lock().is_ok());
    }

    #[test]
    fn a_state_that_has_expired_is_gone_and_its_file_is_removed_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let (files, new) =
            (Files(folder.path().into()), Stored { version: "1".into(), state: "{}".into() });
        let store =
            |name, life| files.swap(name, "", &new, life).unwrap().conflict.map(|it| it.version);
        assert_eq!([(); 2].map(|()| store("redial:old", Duration::ZERO)), [None, None]);
        files.lock().unwrap().0.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!([(); 2].map(|()| store("redial:new", SWEEP_EVERY)), [None, Some("1".into())]);
        assert_eq!(
            ["redial-old", "redial-new"].map(|it| folder.path().join(it).exists()),
            [false, true]
        );
    }
}
