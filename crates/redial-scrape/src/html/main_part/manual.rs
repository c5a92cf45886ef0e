//! Chooses the main content of documentation by its markup, since much of it is not prose.

use super::block::Block;
use super::names::Furniture;
use super::survey::Survey;
use super::{Choice, LEAST_PROSE};

/// A manual marks its main part and has code there, or has headings that link to themselves.
pub(super) fn choose(survey: &Survey) -> Option<Choice> {
    let blocks = &survey.blocks;
    let main = blocks.iter().position(|block| block.is_main && block.holds.reference);
    let main = main.or_else(|| around_permalinks(survey))?;
    // Blog posts have code too. One with a named body is left to the article rules.
    let links_headings =
        blocks[main..blocks[main].end].iter().any(|it| it.is_heading() && it.holds.reference);
    let is_in_post = |body| survey.ancestors(body).any(|it| blocks[it].is_post());
    if !links_headings && survey.body.is_some_and(is_in_post) {
        return None;
    }
    let outside = blocks[0].prose - blocks[main].prose;
    if !blocks[main].holds.headline && outside > LEAST_PROSE.max(3 * blocks[main].gross_prose) {
        return None;
    }
    // If the main element holds a blog post, take only that, without its comments and sidebar.
    let root = (main..blocks[main].end).find(|it| blocks[*it].is_post()).unwrap_or(main);
    let is_dropped = |_, block: &Block| {
        block.holds.is_only_prose() && block.furniture_by_class >= Furniture::Control
    };
    Some(Choice { roots: vec![root], dropped: survey.outermost(survey.inside(root), is_dropped) })
}

/// For older generators, which mark no main element: the innermost block that has the headline,
/// every permalink and at least half of the prose.
fn around_permalinks(survey: &Survey) -> Option<usize> {
    let blocks = &survey.blocks;
    let first =
        blocks.iter().position(|it| it.has_permalink).filter(|it| blocks[*it].is_headline())?;
    let last = blocks.iter().rposition(|it| it.has_permalink)?;
    let holds_text =
        |it: &usize| survey.contains(*it, last) && 2 * blocks[*it].prose >= blocks[0].prose;
    survey.ancestors(first).skip(1).find(holds_text)
}
