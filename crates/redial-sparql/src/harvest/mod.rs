//! Many queries into one result.

mod batches;
mod checkpoint;
mod format;
mod pager;
mod run;
mod sink;

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use self::checkpoint::{Checkpoint, Done};
pub use self::format::Format;
use self::format::Formatter;
use self::run::Plan;
use self::sink::Sink;
use crate::{Construct, Endpoint, Error, ErrorKind, Mend, Select};

/// A `CONSTRUCT` that is written out whole, in batches of the rows of a `SELECT` if there is one.
///
/// A batch that is capped or times out is halved. Clones share their [`progress`](Self::progress).
///
/// ```no_run
/// # async fn run(endpoint: redial_sparql::Endpoint) -> Result<(), Box<dyn std::error::Error>> {
/// let summary = redial_sparql::Harvest::new(endpoint, "CONSTRUCT WHERE { ?s ?p ?o }".parse()?)
///     .select("SELECT ?s { ?s a <https://schema.org/Book> }".parse()?)
///     .to_file("books.nt".as_ref(), true)
///     .await?;
/// println!("{} triples", summary.triples);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Harvest {
    endpoint: Endpoint,
    construct: Construct,
    select: Option<Select>,
    graph: Option<String>,
    batch_size: usize,
    page_size: usize,
    concurrency: usize,
    deduplicate: bool,
    format: Format,
    sync: bool,
    summary: Arc<Mutex<Summary>>,
}

/// What a harvest has done, with the runs that it resumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The triples written.
    pub triples: u64,
    /// The responses that they came from.
    pub responses: u64,
    /// The rows of the `SELECT` that those answer.
    pub rows: u64,
    /// The batches that were too much, and were halved.
    pub splits: u64,
    /// The triples that were left out as invalid.
    pub skipped_triples: u64,
    /// The rows that were left out as invalid.
    pub skipped_rows: u64,
    /// The responses whose [end is not proven](crate::Graph::end_is_proven).
    pub unproven: u64,
}

impl Summary {
    fn add(&mut self, rows: usize, triples: u64, skipped: u64, proven: bool) {
        self.responses += 1;
        self.rows += rows as u64;
        self.triples = self.triples.saturating_add(triples);
        self.skipped_triples = self.skipped_triples.saturating_add(skipped);
        self.unproven += u64::from(!proven);
    }
}

impl Harvest {
    /// A harvest of one query into N-Triples.
    pub fn new(endpoint: Endpoint, construct: Construct) -> Self {
        let (select, graph, deduplicate, format, sync, summary) = Default::default();
        Self {
            endpoint,
            construct,
            select,
            graph,
            batch_size: 100,
            page_size: 10_000,
            concurrency: 2,
            deduplicate,
            format,
            sync,
            summary,
        }
    }

    /// Runs the `CONSTRUCT` for the rows of this query, which go into it as `VALUES`.
    pub fn select(self, select: Select) -> Self {
        Self { select: Some(select), ..self }
    }

    /// Runs both queries on this named graph alone.
    pub fn graph(self, iri: impl Into<String>) -> Self {
        Self { graph: Some(iri.into()), ..self }
    }

    /// The most rows in one `CONSTRUCT`, 100 by default and at least 1.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: rows.max(1), ..self }
    }

    /// The rows asked for in one page of the `SELECT`, 10,000 by default and at least 1.
    pub fn page_size(self, rows: usize) -> Self {
        Self { page_size: rows.max(1), ..self }
    }

    /// The most queries in progress, 2 by default and at least 1.
    pub fn concurrency(self, queries: usize) -> Self {
        Self { concurrency: queries.max(1), ..self }
    }

    /// Whether to write each triple only once, at the cost of memory for each.
    pub fn deduplicate(self, deduplicate: bool) -> Self {
        Self { deduplicate, ..self }
    }

    /// What to write.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Whether a file and its checkpoint outlive a loss of power, at the cost of waiting for the disk.
    pub fn sync(self, sync: bool) -> Self {
        Self { sync, ..self }
    }

    /// Whether a harvest into `path` has left work behind that can be resumed.
    pub fn is_unfinished(path: &Path) -> bool {
        Checkpoint::exists(path)
    }

    /// What it has done so far.
    pub fn progress(&self) -> Summary {
        *self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes each response as soon as it has been checked.
    ///
    /// # Errors
    ///
    /// If any part cannot be had whole. What was written before is then not all.
    pub async fn to_writer(&self, writer: impl Write + Send + 'static) -> Result<Summary, Error> {
        let sink = Sink::to_writer(Box::new(writer), self.formatter(), self.deduplicate);
        self.run(Plan::of(self)?, sink, Done::default()).await
    }

    /// Writes a file that appears only when it is complete. Until then the work is kept beside it,
    /// in `.part` and `.checkpoint`, from which a run with `resume` goes on.
    ///
    /// # Errors
    ///
    /// If any part cannot be had whole, or there is a checkpoint that this run cannot resume.
    pub async fn to_file(&self, path: &Path, resume: bool) -> Result<Summary, Error> {
        let plan = Plan::of(self)?;
        let (checkpoint, done) = Checkpoint::open(path, &self.job(), resume, self.sync)?;
        if self.endpoint.reading.verify && done.has_unverified {
            let problem = "the part that is done was not verified; resume without verifying, or remove the .part and .checkpoint files to start again";
            return Err(Error::new(ErrorKind::Usage, problem).mended_by(Mend::DoNotVerify));
        }
        let sink = Sink::to_file(checkpoint, self.formatter(), self.deduplicate)?;
        self.run(plan, sink, done).await
    }

    fn formatter(&self) -> Formatter {
        Formatter::new(self.format, self.graph.as_deref())
    }

    /// What makes two runs the same harvest. Checkpoints hold a hash of it, so it must stay as it is.
    fn job(&self) -> String {
        let (url, select) = (&self.endpoint.url, self.select.as_ref().map(|it| &it.text));
        let address = (url.scheme(), &url[url::Position::BeforeHost..]);
        serde_json::json!([address, self.construct.text, select, self.graph, self.deduplicate])
            .to_string()
    }
}
