//! Goes on with a download whose body was cut, from the byte at which it broke off. The caller gets
//! the right bytes, or an error.

use crc32fast::Hasher;
use http::header::{RANGE, TRANSFER_ENCODING};
use http::{HeaderMap, Method, StatusCode, Version};
use tokio::time::Instant;

use crate::engine::{Call, Spent};
use crate::exchange::{Hop, Message};
use crate::failure::Failure;
use crate::partial::{Partial, Span, is_range_of_items};
use crate::plan::{Followed, Plan};
use crate::target::Target;
use crate::{Bytes, Cause, Report, Response, Stop, Streaming};

/// Bounds the report, which lists every attempt. This allows 100 GB in pieces of 10 MB.
const MOST_ATTEMPTS: usize = 10_000;

/// What it takes to ask for the rest of a body.
pub(crate) struct Resume {
    plan: Plan,
    /// The request that the body answers, and the original request if it was redirected.
    message: Box<Message>,
    first: Option<Box<Message>>,
    spent: Spent,
    partial: Partial,
    pub(crate) is_continued: bool,
    coding: Coding,
    /// The bytes that the caller had when the last try began.
    tried_from: u64,
    part: Result<Part, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Coding {
    AsSent,
    /// The body is being decompressed. The server may offer ranges of an uncompressed copy.
    Decoded,
    /// The server has no usable uncompressed copy, so each retry reads the body from its start.
    DecodedFromStart,
}

/// The answer that is being read.
struct Part {
    /// The offset of its next byte. It is below what the caller has if the server has started over.
    position: u64,
    end: Option<u64>,
    /// Whether HTTP framing marks its end, so that a closed connection is not taken for the end.
    is_framed: bool,
    /// The checksum of the bytes that the server has sent a second time.
    repeated: Hasher,
}

impl Part {
    fn new(span: Span, response: &Response<Streaming>) -> Self {
        let is_framed =
            response.version >= Version::HTTP_2 || response.headers.contains_key(TRANSFER_ENCODING);
        Self { position: span.start, end: span.end, is_framed, repeated: Hasher::new() }
    }
}

impl Resume {
    /// Returns `None` unless the response is meant to be the whole body of a plain `GET`.
    pub(crate) fn of(plan: Plan, followed: &Followed) -> Option<Box<Self>> {
        let Followed { response, message, .. } = followed;
        let is_download = match response.status {
            StatusCode::OK => true,
            StatusCode::PARTIAL_CONTENT => !is_range_of_items(&response.headers),
            _ => false,
        };
        let span = Span::of(response.status, &response.headers);
        let is_asked_part = message.headers.contains_key(RANGE)
            && (response.status != StatusCode::OK
                || !span.as_ref().is_ok_and(|it| it.end == it.total && it.start == 0));
        if !is_download || is_asked_part || message.method != Method::GET || message.body.is_some()
        {
            return None;
        }
        let is_start = |span: Span| span.start == 0 && span.total.is_some() == span.end.is_some();
        let span = span.and_then(|span| match is_start(span) {
            true if response.body.is_decoded && span.end == span.total => {
                Ok(Span { end: None, total: None, ..span })
            }
            true if !response.body.is_decoded => Ok(span),
            _ => Err("the server sent a part that was not asked for".into()),
        });
        let mut partial = Partial::default();
        partial.adopt(&response.headers, span.as_ref().ok().and_then(|span| span.total));
        Some(Self::new(plan, followed, partial, span))
    }

    /// Returns `None` unless the response is the rest of `partial`.
    pub(crate) fn continuing(
        plan: Plan,
        followed: &mut Followed,
        partial: Partial,
    ) -> Option<Box<Self>> {
        let span = accept(&partial, &mut followed.response)
            .ok()
            .filter(|span| span.start == partial.received)?;
        followed.response.status = StatusCode::OK;
        let mut resume = Self::new(plan, followed, partial, Ok(span));
        resume.partial.learn_total(span.total);
        resume.is_continued = true;
        Some(resume)
    }

    fn new(
        plan: Plan,
        followed: &Followed,
        partial: Partial,
        span: Result<Span, String>,
    ) -> Box<Self> {
        let Followed { response, message, first, spent } = followed;
        Box::new(Self {
            plan,
            message: message.clone(),
            first: first.clone().filter(|first| first.method == Method::GET),
            spent: *spent,
            is_continued: false,
            coding: if response.body.is_decoded { Coding::Decoded } else { Coding::AsSent },
            tried_from: partial.received,
            partial,
            part: span.map(|span| Part::new(span, response)),
        })
    }

    pub(crate) fn version(&self) -> Option<HeaderMap> {
        let can_go_on = self.coding == Coding::AsSent && self.partial.validator().is_some();
        can_go_on.then(|| self.partial.version.clone())
    }

    /// The next chunk of `body`. If it breaks off, it is replaced by a new attempt's body.
    pub(crate) async fn next(
        &mut self,
        body: &mut Streaming,
        report: &mut Report,
    ) -> Result<Option<Bytes>, Failure> {
        loop {
            let part = self.part.as_mut().map_err(|why| wrong(why))?;
            let failure = match body.next().await {
                Ok(Some(chunk)) => match part.new_bytes(chunk, &mut self.partial)? {
                    chunk if chunk.is_empty() => continue,
                    chunk => return Ok(Some(chunk)),
                },
                Ok(None) if part.is_framed && part.end.is_some_and(|end| part.position < end) => {
                    return Err(wrong("the server sent less than its Content-Range says"));
                }
                // A server may send less than the range that was asked for.
                Ok(None)
                    if part.position < self.partial.total().unwrap_or(self.partial.received) =>
                {
                    Cause::BodyCut.into()
                }
                Ok(None) => return Ok(None),
                Err(failure) => failure,
            };
            let is_out_of_time = body.deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !matches!(failure.cause, Cause::BodyCut | Cause::BodyTimeout)
                || self.partial.validator().is_none()
                || is_out_of_time
                || report.attempts.len() >= MOST_ATTEMPTS
            {
                return Err(failure);
            }
            *body = Box::pin(self.ask_for_rest(failure, report)).await?;
        }
    }

