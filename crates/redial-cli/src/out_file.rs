//! What `--out` names.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Where the output goes.
#[derive(Debug)]
pub(crate) enum Destination {
    /// A regular file. Symbolic links are resolved, so that the target is replaced and not the
    /// link.
    File(PathBuf),
    /// A device, a pipe or a descriptor, which must be written to and not renamed over.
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
