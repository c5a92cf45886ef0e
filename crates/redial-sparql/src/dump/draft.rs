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
    /// Hashes of the lines seen in this pass over the current step, so overlapping pages add none
    /// twice.
    seen: HashSet<u64>,
    /// Hashes of lines that an earlier pass over the step wrote and this pass has not seen yet.
    earlier: HashSet<u64>,
    /// How many more triples the finished graphs have than were counted.
    pub(super) drift: i64,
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
        Ok(Self {
            checkpoint,
            done: done.rows,
            names_graphs,
            progress,
            seen,
            earlier: HashSet::new(),
            drift: done.drift,
        })
    }

    pub(super) fn has_done(&self, step: u128) -> bool {
        self.done.contains(&step)
    }

    /// How many triples the current step has written, over all its passes.
    pub(super) fn unfinished(&self) -> u64 {
        (self.seen.len() + self.earlier.len()) as u64
    }

    /// How many triples the current pass has seen.
    pub(super) fn in_pass(&self) -> u64 {
        self.seen.len() as u64
    }

    /// Starts another pass over the step that is under way.
    pub(super) fn start_over(&mut self) {
        self.earlier.extend(mem::take(&mut self.seen));
    }

    /// Whether the current pass has already seen any triple of this answer.
    pub(super) async fn overlaps(&mut self, source: &Source, graph: &Graph) -> io::Result<bool> {
        let (mut spool, ending) = (graph.spool.try_clone()?, self.ending(source));
        let seen = mem::take(&mut self.seen);
        let search = move || {
            let mut overlaps = false;
            each_quad(&spool, &ending, |quad| {
                overlaps = overlaps || seen.contains(&short_hash(quad));
                Ok(())
            })?;
            spool.rewind().map(|()| (overlaps, seen))
        };
        let overlaps;
        (overlaps, self.seen) = spawn_blocking(search).await??;
        Ok(overlaps)
    }

    /// Adds whole graphs, each with its lines, and marks them as checked.
    pub(super) fn add_graphs(&mut self, graphs: &[(&Source, Vec<Vec<u8>>)]) -> io::Result<()> {
        let steps: Vec<_> = graphs.iter().map(|(source, _)| source.checked()).collect();
        let (mut entry, mut quads) = (Entry::new(&steps), Vec::new());
        for (source, lines) in graphs {
            let ending = self.ending(source);
            lines.iter().for_each(|line| write_quad(line, &ending, &mut quads));
            entry.triples += lines.len() as u64;
        }
        self.file()?.write_all(&quads)?;
        self.note(entry)
    }

    /// Marks a graph as checked. `drift` is the triples received minus the triples counted.
    pub(super) fn end_graph(&mut self, source: &Source, drift: i64) -> io::Result<()> {
        let mut entry = Entry::new(&[source.checked()]);
        entry.drift = drift;
        self.drift = self.drift.saturating_add(drift);
        self.note(entry)
    }

    /// Adds an answer that completes a step by itself, so its lines need no deduplication.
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

    /// Adds those of an answer's lines that are new to this step, and marks the steps in `ends` as
    /// done. Returns how many were new to the present pass.
    pub(super) async fn add(
        &mut self,
        source: &Source,
        graph: Graph,
        ends: &[u128],
    ) -> io::Result<usize> {
        let (file, ending) = (self.file()?, self.ending(source));
        let (mut seen, mut earlier) = (mem::take(&mut self.seen), mem::take(&mut self.earlier));
        let (mut entry, seen_before) = (Entry::new(ends), seen.len());
        entry.skipped = if ends.is_empty() { 0 } else { graph.skipped };
        let copy = move || {
            append(&graph, file, &ending, |line| {
                let hash = short_hash(line);
                let is_new = seen.insert(hash) && !earlier.remove(&hash);
                entry.triples += u64::from(is_new);
                is_new
            })
            .map(|()| (entry, seen, earlier))
        };
        let (entry, seen, earlier) = spawn_blocking(copy).await??;
        let new = seen.len() - seen_before;
        if ends.is_empty() {
            (self.seen, self.earlier) = (seen, earlier);
        }
        self.note(entry).map(|()| new)
    }

    /// Marks a step as done, with its counts of skipped invalid triples and merged duplicates.
    pub(super) fn end(&mut self, step: u128, skipped: u64, merged: u64) -> io::Result<()> {
        let mut entry = Entry::new(&[step]);
        (entry.skipped, entry.merged) = (skipped, merged);
        (self.seen, self.earlier) = Default::default();
        self.note(entry)
    }

    /// Atomically marks steps that have no triples as done.
    pub(super) fn end_all(&mut self, steps: &[u128]) -> io::Result<()> {
        self.note(Entry::new(steps))
    }

    /// Counts the distinct blank nodes in the draft.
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
    let mut out = BufWriter::with_capacity(BUFFER, draft);
    each_quad(
        &graph.spool,
        ending,
        |quad| if is_wanted(quad) { out.write_all(quad) } else { Ok(()) },
    )?;
    out.flush()
}

fn each_quad(
    spool: &File,
    ending: &str,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut quad = Vec::new();
    each_line(spool, |line| {
        quad.clear();
        write_quad(line, ending, &mut quad);
        take(&quad)
    })
}

fn write_quad(triple: &[u8], ending: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(triple.strip_suffix(b" .\n").unwrap_or(triple));
    out.extend_from_slice(ending.as_bytes());
}
