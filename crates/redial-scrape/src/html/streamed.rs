//! Puts together a page that React has streamed, as its scripts would.
//!
//! What was not ready is sent later, hidden, with the id `S:n`. Its place is marked by a template
//! with the id `P:n`, or `B:n` if a fallback such as "Loading..." stands there meanwhile.

use std::collections::HashMap;

use ego_tree::{NodeId, NodeRef, Tree};
use scraper::Node;

/// Bounds the work, since each move walks up the tree. Real pages have dozens of segments.
const MOST_SEGMENTS: usize = 10_000;

/// Segments that are put inside each other must not get around the limit on nesting.
const DEEPEST_PLACE: usize = 512;

pub(super) fn complete(tree: &mut Tree<Node>) {
    let (mut places, mut moves) = (HashMap::new(), Vec::new());
    for node in tree.nodes() {
        let Some(element) = node.value().as_element() else { continue };
        let is_candidate = matches!(element.name(), "template" | "div" | "table" | "tbody" | "tr");
        let Some((start, number)) =
            is_candidate.then(|| element.attr("id")?.rsplit_once(':')).flatten()
        else {
            continue;
        };
        match (element.name(), start.strip_suffix(['B', 'P']), start.strip_suffix('S')) {
            ("template", Some(prefix), _) => {
                _ = places.insert((prefix, number), (node.id(), start.ends_with('B')))
            }
            (_, _, Some(prefix)) => {
                moves.extend(places.remove(&(prefix, number)).map(|place| (node.id(), place)))
            }
            _ => {}
        }
    }
    for (segment, (place, has_fallback)) in moves.into_iter().take(MOST_SEGMENTS) {
        fill(tree, segment, place, has_fallback);
    }
}

fn fill(tree: &mut Tree<Node>, segment: NodeId, place: NodeId, has_fallback: bool) -> Option<()> {
    let mark = tree
        .get(place)
        .filter(|it| it.parent().is_some() && it.ancestors().nth(DEEPEST_PLACE).is_none())?;
    if mark.ancestors().any(|it| it.id() == segment) {
        return None;
    }
    for node in if has_fallback { fallback(mark) } else { Vec::new() } {
        tree.get_mut(node)?.detach();
    }
    while let Some(child) = tree.get(segment)?.first_child().map(|it| it.id()) {
        tree.get_mut(place)?.insert_id_before(child);
    }
    Some(())
}

/// The nodes from the mark to its closing `/$` comment. Empty if that comment is missing.
fn fallback(mark: NodeRef<'_, Node>) -> Vec<NodeId> {
    let (mut nodes, mut depth) = (Vec::new(), 0);
    for node in mark.next_siblings().take(MOST_SEGMENTS) {
        match node.value().as_comment().map(|it| &**it) {
            Some("/$") if depth == 0 => return nodes,
            Some("/$") => depth -= 1,
            Some("$" | "$?" | "$!") => depth += 1,
            _ => {}
        }
        nodes.push(node.id());
    }
    Vec::new()
}
