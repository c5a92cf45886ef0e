//! What became of a tool's call, in words for the model and as `_meta`.

use http::StatusCode;
use redial::{Bytes, Cause, Fate, Report, Stop};
use redial_scrape::{Error, Head, Job, Page};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::{Call, Means};
use crate::Guard;

/// A page up to this size never waits for memory, so that large ones cannot hold up the rest.
pub(super) const SMALL_PAGE: usize = 256 << 10;

/// How much of an error's body the model is shown.
const ERROR_CHARS: usize = 4000;

pub(super) struct Answer {
    pub(super) head: Head,
    pub(super) body: Bytes,
}

pub(super) struct Outcome {
    pub(super) answer: Result<Answer, String>,
    report: Report,
    credits: Option<u64>,
    direct: bool,
}

impl Outcome {
    /// Gets the page that the call's `url` names. `Err` says why that cannot be asked for.
    pub(super) async fn of(call: &Call, job: &Job) -> Result<Self, String> {
        let url = call.arguments.required("url");
        redial::parse_url(url).and(call.means.scraper.check(job)).map_err(|it| it.to_string())?;
        Ok(Self::get(call, job, url).await)
    }

    async fn get(call: &Call, job: &Job, url: &str) -> Self {
        let means = &call.means;
        match means.scraper.get(job, url, call.hooks.clone()).await {
            // Boxed, to keep the future small while it waits for the response.
            Ok(page) => Box::pin(Self::read(page, means)).await,
            Err(error) => Self::failed(&error, None, means),
        }
    }

    fn failed(error: &redial::Error, credits: Option<u64>, means: &Means) -> Self {
        let direct = means.scraper.is_direct();
        let why = match error.cause() {
            Cause::PrivateAddress => format!(
                "Refused: {error}. Only the server's operator can allow it {}",
                (means.settings.how_to_lift)(Guard::PrivateAddress)
            ),
            Cause::Forbidden => format!("Refused, and {error}"),
            Cause::Held if direct => {
                format!("Held back by the site's limit, such as a Crawl-delay: {error}")
            }
            _ if direct => format!("Network error contacting the site: {error}"),
            _ => format!("Network error contacting Zenrows: {error}"),
        };
        Self { answer: Err(why), report: error.report().clone(), credits, direct }
    }

    async fn read(mut page: Page, means: &Means) -> Self {
        let Means { scraper, memory, .. } = means;
        let direct = scraper.is_direct();
        let (credits, report) = (page.head.credits, page.head.report.clone());
        if let Some(memory) = memory {
            let (mut room, largest) = (SMALL_PAGE, scraper.engine().body_limit());
            while room < largest && page.is_longer_than(room).await {
                room = room.saturating_mul(2).min(largest);
                memory.grow(room, largest).await;
            }
        }
        match page.read_bytes().await {
            Ok(body) => {
                Self { answer: Ok(Answer { head: page.head, body }), report, credits, direct }
            }
            Err(Error::Call(error)) => Self::failed(&error, credits, means),
            Err(error) => Self {
                answer: Err(format!("Cannot read the page: {error}")),
                report,
                credits,
                direct,
            },
        }
    }

    pub(super) fn status_line(&self, head: &Head) -> String {
        format!("{} error {}", if self.direct { "HTTP" } else { "Zenrows" }, head.status.as_u16())
    }

    /// Whether trying again is safe.
    pub(super) fn advice(&self) -> &'static str {
        match (self.report.worst_fate(), self.report.stop()) {
            _ if self.is_free_answer() => {
                "This request was answered and cost nothing. Sending it again unchanged will likely end the same way."
            }
            (Fate::Served, _) if self.direct => {
                "This request was answered. Sending it again unchanged will likely end the same way."
            }
            (Fate::MaybeServed, _) if self.direct => {
                "This request may have reached the site. It only reads, so it is safe to try again."
            }
            (Fate::Served, _) => {
                "This request was answered. Sending it again unchanged will likely end the same way, and may be charged."
            }
            (Fate::MaybeServed, _) => {
                "This request may have been served and charged. Trying again could pay twice."
            }
            (_, Stop::Permanent) => {
                "This request was not sent. Trying again unchanged will fail in the same way."
            }
            _ => {
                "This request was not served and cost nothing. It is safe to try again after a pause."
            }
        }
    }

    /// ZenRows charges nothing for a page that it could not get.
    fn is_free_answer(&self) -> bool {
        let Some((last, earlier)) = self.report.attempts().split_last() else { return false };
        let is_free = |status| {
            status == Some(StatusCode::UNPROCESSABLE_ENTITY)
                || self.report.worst_fate() < Fate::MaybeServed
        };
        !self.direct
            && last.fate == Fate::Served
            && is_free(last.status)
            && self.credits.is_none_or(|credits| credits == 0)
            && earlier.iter().all(|it| it.fate != Fate::MaybeServed)
    }

    /// The result that `make` gives for an answer, or an error if there was none.
    pub(super) fn result(
        &self,
        tool: &str,
        make: impl FnOnce(&Head, &[u8]) -> CallToolResult,
    ) -> CallToolResult {
        let mut result = match &self.answer {
            Err(trouble) => error(format!("{trouble}\n\n{}", self.advice())),
            Ok(Answer { head, body }) => {
                let mut result = make(head, body);
                result.content.extend(head.warning.as_deref().map(warning));
                result
            }
        };
        self.add_to(&mut result, tool);
        result
    }

    /// For an answer with an error status.
    pub(super) fn failure(&self, head: &Head, body: &[u8], max_chars: usize) -> CallToolResult {
        let body = head.decode(body);
        let (body, _) = start_of(&body, max_chars.min(ERROR_CHARS));
        error(format!("{}: {body}\n\n{}", self.status_line(head), self.advice()))
    }

    pub(super) fn add_to(&self, result: &mut CallToolResult, tool: &str) {
        let (fate, stop, attempts) =
            (self.report.fate().as_str(), self.report.stop().as_str(), self.report.attempts());
        tracing::info!(target: "redial", tool, fate, attempts = attempts.len(), stop, credits = self.credits, "call");
        let mut meta =
            rmcp::model::object(json!({ "fate": fate, "stop": stop, "attempts": attempts }));
        meta.extend(self.credits.map(|credits| ("credits".into(), credits.into())));
        let cost = self.answer.as_ref().ok().and_then(|answer| answer.head.cost_usd);
        meta.extend(cost.map(|cost| ("cost_usd".into(), cost.into())));
        result.meta = Some(meta.into());
    }
}

pub(super) fn error(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

pub(super) fn invalid_arguments(problem: &str) -> CallToolResult {
    error(format!("Invalid arguments: {problem}"))
}

pub(super) fn invalid_usage(problem: &str) -> CallToolResult {
    error(json!({ "code": "INVALID_USAGE", "message": problem }).to_string())
}

pub(super) fn warning(text: &str) -> ContentBlock {
    ContentBlock::text(format!("Warning: {text}."))
}

/// The first `max_chars` characters, and whether there were more.
pub(super) fn start_of(text: &str, max_chars: usize) -> (&str, bool) {
    match (text.len() > max_chars).then(|| text.char_indices().nth(max_chars)).flatten() {
        Some((end, _)) => (&text[..end], true),
        None => (text, false),
    }
}
