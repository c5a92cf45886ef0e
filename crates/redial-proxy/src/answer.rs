//! What a client is answered with: the upstream's response, one that was kept, or the proxy's own.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use redial::{Bytes, Cause, Download, Fate, Report, ResponseBody, Stop};
use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep, timeout_at};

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
    /// There is none if the proxy made no call.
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
        Self {
            response: response.map(|_| Payload { start: body.into(), rest: Rest::None }),
            summary,
        }
    }

    /// For a request that is not passed on.
    pub(crate) fn refusal(api: Option<&Api>, status: StatusCode, why: &str) -> Self {
        Self::own(api, status, why, Summary::default())
    }
}

/// The body of an [`Answer`].
pub(crate) struct Payload {
    start: Bytes,
    rest: Rest,
}

enum Rest {
    None,
    /// A frame that was read ahead and is no data.
    Last(Box<Frame<Bytes>>),
    Upstream(Box<Upstream>),
    /// It is read by a task of its own.
    Relayed(mpsc::Receiver<Result<Frame<Bytes>, BoxError>>),
}

struct Upstream {
    body: ResponseBody<Download>,
    longest_silence: Option<Duration>,
    /// It runs only while the upstream is waited for, so that a slow client is not taken for silence.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Upstream {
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
        let upstream = Upstream { body, longest_silence, timer: None };
        Self { start: Bytes::new(), rest: Rest::Upstream(upstream.into()) }
    }

    pub(crate) fn is_upstreams(&self) -> bool {
        matches!(self.rest, Rest::Upstream(_))
    }

    /// One that is made of what is sent to it.
    pub(crate) fn relayed() -> (mpsc::Sender<Result<Frame<Bytes>, BoxError>>, Self) {
        let (sender, frames) = mpsc::channel(1);
        (sender, Self { start: Bytes::new(), rest: Rest::Relayed(frames) })
    }

    /// Reads until it ends, fails, has so many `bytes` or has taken this `long`.
    pub(crate) async fn read_ahead(
        &mut self,
        bytes: usize,
        long: Duration,
    ) -> Result<(), BoxError> {
        let (deadline, mut start) = (Instant::now() + long, Vec::new());
        while start.len() < bytes
            && let Ok(Some(frame)) = timeout_at(deadline, self.frame()).await
        {
            match frame?.into_data() {
                Ok(data) => start.extend_from_slice(&data),
                Err(trailers) => {
                    self.rest = Rest::Last(trailers.into());
                    break;
                }
            }
        }
        self.start = start.into();
        Ok(())
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        Poll::Ready(match &mut self.rest {
            Rest::Upstream(upstream) => ready!(upstream.poll_frame(context)),
            Rest::Relayed(frames) => ready!(frames.poll_recv(context)),
            rest => match std::mem::replace(rest, Rest::None) {
                Rest::Last(frame) => Some(Ok(*frame)),
                _ => None,
            },
        })
    }

    fn is_end_stream(&self) -> bool {
        let has_ended = match &self.rest {
            Rest::None => true,
            Rest::Upstream(upstream) => upstream.body.is_end_stream(),
            Rest::Last(_) | Rest::Relayed(_) => false,
        };
        has_ended && self.start.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::None => Some(0),
            Rest::Upstream(upstream) => upstream.body.size_hint().exact(),
            Rest::Last(_) | Rest::Relayed(_) => None,
        };
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.start.len() as u64))
    }
}
