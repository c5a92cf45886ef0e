//! `read`: a page's main content in pieces, from one request.

mod piece;
mod shelf;

use redial_scrape::{Job, Original, Part, Text};
use rmcp::model::{CallToolResult, ContentBlock};

use self::piece::Piece;
use self::shelf::Kept;
pub(crate) use self::shelf::Shelf;
use super::arguments::{Arguments, Kind};
use super::outcome::{Answer, Outcome, error, invalid_arguments, warning};
use super::{Call, Effect, Tool, scrape};

/// About 5,000 tokens. Clients warn of results of over 10,000.
const USUAL_CHARS: usize = 20_000;

const NAME: &str = "read";

pub(super) const TOOL: Tool = Tool {
    name: NAME,
    description: "Reads a web page's main content as Markdown. Prefer it to scrape for reading. A long page comes in pieces, and reading on is free. \
        A #fragment starts at that section.",
    arguments: &[&[
        ("url", Kind::Text, "The page's URL"),
        ("start_index", Kind::Number(0, u32::MAX as u64), "The character to go on from"),
        ("max_chars", Kind::Number(1, u32::MAX as u64), "20000 by default"),
        ("selector", Kind::Text, "Read what this CSS selector matches"),
        ("whole_page", Kind::Flag, "Keep all of the page, with menus, comments and footers"),
        ("links", Kind::Flag, "Keep the URLs of links and images"),
    ]],
    effect: Effect::Reads,
    required: &["url"],
    call: |call| Box::pin(read(call)),
    refuse: invalid_arguments,
};

/// A part of a page, and whether it has its links.
type View = (Part, bool);

async fn read(call: &Call) -> Result<CallToolResult, String> {
    let Call { arguments, means, .. } = call;
    let mut url = redial::parse_url(arguments.required("url")).map_err(|it| it.to_string())?;
    let fragment = url.fragment().filter(|it| !it.is_empty()).map(str::to_owned);
    url.set_fragment(None);
    let (view, start) = (view(arguments)?, arguments.number("start_index").filter(|it| *it > 0));

    let mut place = means.shelf.take(means.caller, &url).await;
    let mut outcome = None;
    let kept = match place.page(start.is_some()) {
        Some(kept) => kept,
        page @ None => {
            let fetched = outcome.insert(Outcome::of(call, &job(call)).await?);
            match &fetched.answer {
                Ok(Answer { head, body })
                    if head.success
                        && scrape::binary_type(head.content_type.as_deref(), body).is_none() =>
                {
                    page.insert(Kept::new(Original::new(head, url, body.clone()), body.len()))
                }
                _ => return Ok(unreadable(fetched, max_chars(arguments))),
            }
        }
    };
    let mut result = match kept.text(view).await {
        Ok(text) => piece_of(text, start, fragment, arguments),
        Err(why) => error(format!("Cannot read the page: {why}")),
    };
    if let Some(outcome) = outcome {
        let moved = "the page was fetched anew, so start_index is off if it has changed";
        result
            .content
            .extend(start.filter(|_| result.is_error != Some(true)).map(|_| warning(moved)));
        outcome.add_to(&mut result, NAME);
    }
    Ok(result)
}

fn view(arguments: &Arguments) -> Result<View, String> {
    let part = match arguments.text("selector") {
        Some(selector) => Part::Matching(selector.into()),
        None if arguments.is_on("whole_page") => Part::Whole,
        None => Part::Main,
    };
    part.check().map_err(|it| it.to_string())?;
    Ok((part, arguments.is_on("links")))
}

/// Asks for HTML, with rendering and proxies if the server's settings force them.
fn job(call: &Call) -> Job {
    let mut settings = call.means.settings;
    settings.response_type = None;
    scrape::job(&call.arguments, &settings)
}

fn max_chars(arguments: &Arguments) -> usize {
    arguments.number("max_chars").unwrap_or(USUAL_CHARS)
}

fn unreadable(outcome: &Outcome, max_chars: usize) -> CallToolResult {
    outcome.result(NAME, |head, body| {
        match scrape::binary_type(head.content_type.as_deref(), body) {
            Some(kind) if head.success => {
                error(format!("This is {kind} of {} bytes, and has no text to read.", body.len()))
            }
            _ => outcome.failure(head, body, max_chars),
        }
    })
}

fn piece_of(
    page: &Text,
    start: Option<usize>,
    fragment: Option<String>,
    arguments: &Arguments,
) -> CallToolResult {
    let section = fragment.filter(|_| start.is_none()).map(|fragment| page.place_of(&fragment));
    let total = page.text.chars().count();
    let section = section
        .map(|place| place.map(|byte| page.text[..byte].chars().count()).filter(|at| *at < total));
    let start = start.or(section.flatten()).unwrap_or(0);
    if total == 0 {
        return CallToolResult::success(vec![ContentBlock::text(
            "[The page has no text. It may need scripts to run.]",
        )]);
    }
    let Some(Piece { text, end }) = Piece::of(&page.text, start, max_chars(arguments)) else {
        return error(format!(
            "start_index {start} is past the end: the page has {total} characters."
        ));
    };
    let mut text = text.to_owned();
    if end < total {
        let gap = if text.ends_with("\n\n") { "" } else { "\n\n" };
        // Offsets depend on these arguments, so the next call must repeat them.
        let switches =
            ["selector", "whole_page", "links"].into_iter().filter(|it| arguments.is_on(it));
        let same: String = switches.map(|name| format!("the same {name} and ")).collect();
        text += &format!(
            "{gap}[Characters {start} to {end} of {total}. To go on, call read with {same}start_index {end}.]"
        );
    }
    let lost = (section == Some(None))
        .then_some("the fragment names no section of this text, so it starts at the top");
    let warnings = lost.into_iter().chain(page.warning.as_deref()).map(warning);
    let blocks = [ContentBlock::text(text)].into_iter().chain(warnings);
    // Only the last piece gets the note, since the others must end with how to continue.
    CallToolResult::success(blocks.chain(note_of_rest(page).filter(|_| end == total)).collect())
}

/// Says how much was left out, so that the model can ask for it if the extraction was wrong.
fn note_of_rest(page: &Text) -> Option<ContentBlock> {
    let percent = (100.0 * page.left_out).round().clamp(1.0, 99.0);
    (page.left_out > 0.0).then(|| {
        ContentBlock::text(format!(
            "[This is the main content. About {percent}% of the page's text was left out; call read with whole_page true for all of it.]"
        ))
    })
}
