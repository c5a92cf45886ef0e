use std::fs::File;
use std::io;

use futures_util::{Stream, StreamExt, stream};
use oxrdf::Triple;
use oxrdfio::{RdfFormat, RdfParser};
use tokio::sync::mpsc;

/// The whole, checked result of one query, in a temporary file.
#[derive(Debug)]
pub struct Graph {
    /// N-Triples, with one space between terms.
    pub(crate) spool: File,
    pub(crate) len: u64,
    pub(crate) skipped: u64,
    /// The hashes of the skipped triples, so that pages which overlap count each once.
    pub(crate) invalid: Vec<u64>,
    /// The triples that were dropped since the response had them already.
    pub(crate) repeats: u64,
    /// Counted only when the result is to be verified.
    pub(crate) distinct: u64,
    /// How many blank nodes appear as objects but never as subjects.
    pub(crate) empty_blank_nodes: u64,
    pub(crate) has_floats: bool,
    pub(crate) end_is_proven: bool,
    pub(crate) verified: bool,
}

impl Graph {
    pub(crate) fn empty(spool: File) -> Self {
        Self {
            spool,
            len: 0,
            skipped: 0,
            invalid: Vec::new(),
            repeats: 0,
            distinct: 0,
            empty_blank_nodes: 0,
            has_floats: false,
            end_is_proven: true,
            verified: false,
        }
    }

    /// How many triples the server sent, the invalid and repeated ones too.
    pub(crate) fn received(&self) -> u64 {
        self.len + self.skipped + self.repeats
    }

    /// How many triples it has.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many triples were left out as invalid.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Whether the result is known to be complete. False if only the closing of the connection
    /// marked its end and no count was checked, since a cut between two statements would go
    /// unnoticed. Also false if its size looks like a cap and the endpoint could not count it.
    pub fn end_is_proven(&self) -> bool {
        self.end_is_proven
    }

    /// Its triples, read back on another thread. Blank nodes have labels that no other graph has.
    pub fn triples(self) -> impl Stream<Item = io::Result<Triple>> + Send + Unpin {
        let (batches, mut receiver) = mpsc::channel(2);
        std::thread::spawn(move || {
            let quads =
                RdfParser::from_format(RdfFormat::NTriples).lenient().for_reader(self.spool);
            let mut triples = quads.map(|quad| Ok(Triple::from(quad?))).peekable();
            while triples.peek().is_some() {
                if batches.blocking_send(triples.by_ref().take(1024).collect::<Vec<_>>()).is_err() {
                    break;
                }
            }
        });
        stream::poll_fn(move |context| receiver.poll_recv(context)).flat_map(stream::iter)
    }
}
