//! Bodies of which a part, or all, has been read already.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use redial::Bytes;

/// Clones have the same bytes if it is [whole](Self::is_whole). If not, the first to be read takes
/// the rest.
#[derive(Debug, Default)]
pub(crate) struct Kept {
    pub(crate) start: Bytes,
    trailers: Option<Box<HeaderMap>>,
    rest: Rest,
}

#[derive(Debug, Default)]
enum Rest {
    #[default]
    None,
    Own(Incoming),
    Shared(Arc<Mutex<Option<Incoming>>>),
    /// Reported once the bytes before it have been read.
    Failed(Option<hyper::Error>),
}

impl Kept {
    pub(crate) fn unread(body: Incoming) -> Self {
        Self { rest: Rest::Own(body), ..Self::default() }
    }

    /// Reads until the body ends or is known to be over `limit`.
    pub(crate) async fn read(mut body: Incoming, limit: usize) -> Self {
        let (mut start, mut trailers) = (Vec::new(), None);
        let rest = loop {
            if body.is_end_stream() {
                break Rest::None;
            }
            if body.size_hint().lower().saturating_add(start.len() as u64) > limit as u64 {
                break Rest::Shared(Arc::new(Mutex::new(Some(body))));
            }
            match body.frame().await.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => start.extend_from_slice(&data),
                Some(Ok(Err(other))) => trailers = other.into_trailers().ok().map(Box::new),
                Some(Err(error)) => break Rest::Failed(Some(error)),
                None => break Rest::None,
            }
        };
        Self { start: start.into(), trailers, rest }
    }

    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.rest, Rest::None)
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.rest, Rest::Failed(_))
    }
}

impl Clone for Kept {
    fn clone(&self) -> Self {
        let rest = match &self.rest {
            Rest::Shared(shared) => Rest::Shared(shared.clone()),
            _ => Rest::None,
        };
        Self { start: self.start.clone(), trailers: self.trailers.clone(), rest }
    }
}

impl Body for Kept {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        match &mut self.rest {
            Rest::Own(rest) => Pin::new(rest).poll_frame(context),
            Rest::Failed(error) => Poll::Ready(error.take().map(Err)),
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
            Rest::Shared(_) | Rest::Failed(_) => false,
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
