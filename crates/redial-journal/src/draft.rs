//! Atomic file writes: write to a temporary file, then rename it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::crash;

const PREFIX: &str = ".redial-";
const SUFFIX: &str = ".part";

/// A hidden temporary file, renamed into place by [`commit`](Self::commit) or removed on drop.
#[derive(Debug)]
pub struct Draft {
    file: File,
    /// The temporary path. `None` once the file is committed or left in place.
    draft: Option<PathBuf>,
    path: PathBuf,
}

impl Draft {
    /// A draft of `path`, under a name that no other file has.
    ///
    /// # Errors
    ///
    /// If it cannot be created.
    pub fn new(path: &Path) -> io::Result<Self> {
        Self::create(path, &format!("x{:016x}", fastrand::u64(..)), |it| File::create_new(it))
    }

    /// A draft whose temporary name is derived from `tag`, so that it replaces a draft left by a
    /// killed run. The caller must be the only user of that tag in that folder.
    ///
    /// # Errors
    ///
    /// If it cannot be created.
    pub fn tagged(path: &Path, tag: &str) -> io::Result<Self> {
        Self::create(path, tag, |draft| match File::create_new(draft) {
            // Recreate the leftover file instead of opening it, since it might be a symlink.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                fs::remove_file(draft).and_then(|()| File::create_new(draft))
            }
            created => created,
        })
    }

    fn create(path: &Path, tag: &str, open: fn(&Path) -> io::Result<File>) -> io::Result<Self> {
        let draft = path.with_file_name([PREFIX, tag, SUFFIX].concat());
        let file = open(&draft)?;
        let draft = Self { file, draft: Some(draft), path: path.to_owned() };
        keep_permissions(&draft.file, path)?;
        crash::point();
        Ok(draft)
    }

    /// Lets only its owner read it.
    ///
    /// # Errors
    ///
    /// If its permissions cannot be read.
    pub fn private(self) -> io::Result<Self> {
        make_private(&self.file).map(|()| self)
    }

    /// Moves the unfinished file to `path`, where others may read it until it is committed.
    ///
    /// # Errors
    ///
    /// If it cannot be moved.
    pub fn shown_at(mut self, path: PathBuf) -> io::Result<Self> {
        self.draft.iter().try_for_each(|draft| fs::rename(draft, &path))?;
        self.draft = Some(path);
        Ok(self)
    }

    /// Leaves it where it is, unfinished.
    pub fn leave(mut self) {
        self.draft = None;
    }

    /// The tag in a file's name, if it is a draft's.
    pub fn tag_in(file_name: &str) -> Option<&str> {
        file_name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)
    }

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Renames the file to its final path. With `sync`, it then survives a loss of power.
    ///
    /// # Errors
    ///
    /// If the rename fails, which leaves a file of that name as it was, or the sync after it.
    pub fn commit(mut self, sync: bool) -> io::Result<()> {
        self.draft.iter().try_for_each(|draft| rename(&self.file, draft, &self.path, sync))?;
        self.draft = None;
        Ok(())
    }
}

/// Like [`Draft::commit`], for a `file` at `draft` that was kept over several runs.
///
/// # Errors
///
/// As [`Draft::commit`].
pub fn publish(file: &File, draft: &Path, path: &Path, sync: bool) -> io::Result<()> {
    keep_permissions(file, path).and_then(|()| rename(file, draft, path, sync))
}

fn keep_permissions(file: &File, replaced: &Path) -> io::Result<()> {
    fs::metadata(replaced).map_or(Ok(()), |replaced| file.set_permissions(replaced.permissions()))
}

/// Restricts a file to its owner. A failure to set permissions is ignored, since the file system
/// may have none, or the file may be another user's.
#[cfg_attr(not(unix), expect(unused_variables, reason = "only Unix has modes"))]
pub(crate) fn make_private(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let owners = file.metadata()?.permissions().mode() & 0o700;
        let _ = file.set_permissions(fs::Permissions::from_mode(owners));
    }
    Ok(())
}

fn rename(file: &File, draft: &Path, path: &Path, sync: bool) -> io::Result<()> {
    if sync {
        file.sync_data()?;
    }
    crash::point();
    fs::rename(draft, path)?;
    crash::point();
    if sync { sync_name(path) } else { Ok(()) }
}

/// Syncs the parent folder, which stores the name. Only Unix can, and not on every file system.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match File::open(folder).map(|folder| folder.sync_all()) {
        Ok(Err(error)) if cfg!(unix) && error.kind() != ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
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
