//! What happens to a request before rmcp sees it.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use redial::Bytes;
use redial_scrape::Scraper;
use redial_serve::guarded;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::framing::{Framing, Message};
use super::running::{Running, call_id};
use super::upload::{Unread, Upload, Uploads};
use super::{Hosted, access};
use crate::Guard;
use crate::handler::Handler;
use crate::tools::{Means, Tool};

/// rmcp takes some 40 KB while it checks a call, which a burst of calls must not multiply.
const CHECKS_AT_ONCE: usize = 32;

/// Issued to clients of the 2025 revisions, purely to tell their request ids apart.
const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

const EVENT_STREAM: &str = "text/event-stream";

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) struct Front {
    hosted: Hosted,
    running: Running,
    uploads: Uploads,
    checks: Semaphore,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

/// A message with its turn at being checked.
struct Parsed<'a> {
    upload: Upload,
    message: Value,
    turn: Option<SemaphorePermit<'a>>,
}

impl Front {
    pub(super) fn new(hosted: Hosted) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true);
        let rmcp = StreamableHttpService::new(
            || Ok(Handler::Hosted),
            Arc::default(),
            config.disable_allowed_hosts(),
        );
        Self {
            hosted,
            running: Running::default(),
            uploads: Uploads::new(),
            checks: Semaphore::new(CHECKS_AT_ONCE),
            rmcp,
        }
    }

    /// Takes the cancels that land on other replicas, for ever.
    pub(super) async fn follow_fleet(&self) {
        #[cfg(feature = "fleet")]
        if let Some(fleet) = &self.hosted.fleet {
            fleet.on_cancel(|id| _ = self.running.cancel(id)).await;
        }
        std::future::pending().await
    }

    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Answer {
        let (head, body) = request.into_parts();
        if head.uri.path() == "/health" {
            return reply(StatusCode::OK, "application/json", r#"{"ok":true}"#);
        }
        if let Err(guard) = self.hosted.access.check(&head) {
            let header = if guard == Guard::Host { "Host" } else { "Origin" };
            let how = (self.hosted.settings.how_to_lift)(guard);
            let why = format!("this {header} is not allowed; the operator can add it {how}");
            return refusal(StatusCode::FORBIDDEN, &why);
        }
        let mut cors = http::HeaderMap::new();
        access::allow_origin(&head.headers, &mut cors);
        let mut answer = match (head.uri.path(), &head.method) {
            ("/mcp" | "/mcp/", &Method::POST) => self.post(head, body).await,
            ("/mcp" | "/mcp/", &Method::OPTIONS) => reply(StatusCode::NO_CONTENT, "text/plain", ""),
            ("/mcp" | "/mcp/", _) => {
                with(refusal(StatusCode::METHOD_NOT_ALLOWED, "use POST"), ALLOW, "POST")
            }
            _ => refusal(StatusCode::NOT_FOUND, "the server is at /mcp"),
        };
        answer.headers_mut().extend(cors);
        answer
    }

    async fn post(&self, head: Parts, body: Incoming) -> Answer {
        let upload = match self.uploads.read(body).await {
            Ok(upload) => upload,
            Err(Unread::TooLarge) => {
                return refusal(StatusCode::PAYLOAD_TOO_LARGE, "a message may be at most 1 MiB");
            }
            Err(Unread::Broken) => {
                return refusal(StatusCode::BAD_REQUEST, "the message did not arrive whole");
            }
            Err(Unread::NoRoom) => return busy("too many large messages are in progress"),
        };
        let turn = self.checks.acquire().await.ok();
        let body = upload.bytes.clone();
        let message = match serde_json::from_slice(&body) {
            Ok(message @ Value::Object(_)) => message,
            Ok(_) => return rpc_error(StatusCode::BAD_REQUEST, -32600, "send one JSON-RPC object"),
            Err(error) => {
                return rpc_error(StatusCode::BAD_REQUEST, -32700, &format!("not JSON: {error}"));
            }
        };

        let key = access::key(&head);
        let id_of = |request_id| {
            Some(call_id(key.as_ref()?, head.headers.get(SESSION)?.as_bytes(), request_id))
        };
        match message["method"].as_str() {
            Some("tools/call") if message.get("id").is_some() => {
                let id = id_of(&message["id"]);
                drop(body);
                self.call(head, Parsed { upload, message, turn }, key, id).await
            }
            Some("initialize") => {
                let session = format!("{:032x}", fastrand::u128(..));
                with(self.forward(head, body).await, SESSION, &session)
            }
            Some("notifications/cancelled") => {
                if let Some(id) = id_of(&message["params"]["requestId"]) {
                    drop(turn);
                    self.cancel(id).await;
                }
                self.forward(head, body).await
            }
            _ => self.forward(head, body).await,
        }
    }

    async fn call(
        &self,
        head: Parts,
        Parsed { upload, mut message, turn }: Parsed<'_>,
        key: Option<String>,
        id: Option<u128>,
    ) -> Answer {
        let Some(zenrows) = key.and_then(|key| self.hosted.zenrows.with_key(&key).ok()) else {
            let answer =
                refusal(StatusCode::UNAUTHORIZED, "send your ZenRows API key as a Bearer token");
            return with(answer, WWW_AUTHENTICATE, r#"Bearer realm="redial""#);
        };
        let Some(place) = self.hosted.calls.enter() else {
            return busy("too many calls are in progress");
        };
        let (gone, listing) = id.map(|id| self.running.add(id)).unzip();
        let gone = gone.unwrap_or_default();

        let (checked, frame) = self.forward(head, upload.bytes.clone()).await.into_parts();
        let Ok(frame) = frame.collect().await.map(|frame| frame.to_bytes());
        let tool = message["params"]["name"].as_str().and_then(Tool::named);
        let (Some(tool), Some(framing)) = (tool, Framing::of(&frame, &message)) else {
            return Response::from_parts(checked, Full::new(frame).boxed_unsync());
        };
        let arguments =
            serde_json::from_value(message["params"]["arguments"].take()).unwrap_or_default();
        drop((message, frame, checked, turn));

        let memory = Arc::new(self.hosted.memory.share());
        let (scraper, settings) = (Scraper::zenrows(zenrows), self.hosted.settings);
        let events = tool.run(arguments, Means { scraper, settings, memory: Some(memory.clone()) });
        let events = events.take_until(Box::pin(gone.cancelled_owned()));
        let mut messages = events.filter_map(move |event| ready(framing.message(event)));

        // The call counts until the last of its bytes has gone to the client.
        let held = Arc::new((place, listing, upload.into_arguments()));
        let counted = move |bytes: Vec<u8>| {
            memory.resize(bytes.capacity());
            guarded(bytes, (memory.clone(), held.clone()))
        };
        match messages.next().await {
            // A cancelled call gets no reply, and its POST is ended so that it holds no connection.
            None => reply(StatusCode::OK, EVENT_STREAM, ""),
            Some(Message::Reply(json)) => reply(StatusCode::OK, "application/json", counted(json)),
            Some(progress) => {
                let events = stream::iter([progress]).chain(messages).map(move |message| {
                    let event = message.as_event();
                    let is_reply = matches!(message, Message::Reply(_));
                    Ok(Frame::data(if is_reply { counted(event) } else { event.into() }))
                });
                with(
                    Response::new(StreamBody::new(events).boxed_unsync()),
                    CONTENT_TYPE,
                    EVENT_STREAM,
                )
            }
        }
    }

    async fn cancel(&self, id: u128) {
        if !self.running.cancel(id) {
            #[cfg(feature = "fleet")]
            if let Some(fleet) = &self.hosted.fleet {
                fleet.cancel(id).await;
            }
        }
    }

    async fn forward(&self, head: Parts, body: Bytes) -> Answer {
        Box::pin(self.rmcp.handle(Request::from_parts(head, Full::new(body))))
            .await
            .map(BodyExt::boxed_unsync)
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    redial_serve::reply(status, content_type, body).map(BodyExt::boxed_unsync)
}

fn busy(message: &str) -> Answer {
    with(refusal(StatusCode::SERVICE_UNAVAILABLE, message), RETRY_AFTER, "1")
}

fn refusal(status: StatusCode, message: &str) -> Answer {
    rpc_error(status, -32600, message)
}

fn rpc_error(status: StatusCode, code: i32, message: &str) -> Answer {
    let body =
        json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": message } });
    reply(status, "application/json", body.to_string())
}

fn with(mut answer: Answer, name: HeaderName, value: &str) -> Answer {
    answer.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    answer
}
