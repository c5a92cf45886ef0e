//! Finds boilerplate at an article's start and end: datelines, related posts and closing links.

use super::block::Kind;
use super::survey::Survey;

/// One for when it was published, and one for when it was updated.
const MOST_DATELINES: usize = 2;

/// A closing block with more bytes of text than this is a section, whatever links it has.
const LONGEST_CLOSING_LINE: usize = 300;

pub(super) fn at_the_ends(survey: &Survey, root: usize) -> Vec<usize> {
    let section = closing_section(survey, root);
    [datelines(survey, root), closing_links(survey, root, &section), section].concat()
}

/// The lines before the first paragraph that say when it was written.
fn datelines(survey: &Survey, root: usize) -> Vec<usize> {
    let is_paragraph = |it: &usize| {
        let block = &survey.blocks[*it];
        block.prose > 0 && block.end == it + 1 && !block.is_dateline()
    };
    let first = survey.inside(root).find(is_paragraph).unwrap_or(root);
    let lines = survey.outermost(root + 1..first, |_, it| it.is_dateline() && it.end <= first);
    // With more such lines it is a timetable, which is content.
    if lines.len() <= MOST_DATELINES { lines } else { Vec::new() }
}

/// A label such as "Related posts" with what follows it, if it is in the last quarter of the prose.
fn closing_section(survey: &Survey, root: usize) -> Vec<usize> {
    let blocks = &survey.blocks;
    let is_label = |it: &usize| {
        let block = &blocks[*it];
        block.wording.is_closing_label && (block.is_heading() || block.kind == Kind::Other)
    };
    let (mut section, mut before) = (Vec::new(), 0);
    for index in survey.inside(root) {
        if is_label(&index) && 4 * before >= 3 * blocks[root].prose {
            let rest = survey.children(blocks[index].parent).filter(|it| *it > index);
            // A label that is not a heading may be mid-article, so drop only up to the next prose.
            let is_heading = blocks[index].is_heading();
            let rest = rest.take_while(|it| blocks[*it].prose == 0 || is_heading);
            section.extend([index].into_iter().chain(rest));
            break;
        }
        if blocks[index].paragraphs == 1 && survey.children(index).all(|it| blocks[it].prose == 0) {
            before += blocks[index].prose;
        }
    }
    section
}

/// What follows the last text: labelled links such as "Filed under", and headings with nothing left
/// under them.
fn closing_links(survey: &Survey, root: usize, dropped: &[usize]) -> Vec<usize> {
    let (mut closing, mut parent) = (Vec::new(), Some(root));
    while let Some(open) = parent.take() {
        for index in Vec::from_iter(survey.children(open)).into_iter().rev() {
            let block = &survey.blocks[index];
            let is_links = block.prose == 0
                && block.kind == Kind::Other
                && 3 * block.linked > block.text
                && block.text <= LONGEST_CLOSING_LINE;
            let is_bare = block.kind == Kind::Heading && !closing.is_empty();
            if block.is_in_furniture || is_links || is_bare || dropped.binary_search(&index).is_ok()
            {
                closing.push(index);
            } else if block.text > 0 {
                // Descend only if it has no text of its own, which might follow its children.
                let inside: usize =
                    survey.children(index).map(|it| survey.blocks[it].gross_text).sum();
                parent =
                    Some(index).filter(|_| block.kind == Kind::Other && inside == block.gross_text);
                break;
            }
        }
    }
    closing
}
