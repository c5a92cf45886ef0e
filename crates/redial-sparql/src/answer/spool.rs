//! Parses a response on one thread, while another checks it and writes it to a temporary file.

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use oxrdf::Quad;
use oxrdfio::{RdfFormat, RdfParseError, RdfParser};

use super::readers::{CONTEXT, Download, Tail};
use super::terms::{self, Invalid};
use super::{Reading, decoded, ntriples, signs};
use crate::{Error, ErrorKind, Graph, fingerprint};

/// The triples that the parser hands over at a time.
const BATCH: usize = 512;

const WRITE_BYTES: usize = 256 << 10;

pub(super) fn fill(
    parser: RdfParser,
    download: Download,
    gzipped: bool,
    reading: &Reading,
) -> Result<Graph, Error> {
    let mut body = Tail::new(decoded(download, gzipped));
    let is_xml = parser.format() == RdfFormat::RdfXml;
    let (written, syntax_error) = thread::scope(|scope| {
        let (batches, to_write) = sync_channel(2);
        let writer = scope.spawn(|| write(to_write, reading));
        let syntax_error = parse(parser, &mut body, batches).err();
        (writer.join().unwrap_or_else(|panic| resume_unwind(panic)), syntax_error)
    });

    let (graph, invalid) = written?;
    if graph.is_empty()
        && let Some(error) = signs::in_empty_result(&String::from_utf8_lossy(&body.head))
    {
        return Err(error);
    }
    if let Some(fault) = invalid.map(Fault::Term).or(syntax_error.map(Fault::Syntax)) {
        let _ = io::copy(&mut body.by_ref().take(CONTEXT as u64), &mut io::sink());
        return Err(explain(fault, &body, graph.len + 1));
    }
    let tail = String::from_utf8_lossy(&body.bytes[body.bytes.len().saturating_sub(CONTEXT)..]);
    let sign = match is_xml {
        true => signs::in_unclosed_xml(&String::from_utf8_lossy(&body.head), &tail),
        false => signs::in_closing_comments(&tail),
    };
    sign.map_or(Ok(graph), Err)
}

/// Strict parsing is slower, and would drop the good triples that share a statement with a bad one.
fn parse(
    parser: RdfParser,
    body: impl Read,
    batches: SyncSender<Vec<Quad>>,
) -> Result<(), RdfParseError> {
    let mut quads = parser.lenient().for_reader(body);
    loop {
        let mut batch = Vec::with_capacity(BATCH);
        let parsed =
            quads.by_ref().take(BATCH).try_for_each(|quad| quad.map(|quad| batch.push(quad)));
        if (batch.len() < BATCH) | batches.send(batch).is_err() {
            return parsed;
        }
    }
}

/// Stops at the first invalid term, unless those are skipped.
fn write(batches: Receiver<Vec<Quad>>, reading: &Reading) -> io::Result<(Graph, Option<Invalid>)> {
    let mut graph = Graph::empty(tempfile::tempfile_in(&reading.spool_folder)?);
    let scope = format!("_:b{:x}_", fastrand::u64(..));
    let (mut lines, mut seen) = (Vec::with_capacity(2 * WRITE_BYTES), HashSet::new());
    for quad in batches.into_iter().flatten() {
        let start = lines.len();
        ntriples::write(quad.as_ref(), &scope, &mut lines);
        if reading.verify {
            seen.insert(fingerprint(&lines[start..]));
        }
        match terms::check(quad.as_ref()) {
            Ok(()) => graph.len += 1,
            Err(term) if !reading.skip_invalid => return Ok((graph, Some(term))),
            Err(_) => {
                lines.truncate(start);
                graph.skipped += 1;
            }
        }
        if lines.len() >= WRITE_BYTES {
            graph.spool.write_all(&lines)?;
            lines.clear();
        }
    }
    graph.spool.write_all(&lines)?;
    graph.spool.rewind()?;
    graph.distinct = seen.len() as u64;
    Ok((graph, None))
}

enum Fault {
    Syntax(RdfParseError),
    Term(Invalid),
}

fn explain(fault: Fault, body: &Tail<impl Read>, triple: u64) -> Error {
    let text = String::from_utf8_lossy(&body.bytes);
    // An IRI that runs over a line is one that error text has broken into.
    let is_whole_term = matches!(&fault, Fault::Term(term) if !term.written.contains('\n'));
    match (signs::after_syntax_error(&text).filter(|_| !is_whole_term), fault) {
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
