//! The body that `--data` gives.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use redial::{Body, Bytes};
use sha2::{Digest, Sha256};

use crate::exit::Usage;

#[derive(Debug)]
pub(super) struct Data {
    flag: String,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Text,
    File(PathBuf),
    /// A pipe can be read only once, so its bytes are kept for a retry.
    Piped(Bytes),
}

impl Data {
    /// `limit` is the most that is kept of a pipe.
    pub(super) fn read(flag: &str, limit: usize) -> Result<Self, Usage> {
        let source = match flag.strip_prefix('@') {
            None => Ok(Source::Text),
            Some("-") => keep(io::stdin(), limit),
            Some(path) if fs::metadata(path).is_ok_and(|it| it.is_file()) => {
                Ok(Source::File(path.into()))
            }
            Some(path) => File::open(path).and_then(|pipe| keep(pipe, limit)),
        };
        Ok(Self { source: source.map_err(unreadable(flag))?, flag: flag.into() })
    }

    pub(super) fn body(&self) -> Result<Body, Usage> {
        match &self.source {
            Source::Text => Ok(self.flag.clone().into()),
            Source::File(path) => Body::file(path).map_err(unreadable(&self.flag)),
            Source::Piped(bytes) => Ok(bytes.clone().into()),
        }
    }

    /// The body's identity in a journal. For a pipe, also the one that earlier releases wrote.
    pub(super) fn names(&self) -> Result<Vec<String>, Usage> {
        match &self.source {
            Source::Text => Ok(vec![self.flag.clone()]),
            Source::File(path) => {
                let mut hash = Sha256::new();
                let read = File::open(path).and_then(|mut file| io::copy(&mut file, &mut hash));
                read.map_err(unreadable(&self.flag))?;
                Ok(vec![format!("{:x}", hash.finalize())])
            }
            Source::Piped(bytes) => {
                Ok(vec![format!("{:x}", Sha256::digest(bytes)), self.flag.clone()])
            }
        }
    }
}

fn unreadable(flag: &str) -> impl FnOnce(io::Error) -> Usage {
    Usage::io(format!("read --data {flag}"))
}

fn keep(pipe: impl Read, limit: usize) -> io::Result<Source> {
    let mut bytes = Vec::new();
    if pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)? > limit {
        let problem = format!("it is over {limit} bytes; give a file, or raise --max-body");
        return Err(io::Error::other(problem));
    }
    Ok(Source::Piped(bytes.into()))
}
