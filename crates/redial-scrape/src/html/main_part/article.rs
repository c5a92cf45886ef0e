//! Chooses the main content of any page but a manual: the block with the best prose score.
//!
//! Losing text is far worse than keeping a menu. So the text under the title and the block named as
//! the body are added to the best block. If neither supports it and it is small, most of the page
//! is kept.

use super::block::{Block, Kind};
use super::names::Furniture;
use super::survey::Survey;
use super::{Choice, LEAST_PROSE, replies, trimming};

/// A child block with this share of the best score is chosen instead of its parent.
const NEARLY_ALL: f32 = 0.85;

/// The lower share that is enough for a block named as the article's body.
const MOST: f32 = 0.7;

/// Distrust a best block that no title or body name supports if it has under 1/n of the text.
const DOUBTED_ONE_IN: usize = 3;

/// Under a title, fewer bytes of text than this are taken for the date and the byline.
const LEAST_LINES: usize = 200;

/// A list is taken for a summary if the text after it is over this many times as long.
const TIMES_ITS_SUMMARY: usize = 4;

pub(super) fn choose(survey: &Survey) -> Option<Choice> {
    let blocks = &survey.blocks;
    let Some(best) = best_part(survey) else { return all_but_controls(survey) };
    let body = survey.body.filter(|body| are_apart(survey, *body, best));
    let mut roots = Vec::from_iter([best].into_iter().chain(body));
    let under_title =
        survey.title.map_or_else(Vec::new, |title| under_title(survey, title, &roots));
    let follows =
        |title| survey.contains(best, title) || (title < best && is_near(survey, title, best));
    let is_pointed_to =
        survey.body.is_some() || !under_title.is_empty() || survey.title.is_some_and(follows);
    if !is_pointed_to && DOUBTED_ONE_IN * blocks[best].text < reading_matter(survey) {
        return all_but_controls(survey);
    }
    roots.extend(under_title);
    roots.extend(later_sections(survey, best, &roots));

    let is_dropped = |index, block: &Block| {
        let is_in_body = survey.body.is_some_and(|body| survey.contains(body, index));
        block.is_in_furniture || block.is_list_of_links(is_in_body)
    };
    let inside = |root: &usize| survey.outermost(survey.inside(*root), is_dropped);
    let mut dropped: Vec<_> = roots.iter().flat_map(inside).collect();
    dropped.extend(trimming::at_the_ends(survey, best));
    for reply in replies::of(survey, &roots) {
        let is_control = |_, block: &Block| block.names.furniture == Furniture::Control;
        dropped
            .extend(survey.outermost(survey.inside(reply), is_control).into_iter().chain([reply]));
        roots.push(reply);
    }
    let headline = survey.title.or(blocks[..blocks[best].end].iter().rposition(Block::is_headline));
    let is_left_out = |at: &usize| {
        let innermost =
            |blocks: &[usize]| blocks.iter().copied().filter(|it| survey.contains(*it, *at)).max();
        innermost(&roots).is_none_or(|root| innermost(&dropped) > Some(root))
    };
    if let Some(headline) = headline.filter(is_left_out) {
        roots.push(headline);
        // The headline goes first, even if it came from a dropped header inside the text.
        roots.sort_by_key(|it| (*it != headline, *it));
    } else {
        roots.sort_unstable();
    }
    Some(Choice { roots, dropped })
}

fn best_part(survey: &Survey) -> Option<usize> {
    let blocks = &survey.blocks;
    // Search only the marked main element, if it has over a quarter of the page's prose.
    let is_believed = |block: &Block| block.is_main && 4 * block.prose > blocks[0].prose;
    let within = blocks.iter().position(is_believed).unwrap_or(0);
    let candidates = (within..blocks[within].end).filter(|index| !blocks[*index].is_in_furniture);
    let mut root = candidates.max_by(|a, b| blocks[*a].score.total_cmp(&blocks[*b].score))?;
    let most = blocks[root].score;
    if let Some(body) = survey.body
        && survey.contains(root, body)
        && blocks[body].score >= MOST * most
    {
        root = body;
    }
    let is_enough = |block: &Block| block.score >= NEARLY_ALL * most && block.paragraphs > 1;
    while let Some(child) = survey.children(root).find(|child| is_enough(&blocks[*child])) {
        root = child;
    }
    root = survey.continued_in(root).unwrap_or(root);
    (blocks[root].prose >= LEAST_PROSE).then_some(root)
}

