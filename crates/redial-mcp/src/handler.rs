//! The server as rmcp sees it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use redial::{CancellationToken, Hooks};
use redial_scrape::Scraper;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::mpsc;

use crate::tools::{self, Tool};
use crate::{Settings, prompts};

type Context = RequestContext<RoleServer>;

#[derive(Clone, Debug)]
pub(crate) struct Handler {
    /// `None` when hosted, where each call brings its [`Caller`].
    pub(crate) scraper: Option<Scraper>,
    pub(crate) settings: Settings,
    /// Cancelled when the one client on stdio has left.
    pub(crate) gone: CancellationToken,
}

/// Whose key a hosted call spends, and the token that its client's cancel reaches.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) scraper: Scraper,
    pub(crate) gone: CancellationToken,
}

impl Handler {
    fn caller<'a>(&'a self, context: &'a Context) -> Option<(&'a Scraper, &'a CancellationToken)> {
        let hosted = context
            .extensions
            .get::<http::request::Parts>()
            .and_then(|it| it.extensions.get::<Caller>());
        hosted.map(|it| (&it.scraper, &it.gone)).or(self.scraper.as_ref().zip(Some(&self.gone)))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_prompts().build(),
        );
        info.server_info = Implementation::new("redial", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params("there is no such tool; there are scrape and extract", None)
        };
        let tool = Tool::named(&request.name).ok_or_else(unknown)?;
        let no_key = || ErrorData::invalid_request("a tool call needs an API key", None);
        let (scraper, gone) = self.caller(&context).ok_or_else(no_key)?;

        let (on_retry, progress_token) =
            (self.settings.on_retry, context.meta.get_progress_token());
        let (retries, mut to_report) = mpsc::unbounded_channel();
        let hooks = Hooks::new().on_retry(move |retry| {
            on_retry(tool.name(), retry);
            let _ = retries.send(retry.to_string());
        });
        let report_progress = async {
            let mut count = 0.0;
            while let (Some(token), Some(line)) = (&progress_token, to_report.recv().await) {
                count += 1.0;
                let progress =
                    ProgressNotificationParam::new(token.clone(), count).with_message(line);
                let _ = context.peer.notify_progress(progress).await;
            }
            std::future::pending().await
        };

        // rmcp never aborts a handler, and sends no reply for one that panics.
        let call = tool.call(request.arguments.unwrap_or_default(), scraper, &self.settings, hooks);
        let cancelled = || Err(ErrorData::internal_error("the call was cancelled", None));
        tokio::select! {
            biased;
            () = context.ct.cancelled() => cancelled(),
            () = gone.cancelled() => cancelled(),
            () = report_progress => cancelled(),
            result = caught(Box::pin(call)) => result.map(Into::into),
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    // There are none, but clients of ZenRows' server ask.
    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::default())
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::default())
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        prompts::get(&request.name, &request.arguments.unwrap_or_default()).map(Into::into)
    }
}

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
