//! A value in a row, exactly as the server gave it.

use std::io::Write;

use oxrdf::vocab::xsd;
use oxrdf::{NamedNodeRef, TermRef};
use serde::{Deserialize, Serialize};

use super::{ntriples, validity};

#[derive(Debug, Hash, Deserialize, Serialize)]
pub(crate) struct Term {
    #[serde(rename = "type")]
    pub(crate) kind: TermKind,
    pub(crate) value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    datatype: Option<String>,
    #[serde(rename = "xml:lang", skip_serializing_if = "Option::is_none")]
    language: Option<String>,
    #[serde(rename = "its:dir", skip_serializing)]
    direction: Option<String>,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum TermKind {
    #[serde(rename = "uri")]
    Iri,
    #[serde(rename = "literal", alias = "typed-literal")]
    Literal,
    #[serde(rename = "bnode")]
    Blank,
}

/// Why a term or a row cannot go into a query.
pub(crate) enum Unsendable {
    Blank,
    /// The reason, worded to complete a sentence that starts "the row".
    Invalid(String),
}

impl Term {
    /// A floating-point number, which a server may round when it writes it.
    pub(crate) fn is_float(&self) -> bool {
        self.datatype.as_deref().is_some_and(|it| xsd::DOUBLE == it || xsd::FLOAT == it)
    }

    pub(super) fn is_rdf_12(&self) -> bool {
        self.direction.is_some()
    }

    /// Writes it as in N-Triples. What is not allowed in an IRI is escaped.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self.kind {
            TermKind::Iri => write_iri(&self.value, out),
            TermKind::Blank => ntriples::write_label(&self.value, "_:b", out),
            TermKind::Literal => {
                ntriples::write_string(&self.value, out);
                if let Some(tag) = self.language.as_ref().filter(|tag| !tag.is_empty()) {
                    out.push(b'@');
                    out.extend(tag.bytes().filter(u8::is_ascii_graphic));
                } else if let Some(datatype) = &self.datatype {
                    // Virtuoso distinguishes "s" from "s"^^xsd:string, so xsd:string is written
                    // too.
                    out.extend_from_slice(b"^^");
                    write_iri(datatype, out);
                }
            }
        }
    }

    /// As it is written in a query.
    pub(crate) fn in_query(&self) -> Result<String, Unsendable> {
        let iri = match self.kind {
            TermKind::Blank => return Err(Unsendable::Blank),
            TermKind::Iri => Some(&self.value),
            TermKind::Literal => self.datatype.as_ref(),
        };
        if let Some((iri, Err(error))) = iri.map(|iri| (iri, NamedNodeRef::new(iri))) {
            return Err(Unsendable::Invalid(format!("holds the invalid IRI {iri:?} ({error})")));
        }
        if let Some(tag) = self.language.as_ref().filter(|tag| !validity::is_language_tag(tag)) {
            return Err(Unsendable::Invalid(format!("holds the invalid language tag {tag:?}")));
        }
        let mut written = Vec::new();
        self.write(&mut written);
        // Some servers resolve \u before they parse, even after an escaped backslash.
        Ok(String::from_utf8_lossy(&written)
            .replace("\\\\u", "\\\\\\u0075")
            .replace("\\\\U", "\\\\\\u0055"))
    }
}

impl From<TermRef<'_>> for Term {
    fn from(term: TermRef<'_>) -> Self {
        let (kind, value, datatype, language) = match term {
            TermRef::NamedNode(node) => (TermKind::Iri, node.as_str(), None, None),
            TermRef::BlankNode(node) => (TermKind::Blank, node.as_str(), None, None),
            TermRef::Literal(literal) => {
                let datatype = Some(literal.datatype()).filter(|it| *it != xsd::STRING);
                (TermKind::Literal, literal.value(), datatype, literal.language())
            }
        };
        let datatype = datatype.map(|iri| iri.as_str().to_owned());
        Self {
            kind,
            value: value.into(),
            datatype,
            language: language.map(str::to_owned),
            direction: None,
        }
    }
}

fn write_iri(iri: &str, out: &mut Vec<u8>) {
    out.push(b'<');
    for byte in iri.bytes() {
        match byte {
            ..=b' ' | b'<' | b'>' | b'"' | b'\\' => drop(write!(out, "\\u{byte:04X}")),
            _ => out.push(byte),
        }
    }
    out.push(b'>');
}
