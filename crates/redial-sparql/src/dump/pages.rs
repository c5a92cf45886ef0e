//! Asks for the triples that a pattern matches, with as many digits as the server gives.

use crate::answer::EXACT;
use crate::endpoint::Fallback;
use crate::{Endpoint, Error, ErrorKind, Graph};

/// A `CONSTRUCT` with one triple for each solution.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    /// Binds `?s`, `?p` and `?o`.
    pattern: &'a str,
    /// The variable that is written as the predicate.
    predicate: &'a str,
    /// `LIMIT` and `OFFSET`.
    slice: Option<(u64, u64)>,
}

impl<'a> Page<'a> {
    pub(super) fn all(pattern: &'a str) -> Self {
        Self { pattern, predicate: "?p", slice: None }
    }

    pub(super) fn slice(self, limit: u64, offset: u64) -> Self {
        Self { slice: Some((limit, offset)), ..self }
    }

    pub(super) fn with_predicate(self, predicate: &'a str) -> Self {
        Self { predicate, ..self }
    }

    fn query(&self, as_text: bool) -> String {
        let slice = self
            .slice
            .map(|(limit, offset)| format!(" LIMIT {limit} OFFSET {offset}"))
            .unwrap_or_default();
        let predicate = self.predicate;
        if !as_text {
            return format!(
                "CONSTRUCT {{ ?s {predicate} ?o }} WHERE {{ {} }}{slice}",
                self.pattern
            );
        }
        let xsd = "http://www.w3.org/2001/XMLSchema#";
        format!(
            "CONSTRUCT {{ ?s {predicate} ?exact }} WHERE {{ {} BIND(IF(isNumeric(?o) && DATATYPE(?o) IN (<{xsd}double>, <{xsd}float>), \
             STRDT(STR(?o), IRI(CONCAT(\"{EXACT}\", STR(DATATYPE(?o))))), ?o) AS ?exact) }}{slice}",
            self.pattern
        )
    }
}

impl Endpoint {
    /// Fetches a page. Virtuoso rounds floats to six digits, but gives 16 through `STR`. The `STR`
    /// query takes twice as long, so it is sent only after an answer turns out to have floats.
    pub(super) async fn read(&self, page: Page<'_>, fallback: Fallback) -> Result<Graph, Error> {
        let graph = self.graph(&page.query(false), fallback).await?;
        if graph.has_floats && self.rounds_floats().await? {
            return self.graph(&page.query(true), fallback).await;
        }
        Ok(graph)
    }

    /// Like [`read`](Self::read), with `None` for a query that is too much.
    pub(super) async fn try_to_read(&self, page: Page<'_>) -> Result<Option<Graph>, Error> {
        match self.read(page, Fallback::Smaller).await {
            Err(error) if error.kind() == ErrorKind::TooMuch => Ok(None),
            graph => graph.map(Some),
        }
    }
}
