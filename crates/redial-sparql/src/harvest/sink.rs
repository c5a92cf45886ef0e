//! Where whole responses go: to a writer, or to a draft with a checkpoint.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use redial_journal::{Journal, Kind};
use serde::{Deserialize, Serialize};

use super::Summary;
use super::format::Formatter;
use crate::{Error, ErrorKind, Graph, fingerprint};

const KIND: Kind = Kind { name: "redial-checkpoint", version: 1 };

const BUFFER: usize = 256 << 10;

/// One response that is in the draft.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The fingerprints of the rows that it answers.
    rows: Vec<String>,
    /// The draft's length with it.
    length: u64,
    triples: u64,
    skipped: u64,
    proven: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    verified: bool,
}

pub(super) struct Sink {
    target: Target,
    formatter: Formatter,
    /// The triples so far, if duplicates are dropped.
    seen: Option<HashSet<u128>>,
    /// Whether the one response is spooled in the draft's place.
    lent: bool,
}

enum Target {
    Writer(Box<dyn Write + Send>),
    File { path: PathBuf, draft: File, checkpoint: Journal, has_entries: bool },
}

/// What an earlier run has done.
#[derive(Default)]
pub(super) struct Done {
    pub(super) rows: HashSet<u128>,
    pub(super) summary: Summary,
    pub(super) has_unverified: bool,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_added_extension(suffix)
}

impl Sink {
    pub(super) fn to_writer(
        writer: Box<dyn Write + Send>,
        formatter: Formatter,
        deduplicate: bool,
    ) -> Self {
        Self {
            target: Target::Writer(writer),
            formatter,
            seen: deduplicate.then(HashSet::new),
            lent: false,
        }
    }

    pub(super) fn to_file(
        path: &Path,
        formatter: Formatter,
        deduplicate: bool,
        job: &str,
        resume: bool,
    ) -> Result<(Self, Done), Error> {
        let usage = |message: String| Error::new(ErrorKind::Usage, message);
        let draft_path = beside(path, "part");
        if draft_path.exists() && !beside(path, "checkpoint").exists() {
            return Err(usage(format!(
                "{} is in the way; move it, or write somewhere else",
                draft_path.display()
            )));
        }
        let (mut done, mut length) = (Done::default(), 0);
        let replay = |entry: Entry| {
            for row in &entry.rows {
                done.rows.insert(u128::from_str_radix(row, 16).ok()?);
            }
            length = entry.length;
            done.has_unverified |= !entry.verified;
            done.summary.add(entry.rows.len(), entry.triples, entry.skipped, entry.proven);
            Some(())
        };
        let checkpoint = Journal::open(&beside(path, "checkpoint"), KIND, job, resume, replay);
        let checkpoint = checkpoint.map_err(|error| usage(error.to_string()))?;

        let mut draft = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&draft_path)?;
        if draft.metadata()?.len() < length {
            return Err(usage(format!(
                "{} is shorter than its checkpoint says; remove both to start again",
                draft_path.display()
            )));
        }
        draft.set_len(length)?;
        let mut seen = deduplicate.then(HashSet::new);
        if let Some(seen) = &mut seen {
            each_line(&draft, |line| Ok(_ = seen.insert(fingerprint(line))))?;
        }
        draft.seek(io::SeekFrom::End(0))?;
        let target = Target::File {
            path: path.to_owned(),
            draft,
            has_entries: checkpoint.was_resumed(),
            checkpoint,
        };
        Ok((Self { target, formatter, seen, lent: false }, done))
    }

    /// The path of the draft, if a harvest's only response can go there as it is.
    pub(super) fn lend_draft(&mut self) -> Option<PathBuf> {
        let (Target::File { path, .. }, None) = (&self.target, &self.seen) else { return None };
        self.lent = true;
        Some(beside(path, "part"))
    }

    /// Adds the answer to these rows, and returns how many triples were new.
    pub(super) fn add(&mut self, mut graph: Graph, rows: &[u128]) -> io::Result<u64> {
        let Self { target, formatter, seen, lent } = self;
        let copy_all = seen.is_none();
        let mut triples = graph.len;
        let mut is_new = |line: &[u8]| {
            let is_new = seen.as_mut().is_none_or(|seen| seen.insert(fingerprint(line)));
            triples -= u64::from(!is_new);
            is_new
        };
        match target {
            Target::Writer(writer) => {
                let mut out = BufWriter::with_capacity(BUFFER, writer);
                each_line(&graph.spool, |line| {
                    if is_new(line) { formatter.write(line, &mut out) } else { Ok(()) }
                })?;
                formatter.finish(&mut out).and_then(|()| out.flush())?;
            }
            Target::File { draft, checkpoint, has_entries, .. } => {
                if *lent {
                    *draft = graph.spool;
                    draft.seek(io::SeekFrom::End(0))?;
                } else if copy_all {
                    io::copy(&mut graph.spool, draft)?;
                } else {
                    let mut out = BufWriter::with_capacity(BUFFER, &*draft);
                    each_line(&graph.spool, |line| {
                        if is_new(line) { out.write_all(line) } else { Ok(()) }
                    })?;
                    out.flush()?;
                }
                let (rows, length) =
                    (rows.iter().map(|row| format!("{row:x}")).collect(), draft.stream_position()?);
                checkpoint.append(&Entry {
                    rows,
                    length,
                    triples,
                    skipped: graph.skipped,
                    proven: graph.end_is_proven,
                    verified: graph.verified,
                })?;
                *has_entries = true;
            }
        }
        Ok(triples)
    }

    /// Gives the file its name.
    pub(super) fn finish(mut self) -> io::Result<()> {
        let Target::File { path, draft, has_entries, .. } = &mut self.target else { return Ok(()) };
        if self.formatter.changes_nothing() {
            fs::rename(beside(path, "part"), path)?;
        } else {
            let mut out = BufWriter::with_capacity(BUFFER, File::create(beside(path, "tmp"))?);
            draft.rewind()?;
            each_line(&*draft, |line| self.formatter.write(line, &mut out))?;
            self.formatter.finish(&mut out).and_then(|()| out.flush())?;
            fs::rename(beside(path, "tmp"), path)?;
        }
        *has_entries = false;
        Ok(())
    }
}

/// Leaves nothing behind unless there is something to resume.
impl Drop for Sink {
    fn drop(&mut self) {
        if let Target::File { path, has_entries: false, .. } = &self.target {
            let _ = ["part", "checkpoint"].map(|suffix| fs::remove_file(beside(path, suffix)));
        }
    }
}

fn each_line(file: impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut file, mut line) = (BufReader::with_capacity(BUFFER, file), Vec::new());
    while file.read_until(b'\n', &mut line)? > 0 {
        take(&line)?;
        line.clear();
    }
    Ok(())
}
