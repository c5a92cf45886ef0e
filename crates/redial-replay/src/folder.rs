//! The folder itself, and its manifest.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::hashing::Hash;

const MANIFEST: &str = "replay.json";
const FORMAT: &str = "redial-replay";
const VERSION: u32 = 1;

/// The interval and the number of tries with which a script waits for the manifest's lock.
const PATIENCE: (Duration, u32) = (Duration::from_millis(10), 100);

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: String,
    version: u32,
    /// Salts the file names, so that they do not reveal that two stores had the same caller.
    #[serde(default)]
    salt: String,
}

/// Who opens a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// A proxy tracks the entries in memory, and so needs exclusive access.
    Proxy,
    /// Any number of scripts may share a folder.
    Script,
}

/// Makes the folder a store if it is new or empty, and gives its locked manifest and its salt.
pub fn open(folder: &Path, user: User) -> io::Result<(File, Vec<u8>)> {
    fs::create_dir_all(folder)?;
    let path = folder.join(MANIFEST);
    let is_other =
        |file: io::Result<fs::DirEntry>| !file.is_ok_and(|it| it.file_name() == "lost+found");
    if fs::read_dir(folder)?.any(is_other) && !path.exists() {
        return Err(io::Error::other("it holds other files; name a folder that is new or empty"));
    }
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let (mut file, mut text) = (private().create(true).truncate(false).open(path)?, String::new());
    lock(&file, user)?;
    if file.metadata()?.len() == 0 {
        let mut salt = [0; 18];
        aws_lc_rs::rand::fill(&mut salt).map_err(io::Error::other)?;
        let salt = BASE64_STANDARD.encode(salt);
        text = serde_json::to_string(&Manifest { format: FORMAT.into(), version: VERSION, salt })?
            + "\n";
        file.write_all(text.as_bytes()).and_then(|()| file.sync_data())?;
        if user == User::Script {
            file.unlock().and_then(|()| lock(&file, user))?;
        }
    }
    file.read_to_string(&mut text)?;
    match serde_json::from_str::<Manifest>(&text).ok().filter(|it| it.format == FORMAT) {
        Some(Manifest { version: VERSION, salt, .. }) => Ok((file, salt.into_bytes())),
        Some(Manifest { version, .. }) => Err(io::Error::other(format!(
            "it has format version {version}, which needs a newer redial"
        ))),
        None => Err(io::Error::other(format!("its {MANIFEST} is damaged"))),
    }
}

/// Takes a shared lock for a script, or an exclusive one for a proxy or to write an empty manifest.
fn lock(manifest: &File, user: User) -> io::Result<()> {
    let (step, steps) = PATIENCE;
    for _ in 0..steps {
        let is_shared = user == User::Script && manifest.metadata()?.len() > 0;
        match if is_shared { manifest.try_lock_shared() } else { manifest.try_lock() } {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if user == User::Script => std::thread::sleep(step),
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another proxy is using it, or a script"));
            }
        }
    }
    Err(io::Error::other("a proxy is using it"))
}

/// The name of an entry's file.
pub fn file_name(name: &Hash, extension: &str) -> String {
    let first_half = name.iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte));
    format!("{first_half:032x}.{extension}")
}

/// Opens a file to read and write, and makes one that only its owner can read.
pub fn private() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}
