use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use redial_scrape::{Head, Job};
use redial_zenrows::{Params, ResponseType};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::arguments::{Argument, Arguments, Kind};
use super::outcome::{Outcome, invalid_arguments, start_of, warning};
use super::{Call, Effect, Tool};
use crate::Settings;

const NAME: &str = "scrape";

pub(super) const TOOL: Tool = Tool {
    name: NAME,
    description: DESCRIPTION,
    arguments: &[COMMON, ARGUMENTS],
    effect: Effect::Reads,
    required: &["url"],
    call: |call| Box::pin(scrape(call)),
    refuse: invalid_arguments,
};

const DESCRIPTION: &str = "Reads one web page and returns it as Markdown (the default), text, HTML, a PDF or a screenshot. \
    The whole page may be over 100,000 tokens: to read its text, use read, which gives the main content in pieces. \
    For fields such as a price or a title, use extract. Rendering, proxies, screenshots and PDF need a ZenRows key.";

/// Those that `extract` has too.
pub(super) const COMMON: &[Argument] = &[
    ("url", Kind::Text, "The page's http or https URL"),
    (
        "js_render",
        Kind::Flag,
        "Always render the page in a browser (5 credits). Leave it out to let ZenRows decide",
    ),
    (
        "premium_proxy",
        Kind::Flag,
        "Always use residential proxies (10 credits). Leave it out to let ZenRows decide",
    ),
    ("proxy_country", Kind::Text, "Two letters for the country to fetch from, such as us"),
    ("wait_for", Kind::Text, "A CSS selector to wait for when rendering"),
    (
        "wait",
        Kind::Number(0, 30_000),
        "Milliseconds to wait after the page has loaded, when rendering",
    ),
    (
        "css_extractor",
        Kind::Json,
        r#"A JSON object from field names to CSS selectors, such as {"title":"h1","links":"a @href"}"#,
    ),
    (
        "max_chars",
        Kind::Number(1, u32::MAX as u64),
        "Cut the result's text after this many characters",
    ),
];

const ARGUMENTS: &[Argument] = &[
    (
        "response_type",
        Kind::Choice(&["markdown", "plaintext", "pdf", "html"]),
        "What to return; markdown by default",
    ),
    ("autoparse", Kind::Flag, "Return the page's data as JSON"),
    (
        "outputs",
        Kind::Text,
        "Return lists as JSON, such as links,headings,images,tables, or * for all",
    ),
    (
        "js_instructions",
        Kind::Json,
        r##"A JSON array of things to do in the browser, such as [{"click":"#more"}]"##,
    ),
    ("screenshot", Kind::Flag, "Return a picture of the top of the page"),
    ("screenshot_fullpage", Kind::Flag, "Return a picture of the whole page"),
    (
        "screenshot_selector",
        Kind::Text,
        "Return a picture of the element that this CSS selector matches",
    ),
];

const SCREENSHOTS: [&str; 3] = ["screenshot", "screenshot_fullpage", "screenshot_selector"];
const EXTRACTORS: [&str; 3] = ["autoparse", "css_extractor", "outputs"];
const OTHERS: [&str; 6] =
    ["js_render", "premium_proxy", "proxy_country", "wait_for", "wait", "js_instructions"];

async fn scrape(call: &Call) -> Result<CallToolResult, String> {
    let outcome = Outcome::of(call, &job(&call.arguments, &call.means.settings)).await?;
    Ok(outcome.result(NAME, |head, body| result(&outcome, head, body, &call.arguments)))
}

pub(super) fn job(arguments: &Arguments, settings: &Settings) -> Job {
    let mut params = arguments.pass_on(&[&SCREENSHOTS[..], &EXTRACTORS, &OTHERS].concat());
    let any_on = |names: [&str; 3]| names.iter().any(|name| arguments.is_on(name));
    if settings.premium_proxy {
        params = params.premium_proxy(true);
    }
    if settings.js_render || (any_on(SCREENSHOTS) && params.is_on("premium_proxy")) {
        params = params.js_render(true);
    }
    let response_type = match arguments.text("response_type") {
        _ if any_on(SCREENSHOTS) || any_on(EXTRACTORS) => None,
        Some("markdown") => Some(ResponseType::Markdown),
        Some("plaintext") => Some(ResponseType::Plaintext),
        Some("pdf") => Some(ResponseType::Pdf),
        Some(_) => None,
        None => settings.response_type,
    };
    if any_on(SCREENSHOTS) {
        params = params.screenshot(true);
    }
    let mut job = Job::fetch();
    job.params = response_type.into_iter().fold(params, Params::response_type);
    job
}

fn result(outcome: &Outcome, head: &Head, body: &[u8], arguments: &Arguments) -> CallToolResult {
    let max_chars = arguments.number("max_chars").unwrap_or(usize::MAX);
    if !head.success {
        return outcome.failure(head, body, max_chars);
    }
    let mut fault = None;
    let block = match binary_type(head.content_type.as_deref(), body) {
        Some(image) if ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&image) => {
            ContentBlock::image(BASE64_STANDARD.encode(body), image)
        }
        Some(other) if body.len().div_ceil(3) * 4 > max_chars => ContentBlock::text(format!(
            "[{other}, {} bytes, left out since it cannot be cut to max_chars]",
            body.len()
        )),
        Some(other) => {
            let blob =
                ResourceContents::blob(BASE64_STANDARD.encode(body), arguments.required("url"));
            ContentBlock::resource(blob.with_mime_type(other))
        }
        None => {
            let text = head.decode(body);
            // Borrowed text was valid as it came, so skip the second decoding that looks for
            // errors.
            fault = matches!(text, Cow::Owned(_)).then(|| head.warning_for(body)).flatten();
            ContentBlock::text(match start_of(&text, max_chars) {
                (start, true) => format!("{start}\n\n[cut after {max_chars} characters]"),
                (whole, false) => whole.to_owned(),
            })
        }
    };
    CallToolResult::success([block].into_iter().chain(fault.as_deref().map(warning)).collect())
}

/// ZenRows may label anything `text/plain`, so the first bytes count for more than the label.
pub(super) fn binary_type<'a>(content_type: Option<&'a str>, body: &[u8]) -> Option<&'a str> {
    let label = content_type
        .and_then(|it| it.split(';').next())
        .unwrap_or("application/octet-stream")
        .trim();
    match body {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
        _ if label.starts_with("text/") || label.ends_with("xml") => None,
        _ if label.starts_with("image/") || body.iter().take(1024).any(|byte| *byte == 0) => {
            Some(label)
        }
        _ => None,
    }
}
