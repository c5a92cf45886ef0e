use std::io;

use futures_util::future::BoxFuture;
use redial::CancellationToken;
use redial_scrape::Scraper;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde_json::Value;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::sync::mpsc;

use crate::handler::Handler;
use crate::{LARGEST_MESSAGE, Settings};

/// Serves one client on stdin and stdout, until stdin closes or `stop` is cancelled. Either cancels
/// the calls in progress.
///
/// # Errors
///
/// If the client does not open the conversation as the protocol asks.
pub async fn serve_stdio(
    scraper: Scraper,
    settings: Settings,
    stop: CancellationToken,
) -> io::Result<()> {
    start(scraper, settings, stop).await
}

/// Not `async`, so that the server is compiled here and not in each crate that awaits it.
fn start(
    scraper: Scraper,
    settings: Settings,
    stop: CancellationToken,
) -> BoxFuture<'static, io::Result<()>> {
    Box::pin(converse(scraper, settings, stop))
}

async fn converse(scraper: Scraper, settings: Settings, stop: CancellationToken) -> io::Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let ((replies, to_write), (read, messages)) = (mpsc::channel(16), mpsc::channel(16));
    let gone = stop.child_token();
    let reading =
        tokio::spawn(read_lines(BufReader::new(stdin), read, replies.clone(), gone.clone()));
    let writing = tokio::spawn(write_lines(stdout, to_write, stop.clone()));

    let handler = Handler::Stdio(scraper, settings, gone);
    let result = match handler.serve_with_ct(Lines { messages, replies }, stop.child_token()).await
    {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(_) => Err(io::Error::other("the client did not begin with initialize")),
    };
    reading.abort();
    stop.run_until_cancelled(writing).await;
    result
}

/// One message a line. rmcp's own transport leaves bad JSON unanswered, and lets calls run for
/// five seconds after the end of stdin, which is enough for a retry.
struct Lines {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    replies: mpsc::Sender<ServerJsonRpcMessage>,
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        reply: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let replies = self.replies.clone();
        async move { replies.send(reply).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn read_lines(
    mut stdin: impl AsyncBufRead + Unpin,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    replies: mpsc::Sender<ServerJsonRpcMessage>,
    gone: CancellationToken,
) -> Option<()> {
    let _cancels_calls = gone.drop_guard();
    let mut is_rest_of_line = false;
    loop {
        let mut line = Vec::new();
        (&mut stdin)
            .take(LARGEST_MESSAGE as u64)
            .read_until(b'\n', &mut line)
            .await
            .ok()
            .filter(|length| *length > 0)?;
        let too_long = line.len() == LARGEST_MESSAGE && !line.ends_with(b"\n");
        if std::mem::replace(&mut is_rest_of_line, too_long) || line.trim_ascii().is_empty() {
            continue;
        }
        match serde_json::from_slice(&line) {
            Ok(message) => messages.send(message).await.ok()?,
            Err(_) if let Some(reply) = complaint(&line, too_long) => {
                replies.send(reply).await.ok()?
            }
            Err(_) => {}
        }
    }
}

/// The reply to a line that is no message. A notification gets none, however odd it is.
fn complaint(line: &[u8], too_long: bool) -> Option<ServerJsonRpcMessage> {
    let (error, id) = match serde_json::from_slice::<Value>(line) {
        _ if too_long => (ErrorData::invalid_request("a message may be at most 1 MiB", None), None),
        Err(error) => (ErrorData::parse_error(format!("not JSON: {error}"), None), None),
        Ok(message) if message["method"].is_string() && message.get("id").is_none() => return None,
        Ok(message) => {
            let id = serde_json::from_value::<RequestId>(message["id"].clone()).ok();
            (ErrorData::invalid_request("not a valid request", None), id)
        }
    };
    Some(ServerJsonRpcMessage::error(error, id))
}

async fn write_lines(
    mut stdout: impl AsyncWrite + Unpin,
    mut replies: mpsc::Receiver<ServerJsonRpcMessage>,
    stop: CancellationToken,
) {
    while let Some(reply) = replies.recv().await {
        let mut line = serde_json::to_vec(&reply).unwrap_or_default();
        line.push(b'\n');
        if stdout.write_all(&line).await.is_err() || stdout.flush().await.is_err() {
            return stop.cancel();
        }
    }
}
