//! Downloads a graph while another thread parses it into a spool.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use http::Version;
use oxrdfio::{RdfFormat, RdfParser};
use redial::{Response, Streaming};
use tokio::sync::mpsc;

use super::readers::Download;
use super::spool;
use super::{Reader, body_error, is_gzipped};
use crate::{Error, ErrorKind, Graph};

/// How responses are read.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub(crate) spool_folder: PathBuf,
    /// A harvest's draft file. A single-query harvest spools straight into it, which saves a copy.
    pub(crate) draft: Option<PathBuf>,
    pub(crate) skip_invalid: bool,
    /// Whether to count distinct triples, which takes memory for each triple.
    pub(crate) verify: bool,
    /// Whether a label stands for the same blank node in every response.
    pub(crate) labels_are_stable: bool,
    /// Whether to drop duplicate triples within a response, which takes memory for each triple.
    pub(crate) drops_repeats: bool,
}

impl Reading {
    fn new_spool(&self) -> io::Result<File> {
        let Some(draft) = &self.draft else { return tempfile::tempfile_in(&self.spool_folder) };
        // Not truncated, since the thread of an abandoned attempt may still be writing to it.
        match fs::remove_file(draft) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => File::create_new(draft),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rdf<'a>(pub(crate) &'a Reading);

impl Reader for Rdf<'_> {
    type Output = Graph;

    const ACCEPT: &'static str = "application/n-triples, text/turtle;q=0.9, application/rdf+xml;q=0.5, application/ld+json;q=0.4, text/plain;q=0.3";

    async fn read(&mut self, response: &mut Response<Streaming>) -> Result<Graph, Error> {
        let parser = parser_for(response)?;
        let (gzipped, reading) = (is_gzipped(response), self.0.clone());
        let ends_itself = gzipped || parser.format() != RdfFormat::Turtle;
        let spool = reading.new_spool()?;
        let (chunks, download) = mpsc::channel(4);
        let parsing = tokio::task::spawn_blocking(move || {
            spool::fill(parser, Download::new(download), gzipped, spool, &reading)
        });

        let downloaded = loop {
            match response.chunk().await {
                Ok(Some(chunk)) if chunks.send(chunk.clone()).await.is_ok() => {}
                other => break other,
            }
        };
        drop(chunks);
        let parsed = parsing.await.map_err(io::Error::other)?;
        let mut graph = match (downloaded, parsed) {
            (Err(_), Err(error)) if error.kind() == ErrorKind::TooMuch => return Err(error),
            (Err(error), _) => return Err(body_error(&error)),
            (Ok(_), parsed) => parsed?,
        };
        let has = |name| response.headers().contains_key(name);
        let is_framed = has("content-length")
            || has("transfer-encoding")
            || response.version() >= Version::HTTP_2;
        graph.end_is_proven = ends_itself || is_framed || response.status() == 204;
        Ok(graph)
    }
}

fn parser_for(response: &Response<Streaming>) -> Result<RdfParser, Error> {
    let media_type =
        response.header("content-type").and_then(|it| it.split(';').next()).unwrap_or("text/plain");
    let format = RdfFormat::from_media_type(media_type.trim());
    let parser = match format.filter(|_| !media_type.trim().ends_with("/json")) {
        // Servers send Turtle under the N-Triples media type, and the Turtle parser reads both.
        Some(RdfFormat::NTriples) => return Ok(RdfParser::from_format(RdfFormat::Turtle)),
        Some(RdfFormat::N3) => RdfParser::from_format(RdfFormat::Turtle),
        Some(format @ (RdfFormat::Turtle | RdfFormat::RdfXml | RdfFormat::JsonLd { .. })) => {
            RdfParser::from_format(format)
        }
        _ => {
            let message = format!(
                "the answer is {media_type}, and not N-Triples, Turtle, RDF/XML or JSON-LD"
            );
            return Err(Error::new(ErrorKind::WrongType, message));
        }
    };
    let base = &response.url()[..url::Position::AfterPath];
    Ok(parser.clone().with_base_iri(base).unwrap_or(parser))
}