/// The bytes of possible content: all prose or all unlinked text, whichever is more.
fn reading_matter(survey: &Survey) -> usize {
    let page = &survey.blocks[0];
    let is_notice = |_, it: &Block| it.wording.is_about_consent && !it.is_in_furniture;
    let notices = survey.outermost(survey.inside(0), is_notice).into_iter();
    let notices: usize = notices.map(|it| survey.blocks[it].text).sum();
    page.gross_prose.max(page.text.saturating_sub(page.linked + notices))
}

fn are_apart(survey: &Survey, one: usize, other: usize) -> bool {
    !survey.contains(one, other) && !survey.contains(other, one)
}

/// The text after the title that is outside `parts`: a lead paragraph, or all of a short article.
fn under_title(survey: &Survey, title: usize, parts: &[usize]) -> Vec<usize> {
    let blocks = &survey.blocks;
    let has_text =
        |it: &usize| blocks[*it].text - blocks[*it].linked >= blocks[title].text + LEAST_LINES;
    let around = survey.ancestors(title).find(has_text).unwrap_or(0);
    let next_part = parts.iter().copied().filter(|it| blocks[*it].end > title).min();
    let end = next_part.filter(|it| *it < blocks[around].end).unwrap_or(blocks[around].end);
    // The lead may be in a container of its own, between the title's container and the text's.
    let end = end.max(next_part.filter(|it| is_near(survey, end, *it)).unwrap_or(0));
    let mut text = survey.outermost(blocks[title].end..end, |index, block| {
        let is_subtitle = block.is_heading() && index == blocks[title].end && block.linked == 0;
        let is_text = is_subtitle || block.prose > 0 || block.text - block.linked >= LEAST_LINES;
        is_text
            && !block.is_in_furniture
            && block.end <= end
            && parts.iter().all(|part| are_apart(survey, *part, index))
    });
    text.retain(|it| {
        let (block, all) = (&blocks[*it], &blocks[*it..blocks[*it].end]);
        let is_dateline = block.text < LEAST_LINES && all.iter().any(Block::is_dateline);
        // A short list of sentences above a longer text is a summary, which only repeats the text.
        let in_items = all.iter().filter(|it| it.kind == Kind::Item && it.wording.ends_sentence);
        let is_summary = in_items.map(|it| it.prose).sum::<usize>() >= block.prose.max(1)
            && next_part.is_some_and(|part| blocks[part].prose > TIMES_ITS_SUMMARY * block.prose);
        !is_dateline && !is_summary
    });
    text
}

/// Plain text that follows the best part in the `<article>` of the title, such as a verdict.
fn later_sections(survey: &Survey, best: usize, taken: &[usize]) -> Vec<usize> {
    let blocks = &survey.blocks;
    let is_article = |it: &usize| {
        blocks[*it].kind == Kind::Article
            && survey.title.is_some_and(|title| survey.contains(*it, title))
    };
    let end = survey.ancestors(best).find(is_article).map_or(0, |it| blocks[it].end);
    let start = taken.iter().map(|it| blocks[*it].end).max().unwrap_or(end);
    survey.outermost(start..end, |_, block| {
        block.prose >= LEAST_PROSE
            && block.paragraphs > 1
            && block.score >= NEARLY_ALL * block.text as f32
    })
}

/// Whether there is little prose between two places.
fn is_near(survey: &Survey, from: usize, to: usize) -> bool {
    let between = survey.outermost(from..to, |_, block| block.end <= to);
    between.iter().map(|it| survey.blocks[*it].prose).sum::<usize>() <= 2 * LEAST_PROSE
}

/// Keeps all but controls and consent notices, for a page with no clear main part. `None` if that
/// leaves too little text.
fn all_but_controls(survey: &Survey) -> Option<Choice> {
    let is_control =
        |_, block: &Block| matches!(block.names.furniture, Furniture::Control | Furniture::Consent);
    let dropped = survey.outermost(survey.inside(0), is_control);
    let lost: usize = dropped.iter().map(|it| survey.blocks[*it].gross_text).sum();
    (survey.blocks[0].gross_text - lost >= LEAST_PROSE)
        .then_some(Choice { roots: vec![0], dropped })
}
