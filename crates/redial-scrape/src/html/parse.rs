//! Parses in pieces, so that a page which is built to be slow is refused early.

use std::time::{Duration, Instant};

use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, parse_document};
use scraper::{Html, HtmlTreeSink};

use crate::Error;

/// Browsers stop nesting here too. The parser's work for each tag grows with the depth.
pub(super) const DEEPEST: usize = 512;

const PIECE: usize = 4096;

pub(super) fn too_deep() -> Error {
    Error::Content(format!("the page nests its elements more than {DEEPEST} deep"))
}

pub(super) fn parse(page: &str) -> Result<Html, Error> {
    let mut options = ParseOpts::default();
    // No script is run, so what the page offers in their place is its content.
    options.tree_builder.scripting_enabled = false;
    let mut parser = parse_document(HtmlTreeSink::new(Html::new_document()), options);

    let (start, mut done) = (Instant::now(), 0);
    while done < page.len() {
        let end = page.ceil_char_boundary(done + PIECE);
        parser.process(page[done..end].into());
        done = end;

        let html = parser.tokenizer.sink.sink.0.borrow();
        let newest = html.tree.nodes().next_back();
        if newest.is_some_and(|node| node.ancestors().nth(DEEPEST).is_some()) {
            return Err(too_deep());
        }
        // Unclosed formatting is copied into each paragraph, and attributes are compared in pairs.
        // The time allowed is a hundred times what a real page takes.
        let allowed = Duration::from_secs(2) + Duration::from_micros(2 * done as u64);
        if html.tree.values().len() > done + 1000 || start.elapsed() > allowed {
            return Err(Error::Content("the page's markup is too tangled to be read".into()));
        }
    }
    Ok(parser.finish())
}
