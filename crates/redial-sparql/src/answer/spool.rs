//! Parses a response into a temporary file of N-Triples.

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};

use oxrdf::{Literal, NamedNodeRef, QuadRef, TermRef};
use oxrdfio::{RdfParseError, RdfParser};
use redial::Bytes;
use tokio::sync::mpsc;

use super::{Reading, decoded, ntriples, signs};
use crate::{Error, ErrorKind, Graph, fingerprint};

const WRITE_BYTES: usize = 256 << 10;

/// How much text on each side of a syntax error is searched for the server's own words.
const CONTEXT: usize = 64 << 10;

/// The body, as it arrives from the task that downloads it.
pub(super) struct Download {
    chunks: mpsc::Receiver<Bytes>,
    chunk: Bytes,
}

impl Download {
    pub(super) fn new(chunks: mpsc::Receiver<Bytes>) -> Self {
        Self { chunks, chunk: Bytes::new() }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.chunk = chunk;
        }
        (&self.chunk.split_to(buffer.len().min(self.chunk.len()))[..]).read(buffer)
    }
}

/// Remembers the last bytes that were read through it.
struct Tail<R> {
    reader: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        if self.bytes.len() > 8 * CONTEXT {
            self.bytes.drain(..self.bytes.len() - 2 * CONTEXT);
        }
        self.bytes.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

pub(super) fn fill(
    parser: RdfParser,
    download: Download,
    gzipped: bool,
    reading: &Reading,
) -> Result<Graph, Error> {
    let mut body = Tail { reader: decoded(download, gzipped), bytes: Vec::new() };
    let mut graph = Graph::empty(tempfile::tempfile_in(&reading.spool_folder)?);
    let scope = format!("_:b{:x}_", fastrand::u64(..));
    let (mut lines, mut seen) = (Vec::with_capacity(2 * WRITE_BYTES), HashSet::new());

    // A strict parser would drop the good triples that share a statement with a bad one.
    let parser = if reading.skip_invalid { parser.lenient() } else { parser };
    let mut fault = None;
    for quad in parser.for_reader(&mut body) {
        let Ok(quad) = quad.map_err(|error| fault = Some(error)) else { break };
        let start = lines.len();
        ntriples::write(quad.as_ref(), &scope, &mut lines);
        if reading.verify {
            seen.insert(fingerprint(&lines[start..]));
        }
        if reading.skip_invalid && !is_valid(quad.as_ref()) {
            lines.truncate(start);
            graph.skipped += 1;
            continue;
        }
        graph.len += 1;
        if lines.len() >= WRITE_BYTES {
            graph.spool.write_all(&lines)?;
            lines.clear();
        }
    }

    if let Some(fault) = fault {
        let _ = io::copy(&mut body.by_ref().take(CONTEXT as u64), &mut io::sink());
        return Err(signs::after_syntax_error(&String::from_utf8_lossy(&body.bytes))
            .unwrap_or_else(|| explain(&fault)));
    }
    signs::in_closing_comments(&String::from_utf8_lossy(&body.bytes)).map_or(Ok(()), Err)?;
    graph.spool.write_all(&lines)?;
    graph.spool.rewind()?;
    graph.distinct = seen.len() as u64;
    Ok(graph)
}

fn explain(fault: &RdfParseError) -> Error {
    let message = signs::excerpt(&fault.to_string());
    let of_a_term = [
        "Invalid IRI",
        "No scheme found",
        "Invalid host",
        "Invalid character '",
        "error while parsing IRI",
        "language tag",
        "subtag",
    ];
    if of_a_term.iter().any(|words| message.contains(words)) {
        let error = Error::new(
            ErrorKind::InvalidTerm,
            format!("the result holds an invalid IRI or language tag: {message}"),
        );
        return error.and("--skip-invalid leaves such triples out");
    }
    Error::new(ErrorKind::Broken, format!("the result is cut short or broken: {message}"))
}

fn is_valid(quad: QuadRef<'_>) -> bool {
    let is_iri = |node: NamedNodeRef<'_>| NamedNodeRef::new(node.as_str()).is_ok();
    [quad.subject.into(), quad.predicate.into(), quad.object].into_iter().all(|term| match term {
        TermRef::NamedNode(node) => is_iri(node),
        TermRef::BlankNode(_) => true,
        TermRef::Literal(literal) => match literal.language() {
            Some(tag) => Literal::new_language_tagged_literal("", tag).is_ok(),
            None => is_iri(literal.datatype()),
        },
    })
}
