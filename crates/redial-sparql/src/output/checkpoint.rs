//! The draft of a harvest's or a dump's file, and the log of what is in it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use redial_journal::{Draft, Journal, Kind, Problem};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Graph, Mend, Summary, fingerprint};

const KIND: Kind = Kind { name: "redial-checkpoint", version: 1 };

const START_AGAIN: &str = "remove it and the checkpoint to start again";

/// A log entry: one response added to the draft, or the marker that the draft is complete.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The fingerprints of the rows that it answers, or of the parts of a dump that it ends.
    rows: Vec<String>,
    /// The draft's length in bytes after this response.
    length: u64,
    pub(crate) triples: u64,
    pub(crate) skipped: u64,
    proven: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    verified: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) merged: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    empty_blank_nodes: u64,
    /// How many more triples a graph came with than were counted at the start of the dump.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) drift: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    complete: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    pub(crate) fn new(rows: &[u128]) -> Self {
        Self {
            rows: rows.iter().map(|row| format!("{row:x}")).collect(),
            proven: true,
            ..Self::default()
        }
    }

    /// The entry for a harvest's response to these rows.
    pub(crate) fn of(graph: &Graph, rows: &[u128]) -> Self {
        Self {
            triples: graph.len,
            skipped: graph.skipped,
            proven: graph.end_is_proven,
            verified: graph.verified,
            empty_blank_nodes: graph.empty_blank_nodes,
            ..Self::new(rows)
        }
    }

    pub(crate) fn add_to(&self, summary: &mut Summary) {
        for (total, more) in [
            (&mut summary.responses, 1),
            (&mut summary.rows, self.rows.len() as u64),
            (&mut summary.triples, self.triples),
            (&mut summary.skipped_triples, self.skipped),
            (&mut summary.merged_triples, self.merged),
            (&mut summary.empty_blank_nodes, self.empty_blank_nodes),
            (&mut summary.changed_graphs, u64::from(self.drift != 0)),
            (&mut summary.unproven, u64::from(!self.proven)),
        ] {
            *total = total.saturating_add(more);
        }
    }
}

/// What an earlier run has done.
#[derive(Default)]
pub(crate) struct Done {
    pub(crate) rows: HashSet<u128>,
    pub(crate) summary: Summary,
    pub(crate) has_unverified: bool,
    /// Whether the earlier run had every response, and stopped while publishing the file.
    pub(crate) is_complete: bool,
    /// The offset in the draft at which a dump's unfinished step starts.
    pub(crate) unfinished_from: u64,
    pub(crate) drift: i64,
    length: u64,
}

impl Done {
    fn add(&mut self, entry: Entry) -> Option<()> {
        for row in &entry.rows {
            self.rows.insert(u128::from_str_radix(row, 16).ok()?);
        }
        (self.length, self.is_complete) = (entry.length, entry.complete);
        if !entry.rows.is_empty() {
            self.unfinished_from = entry.length;
        }
        if !entry.complete {
            self.has_unverified |= !entry.verified;
            self.drift = self.drift.saturating_add(entry.drift);
            entry.add_to(&mut self.summary);
        }
        Some(())
    }
}

pub(crate) struct Checkpoint {
    path: PathBuf,
    journal: Journal,
    /// N-Triples or N-Quads. `None` if an earlier run has already published the file.
    pub(crate) draft: Option<File>,
    is_finished: bool,
}

impl Checkpoint {
    pub(crate) fn exists(path: &Path) -> bool {
        path.with_added_extension("checkpoint").exists()
    }

