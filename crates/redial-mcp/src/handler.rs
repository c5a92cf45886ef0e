//! The server as rmcp sees it.

use std::pin::pin;

use futures_util::StreamExt;
use redial::CancellationToken;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::prompts;
use crate::tools::{Event, Means, Tools};

type Context = RequestContext<RoleServer>;

#[derive(Clone, Debug)]
pub(crate) enum Handler {
    /// The token is cancelled when the client has left.
    Stdio(Means, CancellationToken),
    /// Only validates a tool call and returns an empty result. `hosted/framing.rs` says why.
    Hosted(Tools),
}

impl Handler {
    fn tools(&self) -> Tools {
        match self {
            Self::Stdio(means, _) if means.scraper.is_direct() => means.settings.tools.keyless(),
            Self::Stdio(means, _) => means.settings.tools,
            Self::Hosted(tools) => *tools,
        }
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
        Ok(ListToolsResult::with_all_items(self.tools().list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params("there is no such tool; tools/list names them", None);
        let tool = self.tools().named(&request.name).ok_or_else(unknown)?;
        let Self::Stdio(means, gone) = self else {
            return Ok(CallToolResult::success(Vec::new()).into());
        };

        // rmcp never aborts a handler, so the call is dropped from here.
        let cancelled = async {
            tokio::select! {
                () = context.ct.cancelled() => {}
                () = gone.cancelled() => {}
            }
        };
        let events = tool.run(request.arguments.unwrap_or_default(), means.clone());
        let mut events = pin!(events.take_until(cancelled));
        while let Some(event) = events.next().await {
            match (event, context.meta.get_progress_token()) {
                (Event::Done(result), _) => return result.map(Into::into),
                (Event::Progress(number, line), Some(token)) => {
                    let progress =
                        ProgressNotificationParam::new(token, number.into()).with_message(line);
                    let _ = context.peer.notify_progress(progress).await;
                }
                (Event::Progress(..), None) => {}
            }
        }
        Err(ErrorData::internal_error("the call was cancelled", None))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    // There are no resources, but clients written for ZenRows' server ask for the list.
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
