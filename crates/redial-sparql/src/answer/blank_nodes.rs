//! Counts the blank nodes that a response has as objects but never as subjects.

use std::collections::HashMap;

use oxrdf::{BlankNodeRef, NamedOrBlankNodeRef, QuadRef, TermRef};

use crate::short_hash;

/// Bounds memory use. Past this many blank nodes, the count is a lower bound.
const MOST_TRACKED: usize = 200_000;

/// Whether each blank node has been a subject.
#[derive(Default)]
pub(super) struct BlankNodes(HashMap<u64, bool>);

impl BlankNodes {
    pub(super) fn note(&mut self, quad: QuadRef<'_>) {
        if let NamedOrBlankNodeRef::BlankNode(node) = quad.subject {
            self.track(node, true);
        }
        if let TermRef::BlankNode(node) = quad.object {
            self.track(node, false);
        }
    }

    fn track(&mut self, node: BlankNodeRef<'_>, is_subject: bool) {
        let label = short_hash(node.as_str().as_bytes());
        if self.0.len() < MOST_TRACKED || self.0.contains_key(&label) {
            *self.0.entry(label).or_default() |= is_subject;
        }
    }

    pub(super) fn empty(&self) -> u64 {
        self.0.values().filter(|is_subject| !**is_subject).count() as u64
    }
}
