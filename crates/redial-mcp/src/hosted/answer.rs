//! The answers that the front makes by itself.

use std::convert::Infallible;

use futures_util::{Stream, StreamExt};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use redial::Bytes;
use serde_json::{Value, json};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// Stands for a request id that is not known. The reply then omits `id`, since MCP forbids null.
pub(super) const UNKNOWN: &Value = &Value::Null;

pub(super) type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Answer {
    redial_serve::reply(status, content_type, body).map(BodyExt::boxed_unsync)
}

/// nginx and its like are told to pass each piece on as it comes.
pub(super) fn streamed(
    content_type: &str,
    pieces: impl Stream<Item = Bytes> + Send + 'static,
) -> Answer {
    let answer = Response::new(StreamBody::new(pieces.map(Frame::data).map(Ok)).boxed_unsync());
    with(
        with(answer, CONTENT_TYPE, content_type),
        HeaderName::from_static("x-accel-buffering"),
        "no",
    )
}

pub(super) fn busy(id: &Value, message: &str) -> Answer {
    with(refusal(StatusCode::SERVICE_UNAVAILABLE, id, message), RETRY_AFTER, "1")
}

pub(super) fn unauthorized(id: &Value) -> Answer {
    let answer =
        refusal(StatusCode::UNAUTHORIZED, id, "send your ZenRows API key as a Bearer token");
    with(answer, WWW_AUTHENTICATE, r#"Bearer realm="redial""#)
}

pub(super) fn refusal(status: StatusCode, id: &Value, message: &str) -> Answer {
    rpc_error(status, id, -32600, message)
}

pub(super) fn rpc_error(status: StatusCode, id: &Value, code: i32, message: &str) -> Answer {
    let mut body = json!({ "jsonrpc": "2.0", "error": { "code": code, "message": message } });
    if id.is_string() || id.is_number() {
        body["id"] = id.clone();
    }
    reply(status, JSON, body.to_string())
}

pub(super) fn with(mut answer: Answer, name: HeaderName, value: &str) -> Answer {
    answer.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    answer
}
