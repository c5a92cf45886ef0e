//! A limit on a wait for the server, which starts anew whenever the server takes more of the body.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Instant, sleep_until};

/// A body is handed over in pieces of this size, so that its progress can be seen.
const PIECE: usize = 64 << 10;

pub(crate) struct Silence {
    since: Arc<Mutex<Instant>>,
}

impl Silence {
    pub(crate) fn starting(now: Instant) -> Self {
        Self { since: Arc::new(now.into()) }
    }

    pub(crate) fn broken_by(&self, body: reqwest::Body) -> reqwest::Body {
        if body.as_bytes().is_some_and(|bytes| bytes.len() <= PIECE) {
            return body;
        }
        reqwest::Body::wrap(Upload { body, rest: Bytes::new(), since: self.since.clone() })
    }

    pub(crate) async fn has_lasted(&self, limit: Duration) {
        let end = || *self.since.lock().unwrap_or_else(PoisonError::into_inner) + limit;
        while Instant::now() < end() {
            sleep_until(end()).await;
        }
    }
}

struct Upload {
    body: reqwest::Body,
    rest: Bytes,
    since: Arc<Mutex<Instant>>,
}

impl Body for Upload {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.rest.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)?) else {
                return Poll::Ready(None);
            };
            self.rest = frame.into_data().unwrap_or_default();
        }
        *self.since.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        let length = self.rest.len().min(PIECE);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }
}
