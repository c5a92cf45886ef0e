use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Counts the calls in progress, up to a limit.
#[derive(Clone, Debug)]
pub struct Calls {
    room: Arc<Semaphore>,
    pub(crate) limit: usize,
}

impl Calls {
    /// Room for `limit` calls.
    pub fn new(limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        Self { room: Semaphore::new(limit).into(), limit }
    }

    /// A permit for one more call, or `None` at the limit.
    pub fn enter(&self) -> Option<OwnedSemaphorePermit> {
        self.room.clone().try_acquire_owned().ok()
    }

    /// Waits for a permit. Never `None`, since the semaphore is never closed.
    pub(crate) async fn wait(&self) -> Option<OwnedSemaphorePermit> {
        self.room.clone().acquire_owned().await.ok()
    }

    pub(crate) fn count(&self) -> usize {
        self.limit - self.room.available_permits()
    }
}

/// A body that holds a guard, such as a call's permit, until it has been sent.
#[derive(Debug)]
pub struct Holding<B, T>(pub B, pub T);

impl<B: Body + Unpin, T: Unpin> Body for Holding<B, T> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
