//! Asks for the triples that a pattern matches, with as many digits as the server gives.

use futures_util::TryStreamExt;
use tokio::sync::OnceCell;

use crate::answer::EXACT;
use crate::endpoint::Fallback;
use crate::{Endpoint, Error, ErrorKind, Graph};

/// Has more digits than a server that rounds will write.
const LONG_NUMBER: f64 = 0.123456789;

/// A `CONSTRUCT` with one triple for each solution.
pub(super) struct Page<'a> {
    /// Binds `?s`, `?p` and `?o`.
    pub(super) pattern: &'a str,
    /// `LIMIT` and `OFFSET`.
    pub(super) slice: Option<(u64, u64)>,
}

impl Page<'_> {
    fn query(&self, as_text: bool) -> String {
        let slice = self
            .slice
            .map(|(limit, offset)| format!(" LIMIT {limit} OFFSET {offset}"))
            .unwrap_or_default();
        if !as_text {
            return format!("CONSTRUCT {{ ?s ?p ?o }} WHERE {{ {} }}{slice}", self.pattern);
        }
        let xsd = "http://www.w3.org/2001/XMLSchema#";
        format!(
            "CONSTRUCT {{ ?s ?p ?exact }} WHERE {{ {} BIND(IF(isNumeric(?o) && DATATYPE(?o) IN (<{xsd}double>, <{xsd}float>), \
             STRDT(STR(?o), IRI(CONCAT(\"{EXACT}\", STR(DATATYPE(?o))))), ?o) AS ?exact) }}{slice}",
            self.pattern
        )
    }
}

pub(super) struct Reader {
    pub(super) endpoint: Endpoint,
    rounds_floats: OnceCell<bool>,
}

impl Reader {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, rounds_floats: OnceCell::new() }
    }

    /// Virtuoso writes six digits of a floating-point number, but 16 in its `STR`. That form costs
    /// it twice the time, so only an answer with such numbers is asked for again.
    pub(super) async fn read(&self, page: Page<'_>, fallback: Fallback) -> Result<Graph, Error> {
        let graph = self.endpoint.graph(&page.query(false), fallback).await?;
        if graph.has_floats
            && *self.rounds_floats.get_or_try_init(|| self.try_a_long_number()).await?
        {
            return self.endpoint.graph(&page.query(true), fallback).await;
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

    async fn try_a_long_number(&self) -> Result<bool, Error> {
        let query = format!(
            "CONSTRUCT {{ <urn:redial:s> <urn:redial:p> ?o }} WHERE {{ VALUES ?o {{ {LONG_NUMBER}e0 }} }}"
        );
        let triple =
            self.endpoint.graph(&query, Fallback::None).await?.triples().try_next().await?;
        Ok(
            matches!(triple.map(|it| it.object), Some(oxrdf::Term::Literal(number)) if number.value().parse() != Ok(LONG_NUMBER)),
        )
    }
}
