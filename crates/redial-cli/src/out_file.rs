use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that appears whole on [`commit`](Self::commit), or not at all.
#[derive(Debug)]
pub(crate) enum OutFile {
    Staged { draft: NamedTempFile, path: PathBuf },
    Special(File),
}

/// Opens a device, a pipe or a descriptor, which a rename would replace instead of feeding.
pub(crate) fn open_stream(path: &Path) -> Option<io::Result<File>> {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    let is_stream =
        descriptors.iter().any(|it| path.starts_with(it)) || !fs::metadata(path).ok()?.is_file();
    is_stream.then(|| File::options().append(true).open(path))
}

impl OutFile {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder; name a file"));
        }
        if let Some(stream) = open_stream(path) {
            return stream.map(Self::Special);
        }

        // Through a symbolic link, it is the file behind it that is replaced.
        let path =
            if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let folder = path.parent().unwrap_or(&path);
        let draft = tempfile::Builder::new()
            .prefix(".redial-")
            .suffix(".part")
            .make_in(folder, |draft| File::create_new(draft))?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self::Staged { draft, path })
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        if let Self::Staged { draft, path } = self {
            draft.as_file().sync_data()?;
            draft.persist(path)?;
        }
        Ok(())
    }
}

impl Write for OutFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Staged { draft, .. } => draft.as_file_mut().write(bytes),
            Self::Special(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
