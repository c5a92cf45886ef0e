//! What happens to a request before rmcp sees it.

use std::future::ready;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderName, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use redial::Bytes;
use redial_scrape::Scraper;
use redial_serve::guarded;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinSet;

use super::answer::{
    Answer, EVENT_STREAM, JSON, UNKNOWN, busy, refusal, reply, rpc_error, streamed, unauthorized,
    with,
};
use super::framing::{Framing, Message};
use super::running::{Running, call_id};
use super::upload::{Unread, Upload, Uploads};
use super::{Hosted, access};
use crate::handler::Handler;
use crate::tools::{Means, RecentJobs, Shelf};
use crate::{Guard, batch};

/// rmcp takes about 40 KB while it validates a call, so this bounds the memory of a burst.
const CHECKS_AT_ONCE: usize = 32;

/// Issued to clients of the 2025 revisions, purely to tell their request ids apart.
const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

pub(super) struct Front {
    hosted: Hosted,
    running: Running,
    uploads: Uploads,
    shelf: Shelf,
    recent_jobs: RecentJobs,
    checks: Semaphore,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

/// A parsed message, with its permit from `Front::checks`.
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
        let tools = hosted.settings.tools;
        let rmcp = StreamableHttpService::new(
            move || Ok(Handler::Hosted(tools)),
            Arc::default(),
            config.disable_allowed_hosts(),
        );
        Self {
            hosted,
            running: Running::default(),
            uploads: Uploads::new(),
            shelf: Shelf::new(),
            recent_jobs: RecentJobs::default(),
            checks: Semaphore::new(CHECKS_AT_ONCE),
            rmcp,
        }
    }

    /// Applies the cancellations that other replicas receive. Never returns.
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
            return reply(StatusCode::OK, JSON, r#"{"ok":true}"#);
        }
        if let Err(guard) = self.hosted.access.check(&head) {
            let header = if guard == Guard::Host { "Host" } else { "Origin" };
            let how = (self.hosted.settings.how_to_lift)(guard);
            let why = format!("this {header} is not allowed; the operator can add it {how}");
            return refusal(StatusCode::FORBIDDEN, UNKNOWN, &why);
        }
        let mut cors = http::HeaderMap::new();
        access::allow_origin(&head.headers, &mut cors);
        let mut answer = match (head.uri.path(), &head.method) {
            ("/mcp" | "/mcp/", &Method::POST) => self.post(head, body).await,
            ("/mcp" | "/mcp/", &Method::OPTIONS) => reply(StatusCode::NO_CONTENT, "text/plain", ""),
            ("/mcp" | "/mcp/", _) => {
                with(refusal(StatusCode::METHOD_NOT_ALLOWED, UNKNOWN, "use POST"), ALLOW, "POST")
            }
            _ => refusal(StatusCode::NOT_FOUND, UNKNOWN, "the server is at /mcp"),
        };
        answer.headers_mut().extend(cors);
        answer
    }

    async fn post(self: &Arc<Self>, head: Parts, body: Incoming) -> Answer {
        let upload = match self.uploads.read(body).await {
            Ok(upload) => upload,
            Err(Unread::TooLarge) => {
                return refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    UNKNOWN,
                    "a message may be at most 1 MiB",
                );
            }
            Err(Unread::Broken) => {
                return refusal(
                    StatusCode::BAD_REQUEST,
                    UNKNOWN,
                    "the message did not arrive whole",
                );
            }
            Err(Unread::NoRoom) => return busy(UNKNOWN, "too many large messages are in progress"),
        };
        let turn = self.checks.acquire().await.ok();
        match serde_json::from_slice(&upload.bytes) {
            Ok(Value::Array(messages)) => self.batch(head, messages, upload),
            Ok(message) => self.message(head, Parsed { upload, message, turn }).await,
            Err(error) => {
                rpc_error(StatusCode::BAD_REQUEST, UNKNOWN, -32700, &format!("not JSON: {error}"))
            }
        }
    }

    /// Each reply is sent as it comes, so that none holds memory while it waits for the others.
    fn batch(self: &Arc<Self>, head: Parts, messages: Vec<Value>, upload: Upload) -> Answer {
        let revision = head.headers.get("mcp-protocol-version").and_then(|it| it.to_str().ok());
        if let Err(why) = batch::check(revision.unwrap_or(batch::REVISION), &messages) {
            return refusal(StatusCode::BAD_REQUEST, UNKNOWN, &why);
        }
        if messages.iter().any(|it| it["method"] == "tools/call") && access::key(&head).is_none() {
            return unauthorized(UNKNOWN);
        }
        let has_requests = messages
            .iter()
            .any(|it| !it.is_object() || it.get("id").and(it.get("method")).is_some());
        let upload = Arc::new(upload);
        let replies = messages
            .into_iter()
            .map(|message| self.clone().part_of_batch(head.clone(), message, upload.clone()));
        let mut calls: JoinSet<_> = replies.collect();
        if !has_requests {
            calls.detach_all();
            return reply(StatusCode::ACCEPTED, JSON, "");
        }
        let replies = stream::poll_fn(move |context| calls.poll_join_next(context));
        let replies = replies.filter_map(|reply| ready(reply.ok().flatten()));
        let commas = stream::iter([""]).chain(stream::repeat(","));
        let replies =
            commas.zip(replies).flat_map(|(comma, reply)| stream::iter([comma.into(), reply]));
        streamed(
            JSON,
            ready("[".into()).into_stream().chain(replies).chain(ready("]".into()).into_stream()),
        )
    }

    /// The reply to one message, unless it is a notification or was cancelled. A batch's reply
    /// cannot carry progress, so the progress token is removed.
    async fn part_of_batch(
        self: Arc<Self>,
        head: Parts,
        mut message: Value,
        _batch: Arc<Upload>,
    ) -> Option<Bytes> {
        if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta") {
            meta.remove("progressToken");
        }
        let (id, is_notification) =
            (message["id"].clone(), message.is_object() && message.get("id").is_none());
        let (upload, turn) =
            (Upload::within_another(message.to_string().into()), self.checks.acquire().await.ok());
        let mut answer = self.message(head, Parsed { upload, message, turn }).await;
        if answer.status().is_client_error()
            && answer.headers().get(CONTENT_TYPE).is_none_or(|it| it != JSON)
        {
            answer = refusal(answer.status(), &id, "not a valid request");
        }
        let Ok(body) = answer.into_body().collect().await;
        Some(body.to_bytes()).filter(|body| !is_notification && !body.is_empty())
    }

    async fn message(&self, head: Parts, Parsed { upload, message, turn }: Parsed<'_>) -> Answer {
        if !message.is_object() {
            return refusal(StatusCode::BAD_REQUEST, UNKNOWN, "send one JSON-RPC object");
        }
        let body = upload.bytes.clone();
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
        let Some(zenrows) = key.as_ref().and_then(|key| self.hosted.zenrows.with_key(key).ok())
        else {
            return unauthorized(&message["id"]);
        };
        let caller = call_id(&key.unwrap_or_default(), &[], UNKNOWN);
        let Some(place) = self.hosted.calls.enter() else {
            return busy(&message["id"], "too many calls are in progress");
        };
        let (gone, listing) = id.map(|id| self.running.add(id)).unzip();
        let gone = gone.unwrap_or_default();

        let (checked, frame) = self.forward(head, upload.bytes.clone()).await.into_parts();
        let Ok(frame) = frame.collect().await.map(|frame| frame.to_bytes());
        let tool = message["params"]["name"]
            .as_str()
            .and_then(|name| self.hosted.settings.tools.named(name));
        let (Some(tool), Some(framing)) = (tool, Framing::of(&frame, &message)) else {
            return Response::from_parts(checked, Full::new(frame).boxed_unsync());
        };
        let arguments =
            serde_json::from_value(message["params"]["arguments"].take()).unwrap_or_default();
        drop((message, frame, checked, turn));

        let memory = Arc::new(self.hosted.memory.share());
        let (scraper, settings) = (Scraper::zenrows(zenrows), self.hosted.settings);
        let means = Means {
            scraper,
            settings,
            memory: Some(memory.clone()),
            shelf: self.shelf.clone(),
            recent_jobs: self.recent_jobs.clone(),
            caller,
            is_hosted: true,
        };
        let events = tool.run(arguments, means);
        let events = events.take_until(Box::pin(gone.cancelled_owned()));
        let mut messages = events.filter_map(move |event| ready(framing.message(event)));

        // The call counts against the limits until its last byte has gone to the client.
        let held = Arc::new((place, listing, upload.into_arguments()));
        let counted = move |bytes: Vec<u8>| {
            memory.resize(bytes.capacity());
            guarded(bytes, (memory.clone(), held.clone()))
        };
        match messages.next().await {
            // A cancelled call gets no reply, and its POST is ended so that it holds no connection.
            None => reply(StatusCode::OK, EVENT_STREAM, ""),
            Some(Message::Reply(json)) => reply(StatusCode::OK, JSON, counted(json)),
            Some(progress) => {
                let events = stream::iter([progress]).chain(messages).map(move |message| {
                    let event = message.as_event();
                    let is_reply = matches!(message, Message::Reply(_));
                    if is_reply { counted(event) } else { event.into() }
                });
                streamed(EVENT_STREAM, events)
            }
        }
    }

    async fn cancel(&self, id: u128) {
        if !self.running.cancel(id) {
            #[cfg(feature = "fleet")]
            if let Some(fleet) = &self.hosted.fleet {
                // Boxed, since it is larger than all the rest of a request's future.
                Box::pin(fleet.cancel(id)).await;
            }
        }
    }

    async fn forward(&self, head: Parts, body: Bytes) -> Answer {
        Box::pin(self.rmcp.handle(Request::from_parts(head, Full::new(body))))
            .await
            .map(BodyExt::boxed_unsync)
    }
}
