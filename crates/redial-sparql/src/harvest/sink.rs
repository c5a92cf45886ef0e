//! Where whole responses go: to a writer, or to a draft with a checkpoint.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use redial_journal::Draft;

use super::checkpoint::Checkpoint;
use super::format::Formatter;
use crate::{Graph, fingerprint};

const BUFFER: usize = 256 << 10;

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
    File(Checkpoint),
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
        checkpoint: Checkpoint,
        formatter: Formatter,
        deduplicate: bool,
    ) -> io::Result<Self> {
        let mut seen = deduplicate.then(HashSet::new);
        if let (Some(seen), Some(mut draft)) = (&mut seen, checkpoint.draft.as_ref()) {
            draft.rewind()?;
            each_line(draft, |line| Ok(_ = seen.insert(fingerprint(line))))?;
        }
        Ok(Self { target: Target::File(checkpoint), formatter, seen, lent: false })
    }

    /// The path of the draft, if a harvest's only response can go there as it is.
    pub(super) fn lend_draft(&mut self) -> Option<PathBuf> {
        let (Target::File(checkpoint), None) = (&self.target, &self.seen) else { return None };
        self.lent = true;
        Some(checkpoint.draft_path())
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
            Target::File(checkpoint) => {
                let draft = checkpoint.draft.as_mut().ok_or(io::ErrorKind::NotFound)?;
                if *lent {
                    *draft = graph.spool.try_clone()?;
                } else if copy_all {
                    io::copy(&mut graph.spool, draft)?;
                } else {
                    let mut out = BufWriter::with_capacity(BUFFER, &*draft);
                    each_line(&graph.spool, |line| {
                        if is_new(line) { out.write_all(line) } else { Ok(()) }
                    })?;
                    out.flush()?;
                }
                checkpoint.note(&graph, rows, triples)?;
            }
        }
        Ok(triples)
    }

    /// Gives the file its name.
    pub(super) fn finish(self) -> io::Result<()> {
        let Self { target: Target::File(checkpoint), mut formatter, .. } = self else {
            return Ok(());
        };
        let is_needed = !formatter.changes_nothing();
        checkpoint.finish(is_needed.then_some(|triples: &File, file: &mut Draft| {
            let mut out = BufWriter::with_capacity(BUFFER, file);
            each_line(triples, |line| formatter.write(line, &mut out))?;
            formatter.finish(&mut out).and_then(|()| out.flush())
        }))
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
