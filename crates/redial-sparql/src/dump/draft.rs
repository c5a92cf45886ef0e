//! The quads of a dump so far, and which of its steps they complete.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::mem;

use tokio::task::spawn_blocking;

use super::source::Source;
use crate::output::{BUFFER, Checkpoint, Done, Entry, each_line};
use crate::summary::Progress;
use crate::{Graph, short_hash};

pub(super) struct Draft {
    pub(super) checkpoint: Checkpoint,
    done: HashSet<u128>,
    names_graphs: bool,
    progress: Progress,
    /// The lines of the step that is under way, so that pages which overlap add none twice.
    seen: HashSet<u64>,
}

/// What came of adding a response.
#[derive(Default)]
pub(super) struct Added {
    pub(super) new: u64,
    /// The lines that it had more than once.
    pub(super) repeated: u64,
}

impl Draft {
    pub(super) fn new(
        checkpoint: Checkpoint,
        done: Done,
        names_graphs: bool,
        progress: Progress,
    ) -> io::Result<Self> {
        let mut seen = HashSet::new();
        if let Some(mut file) = checkpoint.draft.as_ref() {
            file.seek(SeekFrom::Start(done.unfinished_from))?;
            each_line(file, |line| Ok(_ = seen.insert(short_hash(line))))?;
        }
        Ok(Self { checkpoint, done: done.rows, names_graphs, progress, seen })
    }

    pub(super) fn has_done(&self, step: u128) -> bool {
        self.done.contains(&step)
    }

    /// The triples of the step that is under way.
    pub(super) fn unfinished(&self) -> u64 {
        self.seen.len() as u64
    }

    /// Adds an answer that is all of a step, which needs no memory for its lines.
    pub(super) async fn add_whole(
        &mut self,
        source: &Source,
        graph: Graph,
        step: u128,
    ) -> io::Result<()> {
        let mut entry = Entry::new(&[step]);
        (entry.triples, entry.skipped) = (graph.len, graph.skipped);
        let (file, ending) = (self.file()?, self.ending(source));
        spawn_blocking(move || append(&graph, file, &ending, |_| true)).await??;
        self.note(entry)
    }

    /// Adds those of an answer's lines that are new to this step, and marks the steps in `ends` as done.
    pub(super) async fn add(
        &mut self,
        source: &Source,
        graph: Graph,
        ends: &[u128],
    ) -> io::Result<Added> {
        let (file, ending, mut seen) =
            (self.file()?, self.ending(source), mem::take(&mut self.seen));
        let mut entry = Entry::new(ends);
        entry.skipped = if ends.is_empty() { 0 } else { graph.skipped };
        let copy = move || {
            let (mut added, mut in_answer) = (Added::default(), HashSet::new());
            append(&graph, file, &ending, |line| {
                let hash = short_hash(line);
                let is_new = seen.insert(hash);
                added.repeated += u64::from(!in_answer.insert(hash));
                added.new += u64::from(is_new);
                is_new
            })
            .map(|()| (added, seen))
        };
        let (added, seen) = spawn_blocking(copy).await??;
        entry.triples = added.new;
        self.seen = if ends.is_empty() { seen } else { HashSet::new() };
        self.note(entry).map(|()| added)
    }

    /// Ends a step, which has left out this many invalid triples and merged this many.
    pub(super) fn end(&mut self, step: u128, skipped: u64, merged: u64) -> io::Result<()> {
        let mut entry = Entry::new(&[step]);
        (entry.skipped, entry.merged, self.seen) = (skipped, merged, HashSet::new());
        self.note(entry)
    }

    /// The different blank nodes in it.
    pub(super) async fn count_blank_nodes(&self) -> io::Result<u64> {
        let mut file = self.file()?;
        spawn_blocking(move || {
            let mut labels = HashSet::new();
            file.rewind()?;
            each_line(file, |line| {
                let subject_and_object = line.split(|byte| *byte == b' ').step_by(2).take(2);
                labels.extend(
                    subject_and_object.filter(|term| term.starts_with(b"_:")).map(short_hash),
                );
                Ok(())
            })?;
            Ok(labels.len() as u64)
        })
        .await?
    }

    fn note(&mut self, entry: Entry) -> io::Result<()> {
        self.checkpoint.note(entry.clone())?;
        self.progress.update(|summary| entry.add_to(summary));
        Ok(())
    }

    fn file(&self) -> io::Result<File> {
        self.checkpoint.draft.as_ref().ok_or(io::ErrorKind::NotFound)?.try_clone()
    }

    fn ending(&self, source: &Source) -> String {
        match source {
            Source::Named(iri) if self.names_graphs => format!(" {iri} .\n"),
            _ => " .\n".into(),
        }
    }
}

fn append(
    graph: &Graph,
    draft: File,
    ending: &str,
    mut is_wanted: impl FnMut(&[u8]) -> bool,
) -> io::Result<()> {
    let (mut out, mut quad) = (BufWriter::with_capacity(BUFFER, draft), Vec::new());
    each_line(&graph.spool, |line| {
        quad.clear();
        quad.extend_from_slice(line.strip_suffix(b" .\n").unwrap_or(line));
        quad.extend_from_slice(ending.as_bytes());
        if is_wanted(&quad) { out.write_all(&quad) } else { Ok(()) }
    })?;
    out.flush()
}
