//! Has the host's own client send a call's attempts.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use redial::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use redial::http::{HeaderMap, Method, Response, StatusCode};
use redial::sender::{Attempted, Frames, Sender};
use redial::{Bytes, Cause, Streaming};
use serde::Serialize;

use crate::Headers;
use crate::call::Host;
use crate::event::{Message, Redirected, lines_of};

/// The causes that a host may name.
const CAUSES: [Cause; 12] = [
    Cause::InvalidRequest,
    Cause::Dns,
    Cause::ConnectionRefused,
    Cause::Unreachable,
    Cause::ConnectTimeout,
    Cause::Connect,
    Cause::Tls,
    Cause::Proxy,
    Cause::StreamRefused,
    Cause::Dropped,
    Cause::Timeout,
    Cause::Cancelled,
];

/// A body of up to this size fits a socket's buffers, so the server is done with it whether or not it is read.
const ARRIVES_AT_ONCE: u64 = 64 << 10;

/// What a host tells its call.
#[derive(Debug)]
pub enum Reply {
    /// The next piece of a body. An empty one is its end.
    Piece(Bytes),
    /// The response's body has broken off, with this message.
    Cut(String),
    /// The status and the headers of the attempt's response.
    Answered(u16, Headers),
    /// The attempt has failed, with the name of a cause and a message.
    Failed(String, String),
}

pub(crate) struct HostClient {
    host: Host,
    /// The policy's limit on a whole attempt.
    timeout: Option<Duration>,
    follows_redirects: bool,
    is_redirected: AtomicBool,
}

impl HostClient {
    pub(crate) fn new(host: Host, timeout: Option<Duration>, follows_redirects: bool) -> Self {
        Self { host, timeout, follows_redirects, is_redirected: false.into() }
    }

    async fn attempt(&self, request: Attempted<'_>) -> Result<Response<Frames>, (Cause, String)> {
        let to = self.is_redirected.load(Relaxed).then(|| Redirected {
            method: request.method.to_string(),
            url: request.url.to_string(),
            headers: lines_of(request.headers),
            has_body: request.has_body,
        });
        self.host.tell(Message::Send { to, timeout_ms: self.timeout.map(|it| it.as_millis()) });
        let (status, headers) = loop {
            match self.host.next_reply().await {
                Reply::Answered(status, headers) => break (status, headers.valid),
                Reply::Failed(cause, why) => {
                    let named = CAUSES.into_iter().find(|it| it.as_str() == cause);
                    return Err((named.unwrap_or(Cause::Dropped), why));
                }
                // A late reply about the previous attempt's body.
                Reply::Piece(_) | Reply::Cut(_) => {}
            }
        };
        let is_bodiless = status == StatusCode::NO_CONTENT || request.method == Method::HEAD;
        let mut response =
            Response::new(self.body(if is_bodiless { Some(0) } else { length_in(&headers) }));
        *response.status_mut() =
            StatusCode::from_u16(status).map_err(|error| (Cause::Cancelled, error.to_string()))?;
        *response.headers_mut() = headers;
        self.is_redirected
            .fetch_or(self.follows_redirects && response.status().is_redirection(), Relaxed);
        Ok(response)
    }

    /// Ends after `length` bytes, since a reader that knows the length may never read to the end.
    fn body(&self, length: Option<u64>) -> Frames {
        let pieces = stream::try_unfold((self.host.clone(), length), async |(host, owed)| {
            if owed == Some(0) {
                return Ok(None);
            }
            match host.ask(Message::Read).await {
                Reply::Piece(piece) if piece.is_empty() => Ok(None),
                Reply::Piece(piece) => {
                    let owed = owed.and_then(|owed| owed.checked_sub(piece.len() as u64));
                    Ok(Some((Frame::data(piece), (host, owed))))
                }
                Reply::Cut(why) => Err(why.into()),
                _ => Err("the body was not given".into()),
            }
        });
        Box::pin(StreamBody::new(pieces))
    }
}

impl Sender for HostClient {
    fn send<'a>(
        &'a self,
        request: Attempted<'a>,
    ) -> BoxFuture<'a, Result<Response<Frames>, (Cause, String)>> {
        Box::pin(self.attempt(request))
    }
}

/// What a call needs of the body of the host's response.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Wants {
    /// Each piece, as the caller reads it.
    Body,
    /// To hear when it has been read, or has broken off.
    End,
    Nothing,
}

impl Wants {
    /// The body is wanted only if a policy may find an error or a token count in it.
    pub(crate) fn of(method: &Method, response: &redial::Response<Streaming>) -> Self {
        let kind = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let is_work = response.is_ok() && !method.is_safe();
        let is_data = kind.contains("json") || kind.contains("event-stream");
        let is_text = kind.is_empty() || kind.starts_with("text/");
        if (response.is_ok() && is_data) || (is_work && is_text) {
            Self::Body
        } else if is_work || length_in(response.headers()).is_none_or(|it| it > ARRIVES_AT_ONCE) {
            Self::End
        } else {
            Self::Nothing
        }
    }
}

pub(crate) fn length_in(headers: &HeaderMap) -> Option<u64> {
    let stated = headers.get(CONTENT_LENGTH).filter(|_| !headers.contains_key(TRANSFER_ENCODING));
    stated?.to_str().ok()?.parse().ok()
}
