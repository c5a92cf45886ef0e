//! A response's body, in the one type that the server is compiled for.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

pin_project_lite::pin_project! {
    /// Unlike `BodyExt::map_frame`, it keeps the length. `Bytes` pass without a copy.
    pub(crate) struct Outgoing<B> {
        #[pin]
        body: B,
        failure: Option<io::Error>,
    }
}

impl<B> Outgoing<B> {
    pub(crate) fn new(body: B) -> Self {
        Self { body, failure: None }
    }
}

impl<B: Body<Error: Into<Box<dyn Error + Send + Sync>>>> Body for Outgoing<B> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let this = self.project();
        if let Some(failure) = this.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let as_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
        match ready!(this.body.poll_frame(context)).transpose() {
            Ok(frame) => Poll::Ready(frame.map(|it| Ok(it.map_data(as_bytes)))),
            // hyper drops what it has buffered at an error, so it gets a turn to write that first.
            // A client that sees no head at all would take the request for unsent.
            Err(error) => {
                *this.failure = Some(io::Error::other(error));
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