    async fn ask_for_rest(
        &mut self,
        cut: Failure,
        report: &mut Report,
    ) -> Result<Streaming, Failure> {
        let cause = cut.cause;
        let mut response = self.ask_again(cause, report).await.ok_or(cut)??;
        // A signed link may have expired. The first address gives a new one.
        let has_expired = matches!(response.status.as_u16(), 400 | 401 | 403 | 404 | 410);
        if let Some(first) = self.first.as_deref().filter(|_| has_expired) {
            drop(response);
            let plan =
                Plan { compression: self.coding == Coding::DecodedFromStart, ..self.plan.clone() };
            let asking = plan.follow(self.for_rest(first), Some(report.clone()), None).await;
            let followed = asking.map_err(|error| {
                report.clone_from(error.report());
                failed_asking(cause, error.cause(), error)
            })?;
            (response, self.message) = (followed.response, followed.message);
            report.clone_from(&response.report);
        }

        let span = accept(&self.partial, &mut response);
        let has_body =
            response.status.is_success() || response.status == StatusCode::RANGE_NOT_SATISFIABLE;
        if self.coding == Coding::Decoded && has_body && span.is_err() {
            self.coding = Coding::DecodedFromStart;
            drop(response);
            return Box::pin(self.ask_for_rest(cause.into(), report)).await;
        }
        let span =
            span.map_err(|why| if has_body { wrong(&why) } else { Failure::new(cause, why) })?;
        self.partial.learn_total(span.total);
        self.part = Ok(Part::new(span, &response));
        response.body.cancel.clone_from(&self.plan.hooks.cancel);
        Ok(response.body)
    }

    /// Returns `None` if the policy or a shutdown forbids another attempt.
    async fn ask_again(
        &mut self,
        cut: Cause,
        report: &mut Report,
    ) -> Option<Result<Box<Response<Streaming>>, Failure>> {
        let received = self.partial.received;
        let has_progressed = std::mem::replace(&mut self.tried_from, received) < received;
        let (client, message) = (&self.plan.client, &self.for_rest(&self.message));
        let policy = client.policy_for(&message.url);
        let target = Target::new(
            policy,
            &message.method,
            &message.url,
            &message.headers,
            &[],
            &self.plan.given,
        );
        let mut hop = Hop {
            client: &client.0,
            target: &target,
            message,
            compression: self.coding == Coding::DecodedFromStart,
            inspector: &mut None,
            progress: None,
            sender: None,
        };
        let mut call = Call::new(&client.0.engine, self.plan.hooks.clone());
        (call.report, call.spent) = (report.clone(), self.spent);
        let answer = call.resume(&target, &mut hop, cut, has_progressed).await;
        (*report, self.spent) = (call.report, call.spent);
        match answer {
            None => (report.stop == Stop::Cancelled).then(|| Err(Cause::Cancelled.into())),
            Some(Err(failure)) => Some(Err(failed_asking(cut, failure.cause, failure))),
            Some(Ok((mut response, slot))) => {
                response.body.hold(slot);
                Some(Ok(response))
            }
        }
    }

    fn for_rest(&self, message: &Message) -> Box<Message> {
        let mut message = Box::new(message.clone());
        match self.coding {
            Coding::DecodedFromStart => drop(message.headers.remove(RANGE)),
            _ => self.partial.ask_for_rest(&mut message.headers),
        }
        message
    }
}

impl Part {
    /// Checks the bytes that the caller has already, and returns the others.
    fn new_bytes(&mut self, chunk: Bytes, partial: &mut Partial) -> Result<Bytes, Failure> {
        let known = partial.received.saturating_sub(self.position).min(chunk.len() as u64) as usize;
        self.position += chunk.len() as u64;
        if self.end.or(partial.total()).is_some_and(|end| self.position > end) {
            return Err(wrong("the server sent more than it had stated"));
        }
        if known > 0 {
            self.repeated.update(&chunk[..known]);
            let sum = |hasher: &Hasher| hasher.clone().finalize();
            if self.position >= partial.received && sum(&self.repeated) != sum(&partial.checksum) {
                return Err(wrong("the server started over with other bytes"));
            }
        }
        partial.add(&chunk[known..]);
        Ok(chunk.slice(known..))
    }
}

/// The range that a response to a resume request holds. The body of a 416 is discarded.
fn accept(partial: &Partial, response: &mut Response<Streaming>) -> Result<Span, String> {
    if !matches!(response.status.as_u16(), 200 | 206 | 416) {
        return Err(format!("the server answered {} when asked for the rest", response.status));
    }
    let span = partial.span_of(response.status, &response.headers)?;
    if response.status == StatusCode::RANGE_NOT_SATISFIABLE {
        response.body.discard();
    }
    Ok(span)
}

fn wrong(why: &str) -> Failure {
    Failure::new(Cause::NoAnswer, why)
}

fn failed_asking(cut: Cause, cause: Cause, error: impl std::fmt::Display) -> Failure {
    match cause {
        Cause::Cancelled => cause.into(),
        _ => Failure::new(cut, format!("asking for the rest failed: {error}")),
    }
}
