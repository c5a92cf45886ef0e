use redial_scrape::{Head, Job};
use redial_zenrows::ApiErrorKind;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use super::arguments::{Argument, Arguments, Kind};
use super::outcome::{Outcome, error, invalid_usage, start_of};
use super::{Call, Effect, Tool, scrape};

const NAME: &str = "extract";

pub(super) const TOOL: Tool = Tool {
    name: NAME,
    description: DESCRIPTION,
    arguments: &[scrape::COMMON, ARGUMENTS],
    effect: Effect::Reads,
    required: &["url"],
    call: |call| Box::pin(extract(call)),
    refuse: invalid_usage,
};

const DESCRIPTION: &str = "Returns the data on one web page as JSON: what the page is about, or the fields that CSS selectors pick. \
    For the page's text, use scrape. Rendering and proxies need a ZenRows key.";

const ARGUMENTS: &[Argument] = &[
    (
        "mode",
        Kind::Choice(&["auto", "autoparse", "css"]),
        "auto (the default) understands the page, autoparse is a generic parser, and css needs css_extractor",
    ),
    ("mode_auto", Kind::Flag, "Let ZenRows choose rendering and proxies; true by default"),
    ("include_html", Kind::Flag, "Also return the page's HTML, where ZenRows gives it"),
    (
        "fallback_autoparse",
        Kind::Flag,
        "Ask autoparse when mode auto does not serve the page; true by default",
    ),
];

async fn extract(call: &Call) -> Result<CallToolResult, String> {
    let outcome = Outcome::of(call, &job(&call.arguments)?).await?;
    Ok(outcome.result(NAME, |head, body| result(&outcome, head, body, &call.arguments)))
}

fn mode(arguments: &Arguments) -> &str {
    let implied = if arguments.is_on("css_extractor") { "css" } else { "auto" };
    arguments.text("mode").unwrap_or(implied)
}

fn job(arguments: &Arguments) -> Result<Job, String> {
    let params =
        arguments.pass_on(&["js_render", "premium_proxy", "proxy_country", "wait_for", "wait"]);
    let mut job = Job::extract();
    job.params = match mode(arguments) {
        "css" => params
            .css_extractor(arguments.text("css_extractor").ok_or("mode css needs css_extractor")?),
        other if arguments.is_on("css_extractor") => {
            return Err(format!("css_extractor needs mode css, not {other}"));
        }
        "autoparse" => params.autoparse(true),
        _ => params,
    };
    job.auto_mode = !arguments.is_off("mode_auto");
    job.fallback = !arguments.is_off("fallback_autoparse");
    Ok(job)
}

fn result(outcome: &Outcome, head: &Head, body: &[u8], arguments: &Arguments) -> CallToolResult {
    let (body, mode) =
        (head.decode(body), if head.fell_back { "autoparse" } else { mode(arguments) });
    let mut result = json!({ "ok": true, "mode": mode, "empty": true, "data": null });
    match (head.api_error.as_ref().map(|it| it.kind()), serde_json::from_str::<Value>(&body)) {
        (Some(ApiErrorKind::NoDataExtracted), _) => {
            result["noDataExtracted"] = true.into();
            result["message"] = "The page was understood, and every field was empty.".into();
        }
        _ if !head.success => return error(failure(outcome, head, &body, mode).to_string()),
        (_, Ok(mut data)) => {
            if head.wraps_data && data.get("parsed").is_some() {
                if let Some(html) =
                    data["html"].as_str().filter(|_| arguments.is_on("include_html"))
                {
                    result["html"] = html.into();
                }
                data = data["parsed"].take();
            }
            (result["empty"], result["data"]) = (is_empty(&data).into(), data);
        }
        (_, Err(_)) => result["raw"] = body.into(),
    }
    cut(&mut result, arguments.number("max_chars").unwrap_or(usize::MAX));
    if head.fell_back {
        result["fellBackToAutoparse"] = true.into();
    }
    CallToolResult::success(vec![ContentBlock::text(result.to_string())])
}

fn cut(result: &mut Value, max_chars: usize) {
    // JSON that is cut is no longer JSON, so it moves to a string.
    let data = result
        .get("data")
        .filter(|it| max_chars < usize::MAX && !it.is_null())
        .map(Value::to_string);
    if let Some(data) = data.filter(|data| start_of(data, max_chars).1) {
        (result["data"], result["raw"]) = (Value::Null, data.into());
    }
    for field in ["raw", "html"] {
        if let Some((start, true)) =
            result.get(field).and_then(Value::as_str).map(|text| start_of(text, max_chars))
        {
            (result[field], result["truncated"]) = (start.into(), true.into());
        }
    }
}

fn failure(outcome: &Outcome, head: &Head, body: &str, mode: &str) -> Value {
    let api_error = head.api_error.as_ref();
    let mut failure = json!({
        "code": api_error.and_then(|it| it.code()).unwrap_or("EXTRACT_FAILED"),
        "message": outcome.status_line(head),
        "detail": start_of(body, 500).0,
        "mode": mode,
        "advice": outcome.advice(),
    });
    if let Some(refusal) = api_error.filter(|it| it.kind() == ApiErrorKind::ExtractRefused) {
        failure["reason"] = refusal.reason().unwrap_or("domain_not_prepared").into();
        failure["status"] = head.status.as_u16().into();
        failure["advice"] = "Extract does not serve this page. Use mode css or autoparse.".into();
    }
    failure
}

/// Whether every leaf is null or blank. Zero and false are data.
fn is_empty(data: &Value) -> bool {
    match data {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_empty),
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
