use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::Frame;
use tokio::time::{Instant, timeout_at};

use crate::cancel::unless_cancelled;
use crate::failure::Failure;
use crate::gates::Slot;
use crate::judging::Judging;
use crate::secrets::Secrets;
use crate::sender::Frames;
use crate::{CancellationToken, Cause, Judgement};

/// A body that is still arriving. See [`Request::stream`](crate::Request::stream).
pub struct Streaming {
    /// Read from the wire, and not yet handed to the caller.
    pub(crate) ahead: BytesMut,
    wire: Wire,
    pub(crate) trailers: Option<Box<HeaderMap>>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) idle: Option<Duration>,
    /// The time spent receiving only padding. `None` if padding resets the idle timeout like data.
    pub(crate) padded: Option<Duration>,
    pub(crate) limit: usize,
    /// Whether a `Content-Encoding` is being undone.
    pub(crate) is_decoded: bool,
    pub(crate) cancel: Option<CancellationToken>,
    slot: Option<Slot>,
    pub(crate) judging: Option<Box<Judging>>,
    /// What the judge has made of it, once the wire is closed.
    pub(crate) judgement: Option<Box<Judgement>>,
}

enum Wire {
    /// The lock is never contended. It only makes the body `Sync`.
    Open(Mutex<Frames>),
    Ended,
    /// Kept until the bytes before it have been handed over.
    Failed(Failure),
}

impl Streaming {
    /// A body with no time limit, of which at most `limit` bytes are collected in memory.
    pub(crate) fn new(frames: Frames, limit: usize) -> Self {
        let (ahead, trailers, deadline, idle, cancel, slot, judging, judgement) =
            Default::default();
        let wire = if frames.is_end_stream() { Wire::Ended } else { Wire::Open(frames.into()) };
        Self {
            ahead,
            wire,
            trailers,
            deadline,
            idle,
            padded: None,
            limit,
            is_decoded: false,
            cancel,
            slot,
            judging,
            judgement,
        }
    }

    /// Keeps the request's slot for as long as the server is still sending.
    pub(crate) fn hold(&mut self, slot: Option<Slot>) {
        self.slot = slot;
        match &mut self.slot {
            Some(slot) if matches!(self.wire, Wire::Open(_)) => slot.set_awaited(false),
            _ if matches!(self.wire, Wire::Open(_)) => {}
            _ => self.let_go(),
        }
    }

    /// Feeds the whole body to `judging`. [`hold`](Self::hold) must be called next.
    pub(crate) fn judge_by(&mut self, mut judging: Judging) {
        judging.read(&self.ahead);
        self.judging = Some(judging.into());
    }

    /// Drops the connection of a response that is to be retried, keeping what was read of it.
    pub(crate) fn release(&mut self) {
        if matches!(self.wire, Wire::Open(_)) {
            let why = "the rest was discarded for a retry that could not start";
            self.close(Wire::Failed(Failure::new(Cause::BodyCut, why)));
        }
    }

    /// Makes it empty.
    pub(crate) fn discard(&mut self) {
        self.ahead.clear();
        self.close(Wire::Ended);
    }

    /// Blanks `secrets` in all that has not been handed over yet.
    pub(crate) fn blank(&mut self, secrets: Secrets) {
        secrets.blank(&mut self.ahead);
        self.wire = match std::mem::replace(&mut self.wire, Wire::Ended) {
            Wire::Open(frames) => {
                let frames = frames.into_inner().unwrap_or_else(PoisonError::into_inner);
                Wire::Open(secrets.blank_stream(&mut self.ahead, frames).into())
            }
            closed => closed,
        };
    }

