//! Whole graphs, with no query to write.
//!
//! A dump first counts what the store holds (`survey`). It then fetches small graphs together
//! (`groups`) and each other graph in one query. A graph too large for that is split by predicate
//! (`parts`) into overlapping pages (`pass`). Blank nodes are paged like any other term if the
//! server keeps their labels. If not, each must come in one answer with everything reachable from
//! it (`closures`). The file is published only if every count agrees, or is shown to have changed
//! (`run`).

mod closures;
mod draft;
mod groups;
mod pages;
mod parts;
mod pass;
mod run;
mod source;
mod survey;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tokio::task::spawn_blocking;

use crate::summary::Progress;
use crate::{Endpoint, Error, ErrorKind, Format, Summary};

/// All quads of an endpoint, or of some of its graphs, checked against its own counts.
///
/// If the data changes meanwhile, the dump has every triple that was there all the time, or it fails.
/// It may or may not have those that were added or deleted.
///
/// Clones share their [`progress`](Self::progress).
///
/// ```no_run
/// # async fn run(endpoint: redial_sparql::Endpoint) -> Result<(), Box<dyn std::error::Error>> {
/// let summary = redial_sparql::Dump::new(endpoint).to_file("all.nq.gz".as_ref(), true).await?;
/// println!("{} triples in {} graphs", summary.triples, summary.graphs);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dump {
    endpoint: Endpoint,
    graphs: Vec<String>,
    skipped_graphs: Vec<String>,
    min_triples: u64,
    concurrency: usize,
    format: Format,
    sync: bool,
    progress: Progress,
}

impl Dump {
    /// A dump of every graph into N-Quads.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            graphs: Vec::new(),
            skipped_graphs: Vec::new(),
            min_triples: 0,
            concurrency: 2,
            format: Format::NQuads,
            sync: false,
            progress: Progress::default(),
        }
    }

    /// Adds a named graph to dump, instead of all graphs. The dump fails if the graph is empty.
    pub fn graph(mut self, iri: impl Into<String>) -> Self {
        self.graphs.push(iri.into());
        self
    }

    /// Leaves out a named graph, if the store has it.
    pub fn skip_graph(mut self, iri: impl Into<String>) -> Self {
        self.skipped_graphs.push(iri.into());
        self
    }

    /// Fails, and leaves a file as it was, if there are fewer triples than this.
    pub fn min_triples(self, triples: u64) -> Self {
        Self { min_triples: triples, ..self }
    }

    /// The most queries in progress, 2 by default and at least 1.
    pub fn concurrency(self, queries: usize) -> Self {
        Self { concurrency: queries.max(1), ..self }
    }

    /// What to write. Only N-Quads keeps the names of the graphs.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Whether a file and its checkpoint outlive a loss of power, at the cost of waiting for the disk.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// What it has done so far.
    pub fn progress(&self) -> Summary {
        self.progress.get()
    }

    /// Writes the dump once all of it has come and been checked.
    ///
    /// # Errors
    ///
    /// If it cannot be had whole. Nothing is written then.
    pub async fn to_writer(
        &self,
        mut writer: impl Write + Send + 'static,
    ) -> Result<Summary, Error> {
        let folder = tempfile::tempdir_in(&self.endpoint.reading.spool_folder)?;
        let path = folder.path().join("dump");
        let summary = self.to_file(&path, false).await?;
        let mut file = File::open(path)?;
        let copy = move || io::copy(&mut file, &mut writer).and_then(|_| writer.flush());
        spawn_blocking(copy).await.map_err(io::Error::other)??;
        Ok(summary)
    }

    /// Writes a file that appears only when it is complete, and can be resumed, as
    /// [`Harvest::to_file`](crate::Harvest::to_file) does.
    ///
    /// # Errors
    ///
    /// If it cannot be had whole, or there is a checkpoint that this run cannot resume.
    pub async fn to_file(&self, path: &Path, resume: bool) -> Result<Summary, Error> {
        run::run(self, path, resume).await
    }

    fn require(&self, whole: &str, triples: u64) -> Result<(), Error> {
        let least = self.min_triples;
        let message = format!("{whole} has {triples} triples, and at least {least} are required");
        if triples < least { Err(Error::new(ErrorKind::Count, message)) } else { Ok(()) }
    }
}
