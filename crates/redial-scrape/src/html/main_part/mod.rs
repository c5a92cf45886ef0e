//! Finds the article or the documentation text among a page's menus, sidebars and footers.
//!
//! The choosing is our own because `rs-trafilatura`, the crate that scores best on articles, drops
//! most code blocks of an API reference, and builds a second tree of 45 times the page's size with
//! no limit on its time. This takes a few passes over the tree that is there already.

mod article;
mod block;
mod furniture;
mod identity;
mod manual;
mod names;
mod replies;
mod survey;
mod trimming;
mod wording;

use self::identity::Identity;
use self::survey::Survey;
use super::Document;

/// With less prose than this, in bytes, a page is a listing or an application and has no main part.
const LEAST_PROSE: usize = 200;

/// The blocks to write, in order, and the blocks to detach first. A block in both lists is detached
/// from its parent and written separately.
struct Choice {
    roots: Vec<usize>,
    dropped: Vec<usize>,
}

impl Document {
    /// Leaves only the main content to be written, or all if there is none.
    pub fn keep_main(&mut self) {
        let survey = Survey::of(self.html.root_element(), &Identity::of(self));
        let choice = manual::choose(&survey).or_else(|| article::choose(&survey));
        let kept = choice.as_ref().map_or(survey.blocks[0].gross_text, |it| it.text(&survey));
        if self.keep_stated_article(kept) {
            return;
        }
        let Some(Choice { roots, dropped }) = choice else { return };
        let blocks = &survey.blocks;
        for index in &dropped {
            if let Some(mut node) = self.html.tree.get_mut(blocks[*index].id) {
                node.detach();
            }
        }
        self.roots = roots.iter().map(|it| blocks[*it].id).collect();
        self.left_out = 1.0 - kept as f64 / blocks[0].gross_text.max(1) as f64;
    }
}

impl Choice {
    /// The bytes of text in it.
    fn text(&self, survey: &Survey) -> usize {
        let mut is_kept = vec![None; survey.blocks.len()];
        for (indices, fate) in [(&self.dropped, false), (&self.roots, true)] {
            for index in indices {
                is_kept[*index] = Some(fate);
            }
        }
        let mut kept = 0;
        for (index, block) in survey.blocks.iter().enumerate() {
            let around = index > 0 && is_kept[block.parent] == Some(true);
            match (around, *is_kept[index].get_or_insert(around)) {
                (false, true) => kept += block.gross_text,
                (true, false) => kept -= block.gross_text,
                _ => {}
            }
        }
        kept
    }
}
