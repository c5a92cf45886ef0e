//! `SELECT` results in JSON. sparesults is not used, since it refuses Virtuoso's blank nodes.

use std::collections::HashMap;
use std::io::Read;

use oxrdf::{Literal, NamedNode};
use redial::{DEFAULT_BODY_LIMIT, Response, Streaming};
use serde::Deserialize;

use super::{Reader, body_error, decoded, is_gzipped, signs};
use crate::{Error, ErrorKind};

pub(crate) struct Rows;

#[derive(Deserialize)]
struct Document {
    results: Results,
}

#[derive(Deserialize)]
struct Results {
    bindings: Vec<Row>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Row(HashMap<String, Term>);

#[derive(Debug, Deserialize)]
struct Term {
    r#type: String,
    value: String,
    datatype: Option<String>,
    #[serde(rename = "xml:lang")]
    language: Option<String>,
}

impl Reader for Rows {
    type Output = Vec<Row>;

    const ACCEPT: &'static str = "application/sparql-results+json";

    async fn read(&mut self, response: &mut Response<Streaming>) -> Result<Vec<Row>, Error> {
        if let Some(other) = response
            .header("content-type")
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
        serde_json::from_slice::<Document>(&body).map(|it| it.results.bindings).map_err(|error| {
            let tail = String::from_utf8_lossy(&body[body.len().saturating_sub(32 << 10)..]);
            signs::after_syntax_error(&tail).unwrap_or_else(|| broken(&error))
        })
    }
}

impl Row {
    pub(crate) fn number(&self, variable: &str) -> Option<u64> {
        self.0.get(variable)?.value.parse().ok()
    }

    /// Its values as they are written in `VALUES`, or why they cannot be.
    pub(crate) fn as_values(&self, variables: &[String]) -> Result<String, String> {
        if !variables.iter().any(|variable| self.0.contains_key(variable)) {
            return Err("binds no variable, and so would match everything".into());
        }
        let terms =
            variables.iter().map(|name| self.0.get(name).map_or(Ok("UNDEF".into()), Term::escaped));
        Ok(terms.collect::<Result<Vec<_>, _>>()?.join(" "))
    }
}

impl Term {
    fn escaped(&self) -> Result<String, String> {
        let iri = |text: &str| {
            NamedNode::new(text)
                .map_err(|error| format!("holds the invalid IRI {text:?} ({error})"))
        };
        let literal = match (self.r#type.as_str(), &self.language, &self.datatype) {
            ("uri", ..) => return Ok(iri(&self.value)?.to_string()),
            ("literal" | "typed-literal", Some(tag), _) => {
                Literal::new_language_tagged_literal(&self.value, tag)
                    .map_err(|_| format!("holds the invalid language tag {tag:?}"))?
            }
            ("literal" | "typed-literal", None, Some(datatype)) => {
                Literal::new_typed_literal(&self.value, iri(datatype)?)
            }
            ("literal" | "typed-literal", None, None) => Literal::new_simple_literal(&self.value),
            _ => return Err("holds a blank node, which cannot be named in a query".into()),
        };
        // Some servers resolve \u before they parse, even after an escaped backslash.
        Ok(literal.to_string().replace("\\\\u", "\\\\\\u0075").replace("\\\\U", "\\\\\\u0055"))
    }
}
