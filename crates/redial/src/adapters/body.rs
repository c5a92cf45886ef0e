use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};

use crate::Bytes;
use crate::engine::{DISCARDED, RELEASE_BYTES};
use crate::failure::BoxError;
use crate::gates::Slot;

/// The body of a response that came through the retry layer. The request counts as in flight
/// until this has been read or dropped.
#[cfg_attr(not(feature = "tower"), expect(unreachable_pub, reason = "only the layer exports it"))]
pub struct ResponseBody<B> {
    ahead: VecDeque<Result<Frame<Bytes>, BoxError>>,
    rest: Option<Pin<Box<B>>>,
    pub(super) slot: Option<Slot>,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> ResponseBody<B> {
    pub(super) fn new(body: B) -> Self {
        Self { ahead: VecDeque::new(), rest: Some(Box::pin(body)), slot: None }
    }

    pub(super) async fn read_ahead(&mut self) {
        while self.bytes_ahead() < RELEASE_BYTES
            && let Some(frame) = poll_fn(|context| self.poll_rest(context)).await
        {
            self.ahead.push_back(frame);
        }
    }

    pub(super) fn release(&mut self) {
        if self.rest.take().is_some() {
            self.ahead.push_back(Err(DISCARDED.into()));
        }
    }

    fn bytes_ahead(&self) -> usize {
        self.ahead.iter().filter_map(|frame| frame.as_ref().ok()?.data_ref()).map(Bytes::len).sum()
    }

    fn poll_rest(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(rest.as_mut().poll_frame(context));
        if !matches!(frame, Some(Ok(_))) || rest.is_end_stream() {
            (self.rest, self.slot) = (None, None);
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.ahead.pop_front() {
            Some(frame) => Poll::Ready(Some(frame)),
            None => self.poll_rest(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact());
        let whole = rest.filter(|_| self.ahead.iter().all(Result::is_ok));
        whole.map_or_else(SizeHint::new, |rest| {
            SizeHint::with_exact(rest + self.bytes_ahead() as u64)
        })
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
