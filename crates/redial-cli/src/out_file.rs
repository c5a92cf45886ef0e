//! What `--out` names.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use redial_journal::Draft;

/// Where the output goes.
#[derive(Debug)]
pub(crate) enum Destination {
    /// Through a symbolic link, it is the file behind it that is replaced.
    File(PathBuf),
    /// A device, a pipe or a descriptor, which a rename would replace instead of feeding.
    Stream(File),
}

impl Destination {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder; name a file"));
        }
        let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
        let is_descriptor = descriptors.iter().any(|it| path.starts_with(it));
        match existing {
            Some(file) if file.is_file() && !is_descriptor => path.canonicalize().map(Self::File),
            None if !is_descriptor => std::path::absolute(path).map(Self::File),
            _ => File::options().append(true).open(path).map(Self::Stream),
        }
    }
}

/// A file that appears whole on [`commit`](Self::commit), or a stream.
#[derive(Debug)]
pub(crate) enum OutFile {
    Draft(Draft),
    Stream(File),
}

impl OutFile {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        match Destination::of(path)? {
            Destination::File(path) => Draft::new(&path).map(Self::Draft),
            Destination::Stream(stream) => Ok(Self::Stream(stream)),
        }
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        if let Self::Draft(draft) = self { draft.commit(true) } else { Ok(()) }
    }
}

impl Write for OutFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Draft(draft) => draft.write(bytes),
            Self::Stream(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
