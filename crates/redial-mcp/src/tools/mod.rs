//! The two tools, and what their calls have in common.

mod arguments;
mod extract;
mod outcome;
mod scrape;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use redial::Hooks;
use redial_scrape::Scraper;
use redial_serve::Share;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, JsonObject, ToolAnnotations};
use tokio::sync::mpsc;

use self::arguments::{Argument, COMMON};
use self::outcome::{Answer, Outcome};
use crate::Settings;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tool {
    Scrape,
    Extract,
}

/// What a call is made with.
pub(crate) struct Means {
    pub(crate) scraper: Scraper,
    pub(crate) settings: Settings,
    /// Its share of a memory that calls take turns at, if there is one.
    pub(crate) memory: Option<Arc<Share>>,
}

/// What a running call has to tell.
pub(crate) enum Event {
    /// Its number among the call's retries, and a line about it.
    Retry(u32, String),
    Done(Result<CallToolResult, ErrorData>),
}

pub(crate) fn list() -> Vec<rmcp::model::Tool> {
    let describe = |tool: Tool, description| {
        let schema = rmcp::model::object(arguments::schema(tool.arguments()));
        let hints = ToolAnnotations::new().read_only(true).destructive(false).open_world(true);
        rmcp::model::Tool::new(tool.name(), description, schema).with_annotations(hints)
    };
    vec![describe(Tool::Scrape, scrape::DESCRIPTION), describe(Tool::Extract, extract::DESCRIPTION)]
}

impl Tool {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Scrape, Self::Extract].into_iter().find(|tool| tool.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Scrape => "scrape",
            Self::Extract => "extract",
        }
    }

    fn arguments(self) -> impl Iterator<Item = &'static Argument> {
        COMMON.iter().chain(match self {
            Self::Scrape => scrape::ARGUMENTS,
            Self::Extract => extract::ARGUMENTS,
        })
    }

    /// Makes the call. Dropping the stream cancels it.
    pub(crate) fn run(self, given: JsonObject, means: Means) -> BoxStream<'static, Event> {
        let settings = means.settings;
        let (retries, mut lines) = mpsc::unbounded_channel();
        let hooks = Hooks::new().on_retry(move |retry| {
            (settings.on_retry)(self.name(), retry);
            let _ = retries.send(retry.to_string());
        });
        let call = caught(Box::pin(async move { self.call(given, &means, hooks).await }));
        let lines = stream::poll_fn(move |context| lines.poll_recv(context)).zip(stream::iter(1..));
        stream::select(
            lines.map(|(line, number)| Event::Retry(number, line)),
            Box::pin(call.map(Event::Done)).into_stream(),
        )
        .boxed()
    }

    async fn call(self, given: JsonObject, means: &Means, hooks: Hooks) -> CallToolResult {
        let Means { scraper, settings, .. } = means;
        let prepared = arguments::read(self.arguments(), &given).and_then(|arguments| {
            let job = match self {
                Self::Scrape => scrape::job(&arguments, settings),
                Self::Extract => extract::job(&arguments)?,
            };
            redial::parse_url(arguments.get("url").unwrap_or_default())
                .and(scraper.check(&job))
                .map_err(|it| it.to_string())?;
            Ok((arguments, job))
        });
        drop(given);
        let (arguments, job) = match (prepared, self) {
            (Ok(prepared), _) => prepared,
            (Err(problem), Self::Scrape) => {
                return outcome::error(format!("Invalid arguments: {problem}"));
            }
            (Err(problem), Self::Extract) => return extract::invalid_usage(&problem),
        };

        let outcome =
            Outcome::of(means, &job, arguments.get("url").unwrap_or_default(), hooks).await;
        let max_chars =
            arguments.get("max_chars").and_then(|it| it.parse().ok()).unwrap_or(usize::MAX);
        let mut result = match (&outcome.answer, self) {
            (Err(trouble), _) => outcome::error(format!("{trouble}\n\n{}", outcome.advice())),
            (Ok(Answer { head, body }), Self::Scrape) => {
                scrape::result(&outcome, head, body, &arguments, max_chars)
            }
            (Ok(Answer { head, body }), Self::Extract) => {
                extract::result(&outcome, head, body, &arguments, max_chars)
            }
        };
        outcome.add_to(&mut result, self.name());
        result
    }
}

/// rmcp would send no reply for a tool that panics.
async fn caught<T>(call: impl Future<Output = T>) -> Result<T, ErrorData> {
    let panicked =
        |_| ErrorData::internal_error("the tool failed; the request may have been served", None);
    AssertUnwindSafe(call).catch_unwind().await.map_err(panicked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_tool_becomes_an_error_reply() {
        let result = caught::<()>(async { panic!("a fault") }).now_or_never().unwrap();
        assert_eq!(result.unwrap_err().code, rmcp::model::ErrorCode::INTERNAL_ERROR);
    }
}
