//! What a tool is, and what all calls have in common.

mod arguments;
mod extract;
mod jobs;
mod outcome;
mod read;
mod scrape;
mod table;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use redial::Hooks;
use redial_scrape::Scraper;
use redial_serve::Share;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use tokio::sync::mpsc;

use self::arguments::{Argument, Arguments};
pub(crate) use self::jobs::RecentJobs;
pub(crate) use self::read::Shelf;
pub use self::table::Tools;
use crate::Settings;

#[derive(Debug)]
pub(crate) struct Tool {
    name: &'static str,
    description: &'static str,
    effect: Effect,
    arguments: &'static [&'static [Argument]],
    required: &'static [&'static str],
    /// `Err` says what is wrong with the arguments.
    call: for<'a> fn(&'a Call) -> BoxFuture<'a, Result<CallToolResult, String>>,
    /// Turns that `Err` into the tool's error result.
    refuse: fn(&str) -> CallToolResult,
}

/// What a tool does to the account, by which a client decides whether to ask its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Reads,
    Changes,
    Destroys,
}

/// The client, settings and shared state that a call uses.
#[derive(Clone, Debug)]
pub(crate) struct Means {
    pub(crate) scraper: Scraper,
    pub(crate) settings: Settings,
    /// The call's share of the hosted server's memory limit. `None` over stdio.
    pub(crate) memory: Option<Arc<Share>>,
    pub(crate) shelf: Shelf,
    pub(crate) recent_jobs: RecentJobs,
    /// A hash of the caller's key, where there are many callers.
    pub(crate) caller: u128,
    /// Whether the caller is on another machine, whose files cannot be written.
    pub(crate) is_hosted: bool,
}

/// A call of a tool, with validated arguments.
struct Call {
    tool: &'static str,
    arguments: Arguments,
    means: Means,
    hooks: Hooks,
    progress: mpsc::UnboundedSender<String>,
}

/// What a running call has to tell.
pub(crate) enum Event {
    /// Its number among the call's lines of progress, and the line.
    Progress(u32, String),
    Done(Result<CallToolResult, ErrorData>),
}

impl Tool {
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
        let (on_retry, retries) = (means.settings.on_retry, progress.clone());
        let hooks = Hooks::new().on_retry(move |retry| {
            on_retry(self.name, retry);
            let _ = retries.send(retry.to_string());
        });
        let given = self.with_present_names(given);
        let ignored = self.ignored(&given);
        let result = match Arguments::read(self, given) {
            Ok(arguments) => {
                (self.call)(&Call { tool: self.name, arguments, means, hooks, progress }).await
            }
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
