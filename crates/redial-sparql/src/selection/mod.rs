//! All rows of a `SELECT`, as a table.

mod format;
mod pages;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use redial_journal::Draft;
use tokio::task::spawn_blocking;

pub use self::format::TableFormat;
pub(crate) use self::pages::Pages;
use crate::answer::{Row, Term};
use crate::summary::Progress;
use crate::{Endpoint, Error, Select, Summary};

/// A `SELECT` that is written out whole, past a cap, with its order and its duplicates.
///
/// The rows are checked against a `COUNT`. Clones share their [`progress`](Self::progress).
///
/// ```no_run
/// # async fn run(endpoint: redial_sparql::Endpoint) -> Result<(), Box<dyn std::error::Error>> {
/// let select = "SELECT ?type (COUNT(*) AS ?n) { ?s a ?type } GROUP BY ?type".parse()?;
/// redial_sparql::Selection::new(endpoint, select).to_file("types.csv".as_ref()).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Selection {
    endpoint: Endpoint,
    select: Select,
    graph: Option<String>,
    format: TableFormat,
    progress: Progress,
}

impl Selection {
    /// The rows of this query, as CSV.
    pub fn new(endpoint: Endpoint, select: Select) -> Self {
        Self {
            endpoint,
            select,
            graph: None,
            format: TableFormat::Csv,
            progress: Progress::default(),
        }
    }

    /// Runs the query on this named graph alone.
    pub fn graph(self, iri: impl Into<String>) -> Self {
        Self { graph: Some(iri.into()), ..self }
    }

    /// What to write.
    pub fn format(self, format: TableFormat) -> Self {
        Self { format, ..self }
    }

    /// What it has done so far.
    pub fn progress(&self) -> Summary {
        self.progress.get()
    }

    /// Writes the table once all of it has come.
    ///
    /// # Errors
    ///
    /// If it cannot be had whole. Nothing is written then.
    pub async fn to_writer(
        &self,
        mut writer: impl Write + Send + 'static,
    ) -> Result<Summary, Error> {
        let mut spool = self.spool().await?;
        let copy = move || io::copy(&mut spool, &mut writer).and_then(|_| writer.flush());
        spawn_blocking(copy).await.map_err(io::Error::other)??;
        Ok(self.progress())
    }

    /// Writes a file that appears only when it is complete.
    ///
    /// # Errors
    ///
    /// If it cannot be had whole. A file of that name is then as it was.
    pub async fn to_file(&self, path: &Path) -> Result<Summary, Error> {
        let (mut spool, mut draft) = (self.spool().await?, Draft::new(path)?);
        let copy = move || io::copy(&mut spool, &mut draft).and_then(|_| draft.commit(true));
        spawn_blocking(copy).await.map_err(io::Error::other)??;
        Ok(self.progress())
    }

    async fn spool(&self) -> Result<File, Error> {
        let select = match &self.graph {
            Some(graph) => self.select.in_graph(graph)?,
            None => self.select.clone(),
        };
        let mut spool = tempfile::tempfile_in(&self.endpoint.reading.spool_folder)?;
        let endpoint = self.endpoint.for_job();
        let mut pages = Pages::start(&endpoint, select).await?;
        let mut with_floats = 0;
        spool.write_all(&self.format.header(pages.variables()))?;
        while let Some(rows) = pages.next().await? {
            for row in rows.chunks(ROWS_IN_A_WRITE) {
                spool.write_all(&self.format.rows(pages.variables(), row)?)?;
            }
            with_floats += u64::from(rows.iter().flat_map(Row::terms).any(Term::is_float));
            self.progress.update(|summary| *summary = pages.summary());
        }
        if with_floats > 0 && endpoint.rounds_floats().await? {
            self.progress.update(|summary| summary.rounded = with_floats);
        }
        spool.rewind()?;
        Ok(spool)
    }
}

/// Keeps a page's text from being in memory all at once.
const ROWS_IN_A_WRITE: usize = 1000;
