use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::{Instant, timeout_at};

use crate::engine::{DISCARDED, unless_cancelled};
use crate::failure::Failure;
use crate::gates::Slot;
use crate::{CancellationToken, Cause, Timeouts};

/// A body that is still arriving. See [`Request::stream`](crate::Request::stream).
pub struct Streaming {
    /// Read from the wire, and not yet handed to the caller.
    pub(crate) ahead: BytesMut,
    wire: Wire,
    deadline: Option<Instant>,
    idle: Option<Duration>,
    limit: usize,
    pub(crate) cancel: Option<CancellationToken>,
    slot: Option<Slot>,
}

enum Wire {
    Open(Box<reqwest::Response>),
    Ended,
    /// Kept until the bytes before it have been handed over.
    Failed(Failure),
}

impl Streaming {
    pub(crate) fn new(
        response: reqwest::Response,
        started: Instant,
        timeouts: Timeouts,
        limit: usize,
    ) -> Self {
        Self {
            ahead: BytesMut::new(),
            wire: Wire::Open(response.into()),
            deadline: timeouts.whole.map(|whole| started + whole),
            idle: timeouts.idle,
            limit,
            cancel: None,
            slot: None,
        }
    }

    /// Keeps the request's slot for as long as the server is still sending.
    pub(crate) fn hold(&mut self, slot: Option<Slot>) {
        self.slot = slot.filter(|_| matches!(self.wire, Wire::Open(_)));
    }

    /// Drops the connection if the body has not ended.
    pub(crate) fn release(&mut self) {
        if matches!(self.wire, Wire::Open(_)) {
            self.close(Wire::Failed(Failure::new(Cause::BodyCut, DISCARDED)));
        }
    }

    /// Reads until at least `bytes` are ahead, or no more will come.
    pub(crate) async fn fill(&mut self, bytes: usize) {
        while self.ahead.len() < bytes
            && let Some(chunk) = self.read().await
        {
            self.ahead.extend_from_slice(&chunk);
        }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        if !self.ahead.is_empty() {
            return Ok(Some(self.ahead.split().freeze()));
        }
        match (self.read().await, &mut self.wire) {
            (None, Wire::Failed(failure)) => Err(std::mem::replace(failure, failure.cause.into())),
            (chunk, _) => Ok(chunk),
        }
    }

    /// The rest of the body, if it is within the limit.
    pub(crate) async fn collect(&mut self) -> Result<Bytes, Failure> {
        let (first, mut more) = (self.next().await?.unwrap_or_default(), Vec::new());
        let mut length = first.len();
        while length <= self.limit {
            let Some(chunk) = self.next().await? else {
                return Ok(if more.is_empty() {
                    first
                } else {
                    [vec![first], more].concat().concat().into()
                });
            };
            length += chunk.len();
            more.push(chunk);
        }
        let why = format!("the limit for a body held in memory is {} bytes", self.limit);
        Err(Failure::new(Cause::BodyTooLarge, why))
    }

    async fn read(&mut self) -> Option<Bytes> {
        let end = {
            let Wire::Open(response) = &mut self.wire else { return None };
            let (deadline, idle) = (self.deadline, self.idle);
            let reading = pin!(async {
                let mut chunk = pin!(response.chunk());
                // A piece that is there already needs no timer.
                if let Poll::Ready(chunk) =
                    poll_fn(|context| Poll::Ready(chunk.as_mut().poll(context))).await
                {
                    return Ok(chunk);
                }
                match deadline.into_iter().chain(idle.map(|idle| Instant::now() + idle)).min() {
                    Some(deadline) => timeout_at(deadline, chunk).await,
                    None => Ok(chunk.await),
                }
            });
            match unless_cancelled(&self.cancel, reading).await {
                Some(Ok(Ok(Some(chunk)))) => return Some(chunk),
                Some(Ok(Ok(None))) => Wire::Ended,
                Some(Ok(Err(error))) => {
                    Wire::Failed(Failure::new(Cause::BodyCut, error.without_url()))
                }
                Some(Err(_)) => Wire::Failed(Cause::BodyTimeout.into()),
                None => Wire::Failed(Cause::Cancelled.into()),
            }
        };
        self.close(end);
        None
    }

    fn close(&mut self, end: Wire) {
        self.wire = end;
        self.slot = None;
    }
}

impl fmt::Debug for Streaming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").finish_non_exhaustive()
    }
}
