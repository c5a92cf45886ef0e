//! What a client is answered with: the upstream's response, one that was kept, or the proxy's own.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use redial::{Bytes, Cause, Download, Fate, Report, ResponseBody, Stop};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep, timeout};

use crate::Api;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) struct Answer {
    pub(crate) response: Response<Payload>,
    pub(crate) summary: Summary,
}

/// What the client and the log are told of a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    pub(crate) fate: Fate,
    pub(crate) worst_fate: Fate,
    pub(crate) attempts: usize,
    /// `None` if the proxy made no call.
    pub(crate) stop: Option<Stop>,
    pub(crate) held: Duration,
}

impl Summary {
    pub(crate) fn of(report: &Report) -> Self {
        Self {
            fate: report.fate(),
            worst_fate: report.worst_fate(),
            attempts: report.attempts().len(),
            stop: Some(report.stop()),
            held: report.attempts().iter().map(|attempt| attempt.held).sum(),
        }
    }

    /// For a request that made no call, though an earlier one with its key may have.
    pub(crate) fn without_call(fate: Fate) -> Self {
        Self { fate, worst_fate: fate, attempts: 0, stop: None, held: Duration::ZERO }
    }
}

impl Default for Summary {
    fn default() -> Self {
        Self::without_call(Fate::NotSent)
    }
}

impl Answer {
    /// An error of the proxy's own, in the shape that the API's SDKs read.
    pub(crate) fn own(api: Option<&Api>, status: StatusCode, why: &str, summary: Summary) -> Self {
        let body = match api {
            Some(api) => api.policy.proxying().error_body(status, why, summary.worst_fate),
            None => serde_json::json!({ "error": why }).to_string(),
        };
        let mut response = redial_serve::reply(status, "application/json", "");
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, 1.into());
        }
        Self { response: response.map(|_| Payload::Own(body.into())), summary }
    }

    /// For a request that is not passed on.
    pub(crate) fn refusal(api: Option<&Api>, status: StatusCode, why: &str) -> Self {
        Self::own(api, status, why, Summary::default())
    }
}

/// The body of an [`Answer`].
pub(crate) enum Payload {
    Own(Bytes),
    Upstream(Box<Upstream>),
    /// Frames from a separate task, which reads the upstream or a stored entry.
    Relayed(mpsc::Receiver<Result<Frame<Bytes>, BoxError>>),
}

pub(crate) struct Upstream {
    body: ResponseBody<Download>,
    longest_silence: Option<Duration>,
    /// Runs only while waiting for the upstream, so that a slow client cannot cause a timeout.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Upstream {
    /// Whether it breaks off within so many `bytes` and this much `time`. Nothing is consumed.
    pub(crate) async fn is_cut_within(&mut self, bytes: usize, time: Duration) -> bool {
        timeout(time, self.body.read_ahead(bytes, self.longest_silence)).await == Ok(true)
    }

    fn poll_frame(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let Some(limit) = self.longest_silence.filter(|_| frame.is_pending()) else {
            self.timer = None;
            return frame;
        };
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(limit))).as_mut().poll(context));
        Poll::Ready(Some(Err(Cause::BodyTimeout.to_string().into())))
    }
}

impl Payload {
    pub(crate) fn upstream(
        body: ResponseBody<Download>,
        longest_silence: Option<Duration>,
    ) -> Self {
        Self::Upstream(Upstream { body, longest_silence, timer: None }.into())
    }

    /// A body that is made of what is sent to it.
    pub(crate) fn relayed() -> (mpsc::Sender<Result<Frame<Bytes>, BoxError>>, Self) {
        let (sender, frames) = mpsc::channel(1);
        (sender, Self::Relayed(frames))
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Own(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Own(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Upstream(upstream) => upstream.poll_frame(context),
            Self::Relayed(frames) => frames.poll_recv(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Own(bytes) => bytes.is_empty(),
            Self::Upstream(upstream) => upstream.body.is_end_stream(),
            Self::Relayed(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Own(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Upstream(upstream) => upstream.body.size_hint(),
            Self::Relayed(_) => SizeHint::new(),
        }
    }
}
