//! The table of tools, and what their calls have in common.

mod arguments;
mod extract;
mod outcome;
mod read;
mod scrape;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use redial::Hooks;
use redial_scrape::Scraper;
use redial_serve::Share;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use tokio::sync::mpsc;

use self::arguments::{Argument, Arguments};
pub(crate) use self::read::Shelf;
use crate::Settings;

static TOOLS: [Tool; 3] = [scrape::TOOL, extract::TOOL, read::TOOL];

#[derive(Debug)]
pub(crate) struct Tool {
    name: &'static str,
    description: &'static str,
    arguments: &'static [&'static [Argument]],
    required: &'static [&'static str],
    /// `Err` says what is wrong with the arguments.
    call: for<'a> fn(&'a Call) -> BoxFuture<'a, Result<CallToolResult, String>>,
    /// Makes a result of that.
    refuse: fn(&str) -> CallToolResult,
}

/// What a call is made with.
#[derive(Clone, Debug)]
pub(crate) struct Means {
    pub(crate) scraper: Scraper,
    pub(crate) settings: Settings,
    /// Its share of a memory that calls take turns at, if there is one.
    pub(crate) memory: Option<Arc<Share>>,
    pub(crate) shelf: Shelf,
    /// A hash of the caller's key, where there are many callers.
    pub(crate) caller: u128,
}

/// A call of a tool, with arguments that have passed its table.
struct Call {
    arguments: Arguments,
    means: Means,
    hooks: Hooks,
}

/// What a running call has to tell.
pub(crate) enum Event {
    /// Its number among the call's lines of progress, and the line.
    Progress(u32, String),
    Done(Result<CallToolResult, ErrorData>),
}

pub(crate) fn list() -> Vec<rmcp::model::Tool> {
    let describe = |tool: &Tool| {
        let hints = ToolAnnotations::new().read_only(true).destructive(false).open_world(true);
        rmcp::model::Tool::new(tool.name, tool.description, rmcp::model::object(tool.schema()))
            .with_annotations(hints)
    };
    TOOLS.iter().map(describe).collect()
}

impl Tool {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// Makes the call. Dropping the stream cancels it.
    pub(crate) fn run(&'static self, given: JsonObject, means: Means) -> BoxStream<'static, Event> {
        let (progress, mut lines) = mpsc::unbounded_channel();
        let call = caught(Box::pin(self.answer(given, means, progress)));
        let lines = stream::poll_fn(move |context| lines.poll_recv(context)).zip(stream::iter(1..));
        stream::select(
            lines.map(|(line, number)| Event::Progress(number, line)),
            Box::pin(call.map(Event::Done)).into_stream(),
        )
        .boxed()
    }

    async fn answer(
        &'static self,
        given: JsonObject,
        means: Means,
        progress: mpsc::UnboundedSender<String>,
    ) -> CallToolResult {
        let on_retry = means.settings.on_retry;
        let hooks = Hooks::new().on_retry(move |retry| {
            on_retry(self.name, retry);
            let _ = progress.send(retry.to_string());
        });
        let ignored = self.ignored(&given);
        let result = match Arguments::read(self, given) {
            Ok(arguments) => (self.call)(&Call { arguments, means, hooks }).await,
            Err(problem) => Err(problem),
        };
        let mut result = result.unwrap_or_else(|problem| (self.refuse)(&problem));
        result.content.extend(ignored.map(ContentBlock::text));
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
