//! Many queries into one result.

mod batches;
mod pager;
mod plan;
mod run;

use std::io::Write;
use std::path::Path;

use self::plan::Plan;
use crate::output::{Checkpoint, Done, Formatter, Sink};
use crate::summary::Progress;
use crate::{Construct, Endpoint, Error, ErrorKind, Format, Mend, Select, Summary};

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
    bindings: Vec<(String, oxrdf::Term)>,
    blank_node_depth: usize,
    min_triples: u64,
    batch_size: usize,
    page_size: Option<usize>,
    concurrency: usize,
    deduplicate: bool,
    format: Format,
    sync: bool,
    progress: Progress,
}

impl Harvest {
    /// A harvest of one query into N-Triples.
    pub fn new(endpoint: Endpoint, construct: Construct) -> Self {
        Self {
            endpoint,
            construct,
            select: None,
            graph: None,
            bindings: Vec::new(),
            blank_node_depth: 0,
            min_triples: 0,
            batch_size: 100,
            page_size: None,
            concurrency: 2,
            deduplicate: false,
            format: Format::NTriples,
            sync: false,
            progress: Progress::default(),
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

    /// Puts an IRI or a literal in place of a variable, which is named without its `?`.
    pub fn bind(mut self, variable: impl Into<String>, term: impl Into<oxrdf::Term>) -> Self {
        self.bindings.push((variable.into(), term.into()));
        self
    }

    /// Also fetches the triples of blank node objects, down to this depth, which is at most 32.
    pub fn blank_nodes(self, depth: usize) -> Self {
        Self { blank_node_depth: depth, ..self }
    }

    /// Fails, and leaves a file as it was, if there are fewer triples than this.
    pub fn min_triples(self, triples: u64) -> Self {
        Self { min_triples: triples, ..self }
    }

    /// The most rows in one `CONSTRUCT`, 100 by default and at least 1.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: rows.max(1), ..self }
    }

    /// The rows asked for in one page of the `SELECT`, at least 1. Without this, all are asked
    /// for at once, and pages of 10,000 follow only if a `COUNT` says that there are more.
    pub fn page_size(self, rows: usize) -> Self {
        Self { page_size: Some(rows.max(1)), ..self }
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

    /// Whether a harvest or a dump into `path` has left work behind that can be resumed.
    pub fn is_unfinished(path: &Path) -> bool {
        Checkpoint::exists(path)
    }

    /// What it has done so far.
    pub fn progress(&self) -> Summary {
        self.progress.get()
    }

    /// Writes each response as soon as it has been checked.
    ///
    /// # Errors
    ///
    /// If any part cannot be fetched completely. The output so far is then incomplete.
    pub async fn to_writer(&self, writer: impl Write + Send + 'static) -> Result<Summary, Error> {
        let sink = Sink::to_writer(Box::new(writer), self.formatter(), self.deduplicate);
        self.run(Plan::of(self)?, sink, Done::default()).await
    }

    /// Writes a file that appears only when it is complete. Until then the work is kept beside it,
    /// in `.part` and `.checkpoint`, from which a run with `resume` goes on. A name that ends in
    /// `.gz` gets gzip.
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
        Formatter::new(self.format, self.graph.as_deref(), self.construct.prefixes())
    }

    /// Identifies a harvest for resuming. Checkpoints store its hash, so the format must not
    /// change.
    fn job(&self) -> String {
        let (address, select) = (self.endpoint.address(), self.select.as_ref().map(|it| &it.text));
        let mut job =
            serde_json::json!([address, self.construct.text, select, self.graph, self.deduplicate])
                .to_string();
        job.extend(self.bindings.iter().map(|(variable, term)| format!(" ?{variable} {term}")));
        job.extend(
            (self.blank_node_depth > 0).then(|| format!(" depth {}", self.blank_node_depth)),
        );
        job
    }
}