    pub(crate) fn open(
        path: &Path,
        job: &str,
        resume: bool,
        sync: bool,
    ) -> Result<(Self, Done), Error> {
        let draft_path = path.with_added_extension("part");
        let refuse =
            |why: &str| Error::new(ErrorKind::Usage, format!("{} {why}", draft_path.display()));
        if draft_path.exists() && !Self::exists(path) {
            return Err(refuse("is in the way; move it, or write somewhere else"));
        }
        let (mut done, log) = (Done::default(), path.with_added_extension("checkpoint"));
        let journal =
            Journal::open(&log, KIND, job, resume, |entry| done.add(entry)).map_err(explain)?;
        let mut checkpoint =
            Self { path: path.to_owned(), journal, draft: None, is_finished: false };
        if done.is_complete && !draft_path.exists() && path.exists() {
            return Ok((checkpoint, done));
        }

        let mut draft = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&draft_path)?;
        if draft.metadata()?.len() < done.length {
            return Err(refuse("is shorter than its checkpoint says").and(START_AGAIN));
        }
        // If a log entry was deleted, its triples are still in the draft and would be written
        // twice.
        let lines = count_lines((&draft).take(done.length))?;
        if lines != done.summary.triples {
            let why =
                format!("has {lines} triples where its checkpoint lists {}", done.summary.triples);
            return Err(refuse(&why).and(START_AGAIN));
        }
        draft.set_len(done.length)?;
        draft.seek(SeekFrom::End(0))?;
        if sync {
            draft.sync_data().and_then(|()| checkpoint.journal.sync())?;
        }
        checkpoint.draft = Some(draft);
        Ok((checkpoint, done))
    }

    pub(crate) fn draft_path(&self) -> PathBuf {
        self.path.with_added_extension("part")
    }

    /// Logs `entry` with the draft's current length. Call it after writing the entry's triples.
    pub(crate) fn note(&mut self, mut entry: Entry) -> io::Result<()> {
        let draft = self.draft.as_mut().ok_or(io::ErrorKind::NotFound)?;
        if self.journal.is_synced() {
            // A single query replaces the draft file, so its directory entry needs syncing too.
            draft.sync_data().and_then(|()| self.journal.sync())?;
        }
        entry.length = draft.seek(SeekFrom::End(0))?;
        self.journal.append(&entry)
    }

    /// Removes the draft and the log, since resuming would end in the same way.
    pub(crate) fn discard(mut self) {
        self.is_finished = true;
    }

    /// Whether the file is to be compressed, as its name says.
    pub(crate) fn is_gzip(&self) -> bool {
        super::format::is_gzip(&self.path)
    }

    /// Publishes the output file: the draft itself, or what `rewrite` makes of it.
    pub(crate) fn finish(
        mut self,
        rewrite: Option<impl FnOnce(&File, &mut Draft) -> io::Result<()>>,
    ) -> io::Result<()> {
        if self.draft.is_some() {
            self.note(Entry { complete: true, ..Entry::default() })?;
        }
        let (sync, draft_path) = (self.journal.is_synced(), self.draft_path());
        match (self.draft.as_mut(), rewrite) {
            (None, _) => {}
            (Some(draft), None) => redial_journal::publish(draft, &draft_path, &self.path, sync)?,
            (Some(draft), Some(rewrite)) => {
                // The checkpoint is locked, so no other process uses this tag.
                let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
                let mut file = Draft::tagged(&self.path, &format!("h{:x}", fingerprint(name)))?;
                draft.rewind().and_then(|()| rewrite(draft, &mut file))?;
                file.commit(sync)?;
            }
        }
        self.is_finished = true;
        Ok(())
    }
}

/// Leaves nothing behind unless there is something to resume.
impl Drop for Checkpoint {
    fn drop(&mut self) {
        if self.is_finished || !self.journal.has_entries() {
            self.journal.remove_with(&self.draft_path());
        }
    }
}

fn explain(error: redial_journal::Error) -> Error {
    let usage = Error::new(ErrorKind::Usage, error.to_string());
    match error.problem() {
        Problem::Exists => usage.mended_by(Mend::Resume),
        Problem::Damaged(_) => {
            usage.and("remove it and all lines after it, and their work is done again")
        }
        Problem::OtherJob => usage.and("to start again, remove it and the .part file"),
        _ => usage,
    }
}

fn count_lines(file: impl Read) -> io::Result<u64> {
    let (mut file, mut lines) = (BufReader::new(file), 0);
    while file.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    Ok(lines)
}
