mod batches;

use std::io;

use futures_util::future::BoxFuture;
use redial::CancellationToken;
use redial_scrape::Scraper;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};
use tokio::sync::mpsc;

use self::batches::Batches;
use crate::handler::Handler;
use crate::tools::{Means, RecentJobs, Shelf};
use crate::{LARGEST_MESSAGE, Settings, batch};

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

    let handler = Handler::Stdio(
        Means {
            scraper,
            settings,
            memory: None,
            shelf: Shelf::new(),
            recent_jobs: RecentJobs::default(),
            caller: 0,
            is_hosted: false,
        },
        gone,
    );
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

/// A transport with one message per line. rmcp's own leaves bad JSON unanswered, and lets calls run
/// for five seconds after stdin closes, which is long enough to send an unwanted retry.
struct Lines {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    replies: mpsc::Sender<Output>,
}

/// What the writer of stdout is told.
enum Output {
    Reply(Box<ServerJsonRpcMessage>),
    /// A batch: the requests whose replies it still awaits, and the replies that are ready.
    Batch(Vec<RequestId>, Vec<ServerJsonRpcMessage>),
    Cancelled(RequestId),
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        reply: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let replies = self.replies.clone();
        async move {
            replies
                .send(Output::Reply(reply.into()))
                .await
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        }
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
    replies: mpsc::Sender<Output>,
    gone: CancellationToken,
) -> Option<()> {
    let _cancels_calls = gone.drop_guard();
    let (mut is_rest_of_line, mut revision) = (false, String::new());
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
        let (read, output) = match serde_json::from_slice(&line) {
            _ if too_long => (
                Vec::new(),
                refusal(ErrorData::invalid_request("a message may be at most 1 MiB", None)),
            ),
            Err(error) => {
                (Vec::new(), refusal(ErrorData::parse_error(format!("not JSON: {error}"), None)))
            }
            Ok(Value::Array(parts)) => match batch::check(&revision, &parts) {
                Ok(()) => read_batch(&parts),
                Err(why) => (Vec::new(), refusal(ErrorData::invalid_request(why, None))),
            },
            Ok(message) => {
                if message["method"] == "initialize" {
                    revision =
                        message["params"]["protocolVersion"].as_str().unwrap_or_default().into();
                }
                match ClientJsonRpcMessage::deserialize(&message) {
                    Ok(read) => (vec![read], cancelled(&message).into_iter().collect()),
                    Err(_) => (
                        Vec::new(),
                        complaint(&message)
                            .map(|it| Output::Reply(it.into()))
                            .into_iter()
                            .collect(),
                    ),
                }
            }
        };
        for output in output {
            replies.send(output).await.ok()?;
        }
        for message in read {
            messages.send(message).await.ok()?;
        }
    }
}

fn read_batch(parts: &[Value]) -> (Vec<ClientJsonRpcMessage>, Vec<Output>) {
    let (mut read, mut awaited, mut complaints) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts {
        match ClientJsonRpcMessage::deserialize(part) {
            Ok(message) => {
                if let ClientJsonRpcMessage::Request(request) = &message {
                    awaited.push(request.id.clone());
                }
                read.push(message);
            }
            Err(_) => complaints.extend(complaint(part)),
        }
    }
    (
        read,
        [Output::Batch(awaited, complaints)]
            .into_iter()
            .chain(parts.iter().filter_map(cancelled))
            .collect(),
    )
}

fn cancelled(message: &Value) -> Option<Output> {
    let id = (message["method"] == "notifications/cancelled")
        .then(|| &message["params"]["requestId"])?;
    RequestId::deserialize(id).ok().map(Output::Cancelled)
}

fn refusal(error: ErrorData) -> Vec<Output> {
    vec![Output::Reply(ServerJsonRpcMessage::error(error, None).into())]
}

/// The error reply to JSON that is not a valid message. A malformed notification gets none.
fn complaint(message: &Value) -> Option<ServerJsonRpcMessage> {
    let is_notification = message["method"].is_string() && message.get("id").is_none();
    let error = ErrorData::invalid_request("not a valid request", None);
    (!is_notification)
        .then(|| ServerJsonRpcMessage::error(error, RequestId::deserialize(&message["id"]).ok()))
}

async fn write_lines(
    mut stdout: impl AsyncWrite + Unpin,
    mut replies: mpsc::Receiver<Output>,
    stop: CancellationToken,
) {
    let mut batches = Batches::default();
    while let Some(output) = replies.recv().await {
        let Some(mut line) = batches.line_after(output) else { continue };
        line.push(b'\n');
        if stdout.write_all(&line).await.is_err() || stdout.flush().await.is_err() {
            return stop.cancel();
        }
    }
}
