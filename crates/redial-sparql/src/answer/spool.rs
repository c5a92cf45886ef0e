//! Parses a response on one thread, while another checks its triples and writes them to the spool.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{mem, thread};

use oxrdf::TermRef;
use oxrdf::vocab::xsd;
use oxrdfio::{RdfFormat, RdfParseError, RdfParser};

use super::batch::Batch;
use super::blank_nodes::BlankNodes;
use super::readers::{CONTEXT, Download, Tail};
use super::validity::{self, Invalid};
use super::{ERROR_TEXT, Reading, decoded, ntriples, signs};
use crate::{Error, ErrorKind, Graph, Mend, fingerprint, short_hash};

/// How much is written to the spool at a time.
const BLOCK: usize = 256 << 10;

/// The most invalid triples whose hashes are kept for one response. No page of a dump has more.
const MOST_INVALID: usize = 100_000;

pub(super) fn fill(
    parser: RdfParser,
    download: Download,
    gzipped: bool,
    spool: File,
    reading: &Reading,
) -> Result<Graph, Error> {
    let mut body = Tail::new(decoded(download, gzipped));
    let is_xml = parser.format() == RdfFormat::RdfXml;
    let mut graph = Graph::empty(spool.try_clone()?);
    let fault = thread::scope(|scope| {
        let (batches, parsed) = sync_channel(2);
        let writer = scope.spawn(|| check_and_write(parsed, &spool, reading, &mut graph));
        let syntax = parse(parser, &mut body, batches).map(Fault::Syntax);
        // The parser runs ahead of the checks, so an invalid term precedes any syntax error.
        let term = writer.join().unwrap_or_else(|panic| resume_unwind(panic));
        term.map(|term| term.map(Fault::Term).or(syntax))
    })?;
    graph.spool.rewind()?;

    if graph.is_empty()
        && let Some(error) = signs::in_empty_result(&String::from_utf8_lossy(&body.head))
    {
        return Err(error);
    }
    if let Some(fault) = fault {
        let more = if fault.is_whole_term() { CONTEXT } else { ERROR_TEXT };
        let _ = io::copy(&mut body.by_ref().take(more as u64), &mut io::sink());
        return Err(explain(fault, &body, graph.len + 1));
    }
    let tail = String::from_utf8_lossy(&body.bytes[body.bytes.len().saturating_sub(CONTEXT)..]);
    let sign = match is_xml {
        true => signs::in_unclosed_xml(&String::from_utf8_lossy(&body.head), &tail),
        false => signs::in_closing_comments(&tail),
    };
    sign.map_or(Ok(graph), Err)
}

/// Stops at a syntax error, or when the writer thread has stopped.
fn parse(parser: RdfParser, body: impl Read, batches: SyncSender<Batch>) -> Option<RdfParseError> {
    let (mut batch, mut fault) = (Batch::new(), None);
    // Strict parsing is slower, and would drop the good triples in a statement with a bad one.
    for quad in parser.lenient().for_reader(body) {
        match quad {
            Ok(quad) => batch.push(quad.as_ref()),
            Err(error) => {
                fault = Some(error);
                break;
            }
        }
        if batch.is_full() {
            batches.send(mem::replace(&mut batch, Batch::new())).ok()?;
        }
    }
    batches.send(batch).ok().and(fault)
}

/// Stops at the first invalid term, unless those are skipped.
fn check_and_write(
    batches: Receiver<Batch>,
    mut spool: &File,
    reading: &Reading,
    graph: &mut Graph,
) -> io::Result<Option<Invalid>> {
    let scope = match reading.labels_are_stable {
        true => "_:b".into(),
        false => format!("_:b{:x}_", fastrand::u64(..)),
    };
    let (mut lines, mut seen, mut blank_nodes) =
        (Vec::new(), HashSet::new(), BlankNodes::default());
    for batch in batches {
        for quad in batch.iter() {
            let start = lines.len();
            ntriples::write(quad, &scope, &mut lines);
            let is_new = !(reading.verify || reading.drops_repeats)
                || seen.insert(fingerprint(&lines[start..]));
            if !is_new && reading.drops_repeats {
                lines.truncate(start);
                graph.repeats += 1;
                continue;
            }
            blank_nodes.note(quad);
            graph.has_floats |= matches!(quad.object, TermRef::Literal(it) if [xsd::DOUBLE, xsd::FLOAT].contains(&it.datatype()));
            match validity::check(quad) {
                Ok(()) => graph.len += 1,
                Err(term) if !reading.skip_invalid => return Ok(Some(term)),
                Err(_) => {
                    if graph.invalid.len() < MOST_INVALID {
                        graph.invalid.push(short_hash(&lines[start..]));
                    }
                    lines.truncate(start);
                    graph.skipped += 1;
                }
            }
        }
        if lines.len() >= BLOCK {
            spool.write_all(&lines)?;
            lines.clear();
        }
    }
    (graph.distinct, graph.empty_blank_nodes) = (seen.len() as u64, blank_nodes.empty());
    spool.write_all(&lines).map(|()| None)
}

enum Fault {
    Syntax(RdfParseError),
    Term(Invalid),
}

impl Fault {
    /// False for a syntax error, and for an IRI with a newline, which error text has interrupted.
    fn is_whole_term(&self) -> bool {
        matches!(self, Self::Term(term) if !term.written.contains('\n'))
    }
}

fn explain(fault: Fault, body: &Tail<impl Read>, triple: u64) -> Error {
    let text = String::from_utf8_lossy(&body.bytes);
    match (signs::after_syntax_error(&text).filter(|_| !fault.is_whole_term()), fault) {
        // Only the message identifies the parser's buffer limit. A retry would not help.
        (_, Fault::Syntax(error)) if error.to_string().contains("buffer maximal size") => {
            let message =
                format!("triple {triple} of the result holds a term over the limit of 16 MiB");
            Error::new(ErrorKind::InvalidTerm, message)
        }
        (Some(error), _) => error,
        (None, Fault::Syntax(error)) if is_at_rdf_12(&error, &text, body.lines_before) => {
            signs::rdf_12()
        }
        (None, Fault::Term(term))
            if term.written.starts_with('@') && signs::is_rdf_12(&term.written) =>
        {
            signs::rdf_12()
        }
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
                .and("such triples can be skipped")
                .mended_by(Mend::SkipInvalid)
        }
    }
}

/// Only a complete line counts: a truncated one may end in a literal that merely looks like RDF
/// 1.2.
fn is_at_rdf_12(error: &RdfParseError, text: &str, lines_before: usize) -> bool {
    let RdfParseError::Syntax(error) = error else { return false };
    let number = error.location().and_then(|at| (at.start.line as usize).checked_sub(lines_before));
    let line = number.and_then(|number| text.split_inclusive('\n').nth(number));
    line.is_some_and(|line| line.ends_with(['\n', '.']) && signs::is_rdf_12(line))
}
