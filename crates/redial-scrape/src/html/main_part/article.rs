//! Any page but a manual: the part with the most prose and the least else.
//!
//! To lose the text is far worse than to keep a menu. So the best part is joined by what the page's
//! title and names point to, and where nothing points to it and it is small, most of the page is kept.

use super::block::{Block, Kind};
use super::names::Furniture;
use super::survey::Survey;
use super::{Choice, LEAST_PROSE};

/// A part with this share of its parent's score is taken in the parent's place.
const NEARLY_ALL: f32 = 0.85;

/// The share that does so for a part that is called the body.
const MOST: f32 = 0.7;

/// A part that nothing points to is doubted if it has less than one in this many bytes of the text.
const DOUBTED_ONE_IN: usize = 3;

/// Below this much prose, in bytes, a text is what starts a discussion, and the replies belong to it.
const LONGEST_OPENING: usize = 400;

/// With fewer bytes of text than this, the short lines under a title are its date and its author.
const LEAST_LINES: usize = 200;

/// One for when it was published, and one for when it was updated.
const MOST_DATELINES: usize = 2;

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
    let all_text = blocks[0].gross_prose.max(blocks[0].text - blocks[0].linked);
    if !is_pointed_to && DOUBTED_ONE_IN * blocks[best].text < all_text {
        return all_but_controls(survey);
    }
    roots.extend(under_title);

    let is_dropped = |index, block: &Block| {
        let is_in_body = survey.body.is_some_and(|body| survey.contains(body, index));
        block.is_in_furniture || block.is_list_of_links(is_in_body)
    };
    let inside = |root: &usize| survey.outermost(survey.inside(*root), is_dropped);
    let mut dropped: Vec<_> = roots.iter().flat_map(inside).collect();
    dropped.extend(datelines(survey, best));
    let closing_section = closing_section(survey, best);
    dropped.extend(closing_links(survey, best, &closing_section));
    dropped.extend(closing_section);
    for reply in replies(survey, &roots) {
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
        // It leads the text, even if it was cut out of a header inside that.
        roots.sort_by_key(|it| (*it != headline, *it));
    } else {
        roots.sort_unstable();
    }
    Some(Choice { roots, dropped })
}

fn best_part(survey: &Survey) -> Option<usize> {
    let blocks = &survey.blocks;
    // A page that marks its main part is believed, if a quarter of its prose is there.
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

fn are_apart(survey: &Survey, one: usize, other: usize) -> bool {
    !survey.contains(one, other) && !survey.contains(other, one)
}

/// The text after the title that these parts lack: a lead before them, or all of a short article.
fn under_title(survey: &Survey, title: usize, parts: &[usize]) -> Vec<usize> {
    let blocks = &survey.blocks;
    let has_text =
        |it: &usize| blocks[*it].text - blocks[*it].linked >= blocks[title].text + LEAST_LINES;
    let around = survey.ancestors(title).find(has_text).unwrap_or(0);
    let next_part = parts.iter().copied().filter(|it| blocks[*it].end > title).min();
    let end = next_part.filter(|it| *it < blocks[around].end).unwrap_or(blocks[around].end);
    // A lead may stand in a box of its own between the title's and the text's.
    let end = end.max(next_part.filter(|it| is_near(survey, end, *it)).unwrap_or(0));
    let mut text = survey.outermost(blocks[title].end..end, |index, block| {
        let is_text = block.prose > 0 || block.text - block.linked >= LEAST_LINES;
        is_text
            && !block.is_in_furniture
            && block.end <= end
            && parts.iter().all(|part| are_apart(survey, *part, index))
    });
    text.retain(|it| {
        let (block, all) = (&blocks[*it], &blocks[*it..blocks[*it].end]);
        let is_dateline = block.text < LEAST_LINES && all.iter().any(Block::is_dateline);
        // A few sentences in a list above a longer text are its key points, which it repeats.
        let in_items = all.iter().filter(|it| it.kind == Kind::Item && it.wording.ends_sentence);
        let is_summary = in_items.map(|it| it.prose).sum::<usize>() >= block.prose.max(1)
            && next_part.is_some_and(|part| blocks[part].prose > 4 * block.prose);
        !is_dateline && !is_summary
    });
    text
}

/// Whether there is little prose between two places.
fn is_near(survey: &Survey, from: usize, to: usize) -> bool {
    let between = survey.outermost(from..to, |_, block| block.end <= to);
    between.iter().map(|it| survey.blocks[*it].prose).sum::<usize>() <= 2 * LEAST_PROSE
}

/// The lines before the first paragraph that say when it was written.
fn datelines(survey: &Survey, root: usize) -> Vec<usize> {
    let is_paragraph = |it: &usize| {
        let block = &survey.blocks[*it];
        block.prose > 0 && block.end == it + 1 && !block.is_dateline()
    };
    let first = survey.inside(root).find(is_paragraph).unwrap_or(root);
    let lines = survey.outermost(root + 1..first, |_, it| it.is_dateline() && it.end <= first);
    // More are a timetable.
    if lines.len() <= MOST_DATELINES { lines } else { Vec::new() }
}

/// A label such as "Related posts" with what follows it, if that is little of the prose.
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
            // A label that is no heading may stand over one link between two paragraphs.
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
            let is_links =
                block.prose == 0 && block.kind == Kind::Other && 3 * block.linked > block.text;
            let is_bare = block.kind == Kind::Heading && !closing.is_empty();
            if block.is_in_furniture || is_links || is_bare || dropped.binary_search(&index).is_ok()
            {
                closing.push(index);
            } else if block.text > 0 {
                // Text of its own may stand after its children.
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

/// What is marked as comments, if it is the answers to a question or the posts of a thread.
fn replies(survey: &Survey, roots: &[usize]) -> Vec<usize> {
    let blocks = &survey.blocks;
    let is_reply = |it: &usize| blocks[*it].names.furniture == Furniture::Discussion;
    let mut replies =
        survey.outermost(survey.inside(0), |_, it| it.names.furniture >= Furniture::Discussion);
    replies.retain(is_reply);
    let in_replies = || replies.iter().flat_map(|it| *it..blocks[*it].end).filter(is_reply);
    let said: Vec<_> = in_replies().map(|it| blocks[it].gross_prose).filter(|it| *it > 0).collect();
    let opening: usize = roots.iter().map(|it| blocks[*it].prose).sum();

    let around_opening = survey.ancestors(roots[0]).chain(survey.inside(roots[0]));
    let around_replies = replies.first().into_iter().flat_map(|it| survey.ancestors(*it));
    let is_forum = around_opening
        .chain(around_replies)
        .chain(in_replies())
        .any(|it| blocks[it].names.is_forum);
    // A blog keeps its comments in one box. A thread's posts stand side by side.
    let side_by_side = replies.iter().filter(|it| blocks[**it].gross_prose > 0).count() > 1;
    let is_thread = said.len() > 1
        && said.iter().sum::<usize>() > opening
        && (opening < LONGEST_OPENING || (side_by_side && survey.body.is_none()));
    if is_forum || is_thread { replies } else { Vec::new() }
}

/// For a page with no main part, or with a doubtful one. `None` if even that is too little.
fn all_but_controls(survey: &Survey) -> Option<Choice> {
    let is_control =
        |_, block: &Block| matches!(block.names.furniture, Furniture::Control | Furniture::Consent);
    let dropped = survey.outermost(survey.inside(0), is_control);
    let lost: usize = dropped.iter().map(|it| survey.blocks[*it].gross_text).sum();
    (survey.blocks[0].gross_text - lost >= LEAST_PROSE)
        .then_some(Choice { roots: vec![0], dropped })
}
