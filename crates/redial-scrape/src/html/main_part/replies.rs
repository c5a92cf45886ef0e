//! Tells the replies that are a page's content from readers' comments on it.

use super::names::Furniture;
use super::survey::Survey;

/// An opening text with fewer bytes of prose than this is taken for the start of a thread.
const LONGEST_OPENING: usize = 400;

/// The comment blocks, if they are content: answers to a question, or the posts of a thread.
pub(super) fn of(survey: &Survey, roots: &[usize]) -> Vec<usize> {
    let blocks = &survey.blocks;
    let is_reply = |it: &usize| blocks[*it].names.furniture == Furniture::Discussion;
    let mut replies =
        survey.outermost(survey.inside(0), |_, it| it.names.furniture >= Furniture::Discussion);
    replies.retain(is_reply);
    let in_replies = replies.iter().flat_map(|it| *it..blocks[*it].end).filter(is_reply);
    let said: Vec<_> = in_replies.map(|it| blocks[it].gross_prose).filter(|it| *it > 0).collect();
    let opening: usize = roots.iter().map(|it| blocks[*it].prose).sum();

    // Trust forum names only around the opening text and the first reply. Elsewhere they may mark
    // an interview's questions, or a reply to a comment.
    let most_of_opening = survey.inside(roots[0]).filter(|it| 2 * blocks[*it].prose > opening);
    let first_reply = replies
        .first()
        .into_iter()
        .flat_map(|it| survey.ancestors(*it).chain(survey.children(*it).find(is_reply)));
    let mut telling = survey.ancestors(roots[0]).chain(most_of_opening).chain(first_reply);
    let is_forum = telling.any(|it| blocks[it].names.is_forum);
    // A blog keeps its comments in one container, while a thread has one for each post.
    let side_by_side = replies.iter().filter(|it| blocks[**it].gross_prose > 0).count() > 1;
    let is_thread = said.len() > 1
        && said.iter().sum::<usize>() > opening
        && (opening < LONGEST_OPENING || (side_by_side && survey.body.is_none()));
    if is_forum || is_thread { replies } else { Vec::new() }
}
