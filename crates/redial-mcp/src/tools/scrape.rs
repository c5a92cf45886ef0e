use base64::prelude::{BASE64_STANDARD, Engine as _};
use redial_scrape::{Head, Job};
use redial_zenrows::{Params, ResponseType};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use super::arguments::{Argument, Kind, pass_on};
use super::outcome::{Outcome, error, start_of};
use crate::Settings;

pub(super) const DESCRIPTION: &str = "Reads one web page and returns it as Markdown (the default), text, HTML, a PDF or a screenshot. \
    For fields such as a price or a title, use extract. Rendering, proxies, screenshots and PDF need a ZenRows key.";

pub(super) const ARGUMENTS: &[Argument] = &[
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

/// How much of an error's body the model is shown.
const ERROR_CHARS: usize = 4000;

pub(super) fn job(arguments: &Params, settings: &Settings) -> Job {
    let mut params = pass_on(arguments, &[&SCREENSHOTS[..], &EXTRACTORS, &OTHERS].concat());
    let any_on = |names: [&str; 3]| names.iter().any(|name| arguments.is_on(name));
    if settings.premium_proxy {
        params = params.premium_proxy(true);
    }
    if settings.js_render || (any_on(SCREENSHOTS) && params.is_on("premium_proxy")) {
        params = params.js_render(true);
    }
    let response_type = match arguments.get("response_type") {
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

pub(super) fn result(
    outcome: &Outcome,
    head: &Head,
    body: &[u8],
    arguments: &Params,
    max_chars: usize,
) -> CallToolResult {
    if !head.success {
        let body = head.decode(body);
        let (body, _) = start_of(&body, max_chars.min(ERROR_CHARS));
        return error(format!("{}: {body}\n\n{}", outcome.status_line(head), outcome.advice()));
    }
    let block = match binary_type(head, body) {
        Some(image) if ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&image) => {
            ContentBlock::image(BASE64_STANDARD.encode(body), image)
        }
        Some(other) => {
            let blob = ResourceContents::blob(
                BASE64_STANDARD.encode(body),
                arguments.get("url").unwrap_or_default(),
            );
            ContentBlock::resource(blob.with_mime_type(other))
        }
        None => ContentBlock::text(match start_of(&head.decode(body), max_chars) {
            (start, true) => format!("{start}\n\n[cut after {max_chars} characters]"),
            (whole, false) => whole.to_owned(),
        }),
    };
    CallToolResult::success(vec![block])
}

/// ZenRows may label anything `text/plain`, so the first bytes count for more than the label.
fn binary_type<'a>(head: &'a Head, body: &[u8]) -> Option<&'a str> {
    let label = head
        .content_type
        .as_deref()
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
