//! Triples on their way from the parser's thread to the writer's.
//!
//! All terms are copied into one buffer. If the parser's own strings were sent, the other thread
//! would free them, and the parser would keep allocating memory that is not in its CPU cache.

use oxrdf::vocab::xsd;
use oxrdf::{BlankNodeRef, GraphNameRef, LiteralRef, NamedNodeRef, NamedOrBlankNodeRef};
use oxrdf::{QuadRef, TermRef};

/// A batch is full at this many triples, or bytes of terms. Waking the other thread for less costs
/// more than it saves.
const TRIPLES: usize = 1024;
const BYTES: usize = 128 << 10;

pub(super) struct Batch {
    text: String,
    /// Each `usize` is the length of the next piece of `text`.
    triples: Vec<(Node, usize, Object)>,
}

#[derive(Clone, Copy)]
enum Node {
    Iri(usize),
    Blank(usize),
}

#[derive(Clone, Copy)]
enum Object {
    Node(Node),
    Plain(usize),
    Tagged(usize, usize),
    Typed(usize, usize),
}

impl Batch {
    pub(super) fn new() -> Self {
        Self { text: String::with_capacity(BYTES), triples: Vec::with_capacity(TRIPLES) }
    }

    pub(super) fn is_full(&self) -> bool {
        self.triples.len() >= TRIPLES || self.text.len() >= BYTES
    }

    /// Adds the quad as a triple, without its graph name.
    pub(super) fn push(&mut self, quad: QuadRef<'_>) {
        let mut add = |piece: &str| {
            self.text.push_str(piece);
            piece.len()
        };
        let subject = match quad.subject {
            NamedOrBlankNodeRef::NamedNode(node) => Node::Iri(add(node.as_str())),
            NamedOrBlankNodeRef::BlankNode(node) => Node::Blank(add(node.as_str())),
        };
        let predicate = add(quad.predicate.as_str());
        let object = match quad.object {
            TermRef::NamedNode(node) => Object::Node(Node::Iri(add(node.as_str()))),
            TermRef::BlankNode(node) => Object::Node(Node::Blank(add(node.as_str()))),
            TermRef::Literal(literal) => match (add(literal.value()), literal.language()) {
                (value, Some(tag)) => Object::Tagged(value, add(tag)),
                (value, None) if literal.datatype() == xsd::STRING => Object::Plain(value),
                (value, None) => Object::Typed(value, add(literal.datatype().as_str())),
            },
        };
        self.triples.push((subject, predicate, object));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = QuadRef<'_>> {
        let mut rest = Rest(&self.text);
        self.triples.iter().map(move |&(subject, predicate, object)| QuadRef {
            subject: rest.node(subject),
            predicate: rest.iri(predicate),
            object: rest.object(object),
            graph_name: GraphNameRef::DefaultGraph,
        })
    }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (piece, rest) = self.0.split_at(length);
        self.0 = rest;
        piece
    }

    fn iri(&mut self, length: usize) -> NamedNodeRef<'a> {
        NamedNodeRef::new_unchecked(self.take(length))
    }

    fn node(&mut self, node: Node) -> NamedOrBlankNodeRef<'a> {
        match node {
            Node::Iri(length) => self.iri(length).into(),
            Node::Blank(length) => BlankNodeRef::new_unchecked(self.take(length)).into(),
        }
    }

    fn object(&mut self, object: Object) -> TermRef<'a> {
        match object {
            Object::Node(node) => self.node(node).into(),
            Object::Plain(value) => LiteralRef::new_simple_literal(self.take(value)).into(),
            Object::Tagged(value, tag) => {
                LiteralRef::new_language_tagged_literal_unchecked(self.take(value), self.take(tag))
                    .into()
            }
            Object::Typed(value, datatype) => {
                LiteralRef::new_typed_literal(self.take(value), self.iri(datatype)).into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use oxrdfio::{RdfFormat, RdfParser};

    use super::*;

    #[test]
    fn every_kind_of_term_comes_out_as_it_went_in() {
        let turtle = r#"<a:s> <a:p> <a:é>, _:b, [], "", "ñ"@es, 1 . _:1f <a:q> "x"^^<a:t> ."#;
        let quads = RdfParser::from_format(RdfFormat::Turtle).for_slice(turtle);
        let (quads, mut batch) = (quads.map(Result::unwrap).collect::<Vec<_>>(), Batch::new());
        quads.iter().for_each(|quad| batch.push(quad.as_ref()));
        assert_eq!(batch.iter().map(QuadRef::into_owned).collect::<Vec<_>>(), quads);
    }
}
