//! Parses a response into a temporary file of N-Triples.

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};

use oxrdfio::{RdfParseError, RdfParser};
use redial::Bytes;
use tokio::sync::mpsc;

use super::terms::{self, Invalid};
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
    lines_before: usize,
}

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        if self.bytes.len() > 8 * CONTEXT {
            let old = self.bytes.len() - 2 * CONTEXT;
            self.lines_before += memchr::memchr_iter(b'\n', &self.bytes[..old]).count();
            self.bytes.drain(..old);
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
    let mut body = Tail { reader: decoded(download, gzipped), bytes: Vec::new(), lines_before: 0 };
    let mut graph = Graph::empty(tempfile::tempfile_in(&reading.spool_folder)?);
    let scope = format!("_:b{:x}_", fastrand::u64(..));
    let (mut lines, mut seen) = (Vec::with_capacity(2 * WRITE_BYTES), HashSet::new());

    let mut fault = None;
    // Strict parsing is slower, and would drop the good triples that share a statement with a bad one.
    for quad in parser.lenient().for_reader(&mut body) {
        let Ok(quad) = quad.map_err(|error| fault = Some(Fault::Syntax(error))) else { break };
        let start = lines.len();
        ntriples::write(quad.as_ref(), &scope, &mut lines);
        if reading.verify {
            seen.insert(fingerprint(&lines[start..]));
        }
        if let Err(term) = terms::check(quad.as_ref()) {
            if !reading.skip_invalid {
                fault = Some(Fault::Term(term));
                break;
            }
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
        return Err(explain(fault, &body, graph.len + 1));
    }
    signs::in_closing_comments(&String::from_utf8_lossy(&body.bytes)).map_or(Ok(()), Err)?;
    graph.spool.write_all(&lines)?;
    graph.spool.rewind()?;
    graph.distinct = seen.len() as u64;
    Ok(graph)
}

enum Fault {
    Syntax(RdfParseError),
    Term(Invalid),
}

fn explain(fault: Fault, body: &Tail<impl Read>, triple: u64) -> Error {
    let text = String::from_utf8_lossy(&body.bytes);
    match (signs::after_syntax_error(&text), fault) {
        (Some(error), _) => error,
        (None, Fault::Syntax(error)) => Error::new(
            ErrorKind::Broken,
            format!("the result is cut short or broken: {}", signs::excerpt(&error.to_string())),
        ),
        (None, Fault::Term(Invalid { written, why })) => {
            let line = text
                .find(&written)
                .map(|at| body.lines_before + text[..at].matches('\n').count() + 1);
            let (line, written) = (
                line.map(|line| format!(", on line {line},")).unwrap_or_default(),
                signs::excerpt(&written),
            );
            let message = format!(
                "triple {triple} of the result{line} holds {written}, which is invalid ({why})"
            );
            Error::new(ErrorKind::InvalidTerm, message)
                .and("--skip-invalid leaves such triples out")
        }
    }
}
