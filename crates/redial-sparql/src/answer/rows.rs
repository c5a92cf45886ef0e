//! `SELECT` results in JSON. sparesults is not used, since it refuses Virtuoso's blank nodes.

use std::collections::HashMap;
use std::io::Read;

use redial::{DEFAULT_BODY_LIMIT, Response, Streaming};
use serde::Deserialize;

use super::{Reader, Term, TermKind, Unsendable, body_error, decoded, is_gzipped, signs};
use crate::{Error, ErrorKind, short_hash};

#[derive(Clone, Copy)]
pub(crate) struct Rows;

/// One answer to a `SELECT`.
pub(crate) struct Table {
    pub(crate) variables: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// Whether the row count or a header suggests that the server capped the result.
    pub(crate) looks_capped: bool,
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    head: Head,
    results: Results,
}

#[derive(Default, Deserialize)]
struct Head {
    #[serde(default)]
    vars: Vec<String>,
}

#[derive(Deserialize)]
struct Results {
    bindings: Vec<Row>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Row(HashMap<String, Term>);

impl Reader for Rows {
    type Output = Table;

    const ACCEPT: &'static str = "application/sparql-results+json";

    async fn read(&mut self, response: &mut Response<Streaming>) -> Result<Table, Error> {
        if let Some(other) = response
            .header("content-type")
            .map(str::to_ascii_lowercase)
            .filter(|it| !it.contains("json") && !it.starts_with("text/plain"))
        {
            return Err(Error::new(
                ErrorKind::WrongType,
                format!("the SELECT was answered with {other}, and not JSON"),
            ));
        }
        let too_large = || Error::new(ErrorKind::TooMuch, "a page of the SELECT is over 64 MiB");
        let (mut sent, mut body) = (Vec::new(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| body_error(&error))? {
            sent.extend_from_slice(&chunk);
            if sent.len() > DEFAULT_BODY_LIMIT {
                return Err(too_large());
            }
        }
        let broken = |error: &dyn std::error::Error| {
            Error::new(ErrorKind::Broken, format!("the SELECT's result is broken: {error}"))
        };
        let mut decoder =
            decoded(&sent[..], is_gzipped(response)).take(DEFAULT_BODY_LIMIT as u64 + 1);
        if decoder.read_to_end(&mut body).map_err(|error| broken(&error))? > DEFAULT_BODY_LIMIT {
            return Err(too_large());
        }
        let Document { head, results } = serde_json::from_slice(&body).map_err(|error| {
            if error.is_data() && has_triple_term(&body) {
                return signs::rdf_12();
            }
            let tail = String::from_utf8_lossy(&body[body.len().saturating_sub(32 << 10)..]);
            signs::after_syntax_error(&tail).unwrap_or_else(|| broken(&error))
        })?;
        let rows = results.bindings;
        if rows.iter().flat_map(Row::terms).any(Term::is_rdf_12) {
            return Err(signs::rdf_12());
        }
        let size = rows.len() as u64;
        let looks_capped = signs::is_usual_cap(size)
            || signs::stated_cap(response.headers(), size, None).is_some();
        Ok(Table { variables: head.vars, rows, looks_capped })
    }
}

/// Whether a result that failed to deserialize is valid JSON with an RDF 1.2 triple term.
fn has_triple_term(body: &[u8]) -> bool {
    let document: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let rows = document["results"]["bindings"].as_array().into_iter().flatten();
    rows.filter_map(|row| row.as_object()).flatten().any(|(_, term)| term["type"] == "triple")
}

impl Row {
    pub(crate) fn get(&self, variable: &str) -> Option<&Term> {
        self.0.get(variable)
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.values()
    }

    /// A hash of the row that is the same in every response, since it ignores blank node labels.
    pub(crate) fn likeness(&self) -> u64 {
        let cells = self.0.iter().map(|(variable, term)| {
            short_hash((variable, Some(term).filter(|it| it.kind != TermKind::Blank)))
        });
        cells.fold(0, u64::wrapping_add)
    }

    /// Its values as they are written in `VALUES`.
    pub(crate) fn as_values(&self, variables: &[String]) -> Result<String, Unsendable> {
        if !variables.iter().any(|variable| self.0.contains_key(variable)) {
            return Err(Unsendable::Invalid(
                "binds no variable, and so would match everything".into(),
            ));
        }
        let terms =
            variables.iter().map(|name| self.get(name).map_or(Ok("UNDEF".into()), Term::in_query));
        Ok(terms.collect::<Result<Vec<_>, _>>()?.join(" "))
    }
}
