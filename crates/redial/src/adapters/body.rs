use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};

use crate::failure::BoxError;
use crate::{Bytes, Streaming};

/// The body of a response that came through the retry layer. The request counts as in flight
/// until this has been read or dropped.
#[cfg_attr(not(feature = "tower"), expect(unreachable_pub, reason = "only the layer exports it"))]
pub struct ResponseBody<B> {
    /// `None` once the body's end or failure has been reported.
    body: Option<Streaming>,
    inner: PhantomData<fn() -> B>,
}

impl<B> ResponseBody<B> {
    pub(super) fn new(body: Streaming) -> Self {
        Self { body: Some(body), inner: PhantomData }
    }

    /// Buffers the body until it ends, `bytes` are buffered or `longest_silence` passes with no
    /// data. Returns whether it failed. Nothing is consumed, and dropping the future loses nothing.
    #[doc(hidden)]
    #[cfg(feature = "tower")]
    pub async fn read_ahead(
        &mut self,
        bytes: usize,
        longest_silence: Option<std::time::Duration>,
    ) -> bool {
        let Some(body) = &mut self.body else { return false };
        (body.deadline, body.idle) = (None, longest_silence);
        body.fill(bytes).await;
        body.failure().is_some()
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        if !body.ahead.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(body.ahead.split().freeze()))));
        }
        if let Some(chunk) = ready!(body.poll_wire(context)) {
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        let last = match body.ending() {
            Ok(()) => body.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))),
            Err(failure) => Some(Err(failure.source.unwrap_or(failure.cause.to_string().into()))),
        };
        self.body = None;
        Poll::Ready(last)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Streaming::is_over)
    }

    fn size_hint(&self) -> SizeHint {
        let remaining = self.body.as_ref().map_or(Some(0), Streaming::remaining);
        remaining.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
