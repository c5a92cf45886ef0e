//! Finds the article or the documentation text among a page's menus, sidebars and footers.
//!
//! The choosing is our own because `rs-trafilatura`, the crate that scores best on articles, drops
//! most code blocks of an API reference, and builds a second tree of 45 times the page's size with
//! no limit on its time. This takes a few passes over the tree that is there already.

mod furniture;
mod survey;

use ego_tree::NodeId;

use self::furniture::Furniture;
use self::survey::{Block, Survey};
use super::Document;

/// With less prose than this, in bytes, a page is a listing or an application and has no main part.
const LEAST_PROSE: usize = 200;

/// A part with this share of its parent's score is taken in the parent's place.
const NEARLY_ALL: f32 = 0.85;

/// What to write of a page, and what to take out of that first.
struct Choice {
    roots: Vec<NodeId>,
    dropped: Vec<NodeId>,
}

impl Document {
    /// Leaves only the main content to be written, or all if there is none.
    pub fn keep_main(&mut self) {
        let survey = Survey::of(self.html.root_element());
        let Some(Choice { roots, dropped }) = manual(&survey).or_else(|| article(&survey)) else {
            return;
        };
        for id in dropped {
            self.html.tree.get_mut(id).into_iter().for_each(|mut node| node.detach());
        }
        self.roots = roots;
    }
}

/// Documentation marks its main part, and has code or headings that link to themselves. Much of it
/// is short lines and links, so nothing is judged by how it reads.
fn manual(survey: &Survey) -> Option<Choice> {
    let is_manual = |block: &Block| block.is_main && block.holds.reference;
    let main = survey.blocks.iter().position(is_manual)?;
    // A blog's post has code too, and its comments and sidebar beside it.
    let root =
        (main..survey.blocks[main].end).find(|it| survey.blocks[*it].is_post()).unwrap_or(main);
    let is_dropped = |block: &Block| {
        block.holds.is_only_prose() && block.furniture_by_class >= Furniture::Control
    };
    let dropped = survey.outermost(root, is_dropped);
    Some(Choice { roots: vec![survey.blocks[root].id], dropped })
}

/// The part with the most prose and the least else, after its headline.
fn article(survey: &Survey) -> Option<Choice> {
    let blocks = &survey.blocks;
    // A page that marks its main part is believed, if a quarter of its prose is there.
    let is_believed = |block: &Block| block.is_main && 4 * block.prose > blocks[0].prose;
    let within = blocks.iter().position(is_believed).unwrap_or(0);
    let candidates = (within..blocks[within].end).filter(|index| !blocks[*index].is_in_furniture);
    let mut root = candidates.max_by(|a, b| blocks[*a].score.total_cmp(&blocks[*b].score))?;
    let enough = NEARLY_ALL * blocks[root].score;
    let is_enough = |block: &Block| block.score >= enough && block.paragraphs > 1;
    while let Some(child) = survey.children(root).find(|child| is_enough(&blocks[*child])) {
        root = child;
    }
    root = survey.continued_in(root).unwrap_or(root);
    if blocks[root].prose < LEAST_PROSE {
        return None;
    }
    let is_dropped = |block: &Block| block.is_in_furniture || block.is_list_of_links();
    let headline = blocks[..blocks[root].end].iter().rposition(Block::is_headline);
    let headline = headline.filter(|at| blocks[*at].end <= root || blocks[*at].is_in_furniture);
    let roots = headline.into_iter().chain([root]).map(|index| blocks[index].id).collect();
    Some(Choice { roots, dropped: survey.outermost(root, is_dropped) })
}
