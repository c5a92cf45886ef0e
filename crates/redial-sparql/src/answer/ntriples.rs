//! Writes N-Triples. oxrdf's `Display` does the same a character at a time, which is slow.

use std::io::Write;

use oxrdf::vocab::xsd;
use oxrdf::{LiteralRef, QuadRef, TermRef};

/// A datatype prefix that keeps a server from rounding a number. It is stripped from the output.
pub(crate) const EXACT: &str = "urn:redial:exact:";

/// `scope` prefixes each blank node label, so that labels from different responses cannot collide.
pub(super) fn write(quad: QuadRef<'_>, scope: &str, out: &mut Vec<u8>) {
    for term in [quad.subject.into(), quad.predicate.into(), quad.object] {
        match term {
            TermRef::NamedNode(node) => write_iri(node.as_str(), out),
            TermRef::BlankNode(node) => write_label(node.as_str(), scope, out),
            TermRef::Literal(literal) => write_literal(literal, out),
        }
        out.push(b' ');
    }
    out.extend_from_slice(b".\n");
}

fn write_iri(iri: &str, out: &mut Vec<u8>) {
    out.push(b'<');
    out.extend_from_slice(iri.as_bytes());
    out.push(b'>');
}

pub(super) fn write_label(label: &str, scope: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(scope.as_bytes());
    for byte in label.bytes() {
        match byte {
            _ if byte.is_ascii_alphanumeric() => out.push(byte),
            _ => drop(write!(out, "_{byte:02x}")),
        }
    }
}

pub(super) fn write_string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, 0..0x20 | b'"' | b'\\' | 0x7f))
    {
        out.extend_from_slice(&rest[..at]);
        match rest[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => drop(write!(out, "\\u{byte:04X}")),
        }
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

fn write_literal(literal: LiteralRef<'_>, out: &mut Vec<u8>) {
    write_string(literal.value(), out);
    if let Some(language) = literal.language() {
        out.push(b'@');
        out.extend_from_slice(language.as_bytes());
    } else if literal.datatype() != xsd::STRING {
        out.extend_from_slice(b"^^");
        let datatype = literal.datatype().as_str();
        write_iri(datatype.strip_prefix(EXACT).unwrap_or(datatype), out);
    }
}
