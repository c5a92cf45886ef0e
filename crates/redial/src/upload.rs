//! A request's body on its way to the server.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::Instant;

use crate::failure::BoxError;
use crate::transport::Outgoing;

/// Records when the server last accepted more of a request's body. The timeout for the response's
/// headers counts from then, so a slow but moving upload does not time out.
///
/// A client keeps its own. Give one to the layer as a request's extension, and have the body
/// [mark](Self::mark) it.
#[derive(Clone, Debug, Default)]
pub struct UploadProgress(Arc<Mutex<Option<Mark>>>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(crate) at: Instant,
    /// Whether more is known to follow.
    pub(crate) has_more: bool,
}

impl UploadProgress {
    /// The size of the pieces in which to hand over a body, so that its progress can be seen.
    pub const PIECE: usize = 64 << 10;

    /// Notes that the server takes another piece now.
    pub fn mark(&self) {
        self.note(false);
    }

    fn note(&self, has_more: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Mark { at: Instant::now(), has_more });
    }

    pub(crate) fn last(&self) -> Option<Mark> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request body that records its progress, and fails if it differs from its `Content-Length`.
pub(crate) struct Upload {
    body: Outgoing,
    /// Read, and not yet handed over.
    ahead: Bytes,
    /// The announced bytes that have not been read.
    owed: Option<u64>,
    has_ended: bool,
    progress: UploadProgress,
}

impl Upload {
    pub(crate) fn wrap(body: Outgoing, length: Option<u64>, progress: UploadProgress) -> Outgoing {
        let ahead = Bytes::new();
        Outgoing::stream(Self { body, ahead, owed: length, has_ended: false, progress })
    }

    fn poll_ahead(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
        self.has_ended = frame.is_none();
        let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
        if let Some(owed) = &mut self.owed {
            let longer = "the request's body is longer than its Content-Length";
            *owed = owed.checked_sub(data.len() as u64).ok_or(longer)?;
            if self.has_ended && *owed > 0 {
                return Poll::Ready(Err(
                    "the request's body is shorter than its Content-Length".into()
                ));
            }
        }
        if !data.is_empty() {
            self.ahead = data;
        }
        Poll::Ready(Ok(()))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        // Hold back the last announced bytes until the body has ended. If it turns out too long,
        // the server must not have received what looks like a complete request.
        while !self.has_ended && (self.ahead.is_empty() || self.owed == Some(0)) {
            ready!(self.poll_ahead(context)?);
        }
        let length = self.ahead.len().min(UploadProgress::PIECE);
        self.progress.note(!self.has_ended || length < self.ahead.len());
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.ahead.split_to(length)))))
    }
}
