//! Where whole responses go: to a writer, or to a draft with a checkpoint.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;
use redial_journal::Draft;

use super::{BUFFER, Checkpoint, Entry, Formatter, each_line};
use crate::summary::Progress;
use crate::{Graph, fingerprint};

pub(crate) struct Sink {
    target: Target,
    formatter: Formatter,
    /// The triples so far, if duplicates are dropped.
    seen: Option<HashSet<u128>>,
    /// Whether the only response is spooled straight into the draft file.
    lent: bool,
}

enum Target {
    Writer(Box<dyn Write + Send>),
    File(Checkpoint),
}

impl Sink {
    pub(crate) fn to_writer(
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

    pub(crate) fn to_file(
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
    pub(crate) fn lend_draft(&mut self) -> Option<PathBuf> {
        let (Target::File(checkpoint), None) = (&self.target, &self.seen) else { return None };
        self.lent = true;
        Some(checkpoint.draft_path())
    }

    /// Adds the answer to these rows.
    pub(crate) fn add(
        &mut self,
        mut graph: Graph,
        rows: &[u128],
        progress: &Progress,
    ) -> io::Result<()> {
        let Self { target, formatter, seen, lent } = self;
        let copy_all = seen.is_none();
        let mut entry = Entry::of(&graph, rows);
        let mut is_new = |line: &[u8]| {
            let is_new = seen.as_mut().is_none_or(|seen| seen.insert(fingerprint(line)));
            entry.triples -= u64::from(!is_new);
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
                checkpoint.note(entry.clone())?;
            }
        }
        progress.update(|summary| entry.add_to(summary));
        Ok(())
    }

    /// Leaves no file, and nothing to resume.
    pub(crate) fn discard(self) {
        if let Target::File(checkpoint) = self.target {
            checkpoint.discard();
        }
    }

    /// Publishes the output file, if there is one.
    pub(crate) fn finish(self) -> io::Result<()> {
        let Self { target: Target::File(checkpoint), mut formatter, .. } = self else {
            return Ok(());
        };
        let is_gzip = checkpoint.is_gzip();
        let is_needed = is_gzip || !formatter.changes_nothing();
        checkpoint.finish(is_needed.then_some(|triples: &File, file: &mut Draft| {
            if !is_gzip {
                return formatter.write_all(triples, file);
            }
            let mut compressed = GzEncoder::new(file, Compression::default());
            formatter.write_all(triples, &mut compressed).and_then(|()| compressed.try_finish())
        }))
    }
}
