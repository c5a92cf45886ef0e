//! What became of a tool's call, in words for the model and as `_meta`.

use redial::{Bytes, Cause, Fate, Hooks, Report, Stop};
use redial_scrape::{Error, Head, Job};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::Means;
use crate::Guard;

/// A page up to this size never waits for memory, so that large ones cannot hold up the rest.
const SMALL_PAGE: usize = 256 << 10;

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
    pub(super) async fn of(means: &Means, job: &Job, url: &str, hooks: Hooks) -> Self {
        let Means { scraper, settings, memory } = means;
        let direct = scraper.is_direct();
        let network_error = |error: &redial::Error| match error.cause() {
            Cause::PrivateAddress => format!(
                "Refused: {error}. Only the server's operator can allow it {}",
                (settings.how_to_lift)(Guard::PrivateAddress)
            ),
            _ if direct => format!("Network error contacting the site: {error}"),
            _ => format!("Network error contacting Zenrows: {error}"),
        };
        let mut page = match scraper.get(job, url, hooks).await {
            Ok(page) => page,
            Err(error) => {
                return Self {
                    answer: Err(network_error(&error)),
                    report: error.report().clone(),
                    credits: None,
                    direct,
                };
            }
        };
        let head = page.head.clone();
        let (credits, report) = (head.credits, head.report.clone());
        if let Some(memory) = memory {
            let (mut room, largest) = (SMALL_PAGE, scraper.engine().body_limit());
            while room < largest && page.is_longer_than(room).await {
                room = room.saturating_mul(2).min(largest);
                memory.grow(room, largest).await;
            }
        }
        match page.bytes().await {
            Ok(body) => Self { answer: Ok(Answer { head, body }), report, credits, direct },
            Err(Error::Call(error)) => Self {
                answer: Err(network_error(&error)),
                report: error.report().clone(),
                credits,
                direct,
            },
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

    pub(super) fn add_to(&self, result: &mut CallToolResult, tool: &str) {
        let (fate, stop, attempts) =
            (self.report.fate().as_str(), self.report.stop().as_str(), self.report.attempts());
        tracing::info!(target: "redial", tool, fate, attempts = attempts.len(), stop, credits = self.credits, "call");
        let mut meta =
            rmcp::model::object(json!({ "fate": fate, "stop": stop, "attempts": attempts }));
        meta.extend(self.credits.map(|credits| ("credits".into(), credits.into())));
        result.meta = Some(meta.into());
    }
}

pub(super) fn error(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

/// The first `max_chars` characters, and whether there were more.
pub(super) fn start_of(text: &str, max_chars: usize) -> (&str, bool) {
    match (text.len() > max_chars).then(|| text.char_indices().nth(max_chars)).flatten() {
        Some((end, _)) => (&text[..end], true),
        None => (text, false),
    }
}
