//! Parses in pieces, so that a page which is built to be slow is refused early.

use ego_tree::Tree;
use html5ever::tendril::TendrilSink;
use html5ever::{ParseOpts, parse_document};
use scraper::{Html, HtmlTreeSink, Node};

use super::work_limit::WorkLimit;
use crate::Error;

/// The parser's work for each tag grows with the depth. Old pages that never close a `<font>` stay
/// below this.
const DEEPEST: usize = 4096;

const PIECE: usize = 4096;

pub(super) fn parse(page: &str) -> Result<Html, Error> {
    let mut options = ParseOpts::default();
    // We run no scripts, so parse `<noscript>` as content.
    options.tree_builder.scripting_enabled = false;
    // Preallocate, since growing the tree briefly triples its memory. A tag yields about two nodes
    // at most, and untouched capacity costs no physical memory.
    let mut html = Html::new_document();
    let tags = memchr::memchr_iter(b'<', page.as_bytes()).count();
    html.tree = Tree::with_capacity(Node::Document, (2 * tags).min(page.len() / 8));
    let mut parser = parse_document(HtmlTreeSink::new(html), options);

    let (limit, mut done, mut nodes, mut attributes) = (WorkLimit::start(), 0, 0, 0);
    while done < page.len() {
        let end = page.ceil_char_boundary(done + PIECE);
        parser.process(page[done..end].into());
        done = end;

        let html = parser.tokenizer.sink.sink.0.borrow();
        let newest = html.tree.nodes().next_back();
        if newest.is_some_and(|node| node.ancestors().nth(DEEPEST).is_some()) {
            return Err(Error::Content(format!(
                "the page nests its elements more than {DEEPEST} deep"
            )));
        }
        let new = html.tree.values().rev().take(html.tree.values().len() - nodes);
        attributes +=
            new.filter_map(|node| node.as_element()).map(|it| it.attrs.len()).sum::<usize>();
        nodes = html.tree.values().len();
        // Two ways to blow up: the parser clones unclosed formatting tags into each paragraph, and
        // its check for duplicate attributes is quadratic.
        if nodes + attributes > done + 1000 || limit.is_passed(done) {
            return Err(Error::Content("the page's markup is too tangled to be read".into()));
        }
    }
    Ok(parser.finish())
}

/// Adds end tags to XHTML's `<script/>` and the like. An HTML parser would otherwise read the rest
/// of the page as that element's raw text.
pub(crate) fn without_self_closing(page: &str) -> String {
    let tags = page.split_inclusive('>').map(|piece| {
        let tag =
            piece.rsplit_once('<').filter(|_| piece.ends_with("/>")).map_or("", |(_, tag)| tag);
        let name = tag.split(|char: char| !char.is_ascii_alphabetic()).next().unwrap_or_default();
        let holds_raw_text = ["script", "style", "title", "textarea", "iframe"].contains(&name);
        if holds_raw_text { [piece, "</", name, ">"] } else { [piece, "", "", ""] }
    });
    tags.flatten().collect()
}
