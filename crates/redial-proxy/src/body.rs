//! A request's body, kept for a retry if it is small enough.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use redial::{Bytes, UploadProgress};
use redial_serve::{BUFFER, Memory, guarded};
use tokio::time::{Instant, timeout_at};

/// A body up to this size never waits for memory, so that large uploads cannot hold up the rest.
const SMALL: usize = 64 << 10;

/// How long a client may take to send the part of its body that is kept, with any wait for memory.
const UPLOAD_TIME: Duration = Duration::from_secs(300);

/// A request's body. A [fully buffered](Self::is_whole) one can be cloned for retries. Otherwise
/// only the first clone to be read gets the unbuffered rest.
#[derive(Debug, Default)]
pub(crate) struct Kept {
    pub(crate) start: Bytes,
    trailers: Option<Box<HeaderMap>>,
    rest: Rest,
    /// `None` unless the body is large or only partly buffered.
    pub(crate) progress: Option<UploadProgress>,
}

#[derive(Debug, Default)]
enum Rest {
    #[default]
    None,
    Own(Incoming),
    Shared(Arc<Mutex<Option<Incoming>>>),
}

/// The limits under which bodies are kept.
#[derive(Debug)]
pub(crate) struct Keeper {
    pub(crate) largest: usize,
    pub(crate) memory: Memory,
}

pub(crate) enum Unread {
    /// It was cut short, or the client fell silent.
    Broken,
    /// Other bodies took all of the memory for too long.
    NoRoom,
}

impl Keeper {
    /// Reads until the body ends or is known to be too large to keep.
    pub(crate) async fn read(
        &self,
        mut body: Incoming,
        patience: Duration,
    ) -> Result<Kept, Unread> {
        let (deadline, length) = (Instant::now() + UPLOAD_TIME, body.size_hint().exact());
        let (mut start, mut trailers, mut share) = (Vec::new(), None, None);
        let rest = loop {
            let at_least = length.map_or(start.len(), |it| it.try_into().unwrap_or(usize::MAX));
            if body.is_end_stream() {
                break Rest::None;
            } else if at_least > self.largest {
                break Rest::Shared(Arc::new(Mutex::new(Some(body))));
            }
            let frame = timeout_at(deadline.min(Instant::now() + patience), body.frame()).await;
            match frame.map_err(|_| Unread::Broken)?.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) if start.len() + data.len() <= SMALL => {
                    start.extend_from_slice(&data)
                }
                Some(Ok(Ok(data))) => {
                    let at_most = length.map_or(self.largest.saturating_add(BUFFER), |_| at_least);
                    let share = share.get_or_insert_with(|| self.memory.share());
                    let keeping = share.extend(&mut start, &data, at_most);
                    timeout_at(deadline, keeping).await.map_err(|_| Unread::NoRoom)?;
                }
                Some(Ok(Err(other))) => trailers = other.into_trailers().ok().map(Box::new),
                Some(Err(_)) => return Err(Unread::Broken),
                None => break Rest::None,
            }
        };
        let start = match share {
            Some(share) => {
                start.shrink_to_fit();
                share.resize(start.len());
                guarded(start, share)
            }
            None => start.into(),
        };
        let is_one_piece = start.len() <= UploadProgress::PIECE && matches!(rest, Rest::None);
        let progress = (!is_one_piece).then(UploadProgress::default);
        Ok(Kept { start, trailers, rest, progress })
    }
}

impl Kept {
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.rest, Rest::None)
    }
}

impl Clone for Kept {
    fn clone(&self) -> Self {
        let rest = match &self.rest {
            Rest::Shared(shared) => Rest::Shared(shared.clone()),
            _ => Rest::None,
        };
        let (trailers, progress) = (self.trailers.clone(), self.progress.clone());
        Self { start: self.start.clone(), trailers, rest, progress }
    }
}

impl Body for Kept {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if let Some(progress) = &self.progress {
            progress.mark();
        }
        if !self.start.is_empty() {
            let length = self.start.len().min(UploadProgress::PIECE);
            return Poll::Ready(Some(Ok(Frame::data(self.start.split_to(length)))));
        }
        match &mut self.rest {
            Rest::Own(rest) => Pin::new(rest).poll_frame(context),
            Rest::None => Poll::Ready(self.trailers.take().map(|it| Ok(Frame::trailers(*it)))),
            Rest::Shared(shared) => {
                let rest = shared.lock().ok().and_then(|mut rest| rest.take());
                self.rest = rest.map_or(Rest::None, Rest::Own);
                self.poll_frame(context)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        let rest_ended = match &self.rest {
            Rest::None => self.trailers.is_none(),
            Rest::Own(rest) => rest.is_end_stream(),
            Rest::Shared(_) => false,
        };
        self.start.is_empty() && rest_ended
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::None if self.trailers.is_none() => Some(0),
            Rest::Own(rest) => rest.size_hint().exact(),
            _ => None,
        };
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.start.len() as u64))
    }
}