    /// Reads until `bytes` are buffered or the body ends. Dropping the future loses nothing.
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
        self.read().await.map_or_else(|| self.ending().map(|()| None), |chunk| Ok(Some(chunk)))
    }

    /// The next piece from the wire, under the time limits and the call's token.
    async fn read(&mut self) -> Option<Bytes> {
        let (deadline, cancel) = (self.deadline, self.cancel.clone());
        let idle = self.idle.map(|idle| idle.saturating_sub(self.padded.unwrap_or_default()));
        let start = self.padded.map(|_| Instant::now());
        let arrival = {
            let reading = pin!(async {
                // A piece that is there already needs no timer.
                if let Poll::Ready(chunk) = poll_fn(|it| Poll::Ready(self.poll_wire(it))).await {
                    return Ok(chunk);
                }
                let chunk = poll_fn(|context| self.poll_wire(context));
                match deadline.into_iter().chain(idle.map(|idle| Instant::now() + idle)).min() {
                    Some(deadline) => timeout_at(deadline, chunk).await,
                    None => Ok(chunk.await),
                }
            });
            unless_cancelled(&cancel, reading).await
        };
        let cause = match arrival {
            Some(Ok(chunk)) => {
                if let Some((piece, start)) = chunk.as_ref().zip(start) {
                    self.count_padding(piece, start.elapsed());
                }
                return chunk;
            }
            Some(Err(_)) => Cause::BodyTimeout,
            None => Cause::Cancelled,
        };
        if matches!(self.wire, Wire::Open(_)) {
            self.close(Wire::Failed(cause.into()));
        }
        None
    }

    fn count_padding(&mut self, piece: &[u8], waited: Duration) {
        let has_moved = !piece.trim_ascii().is_empty();
        let has_moved = self.judging.as_ref().map_or(has_moved, |judging| judging.has_moved);
        self.padded = self.padded.map(|it| if has_moved { Duration::ZERO } else { it + waited });
    }

    pub(crate) fn poll_wire(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        while let Wire::Open(frames) = &mut self.wire {
            let frames = frames.get_mut().unwrap_or_else(PoisonError::into_inner);
            let polled = frames.as_mut().poll_frame(context);
            if let Some(slot) = &mut self.slot {
                slot.set_awaited(polled.is_pending());
            }
            match ready!(polled).map(|it| it.map(Frame::into_data)) {
                Some(Ok(Ok(chunk))) => {
                    if let Some(judging) = &mut self.judging {
                        judging.read(&chunk);
                    }
                    if frames.is_end_stream() {
                        self.close(Wire::Ended);
                    }
                    return Poll::Ready(Some(chunk));
                }
                Some(Ok(Err(other))) => self.trailers = other.into_trailers().ok().map(Box::new),
                Some(Err(error)) => self.close(Wire::Failed(Failure::new(Cause::BodyCut, error))),
                None => self.close(Wire::Ended),
            }
        }
        Poll::Ready(None)
    }

    /// How the wire ended, once it has.
    pub(crate) fn ending(&mut self) -> Result<(), Failure> {
        match &mut self.wire {
            Wire::Failed(failure) => Err(std::mem::replace(failure, failure.cause.into())),
            _ => Ok(()),
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        if let Wire::Failed(failure) = &self.wire { Some(failure) } else { None }
    }

    fn close(&mut self, end: Wire) {
        self.wire = end;
        self.let_go();
    }

    fn let_go(&mut self) {
        let slot = self.slot.take();
        if let Some(judging) = self.judging.take() {
            self.judgement = Some(judging.finish(self.failure(), slot.as_ref()).into());
        }
    }
}

impl fmt::Debug for Streaming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").finish_non_exhaustive()
    }
}

/// What an HTTP server asks of a body that it passes on.
#[cfg(any(feature = "middleware", feature = "tower"))]
impl Streaming {
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.wire, Wire::Ended) && self.ahead.is_empty() && self.trailers.is_none()
    }

    /// How many bytes are left, if that is known and nothing follows them.
    pub(crate) fn remaining(&self) -> Option<u64> {
        let on_wire = match &self.wire {
            Wire::Open(frames) => frames.lock().ok()?.size_hint().exact()?,
            Wire::Ended if self.trailers.is_none() => 0,
            _ => return None,
        };
        Some(on_wire + self.ahead.len() as u64)
    }
}
