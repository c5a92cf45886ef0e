//! Goes on with a download whose body was cut, from the byte at which it broke off.

use std::time::Duration;

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG};
use http::header::{IF_RANGE, LAST_MODIFIED, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio::time::Instant;

use crate::engine::{Call, Spent};
use crate::exchange::{Hop, Message};
use crate::failure::Failure;
use crate::target::{Given, Target};
use crate::{Bytes, Cause, Client, Hooks, Report, Response, Stop, Streaming};

/// A report lists every try, so their number needs a bound. This is 100 GB in pieces of 10 MB.
const MOST_ATTEMPTS: usize = 10_000;

/// A file may change twice within the second that `Last-Modified` names (RFC 9110, section 8.8.2.2).
const SETTLED: Duration = Duration::from_secs(1);

/// What it takes to ask for the rest of a body.
pub(crate) struct Resume {
    client: Client,
    message: Message,
    hooks: Hooks,
    given: Given,
    spent: Spent,
    /// The header that names this version of the body, and its value.
    validator: (HeaderName, HeaderValue),
    encoding: Option<HeaderValue>,
    length: Option<u64>,
    /// The body may have been decompressed on its way here, and then has no length.
    may_be_decoded: bool,
    /// The validator has proved to be that of the compressed body, which can only be read from its start.
    is_decoded: bool,
    /// The bytes that the caller has, now and when the last try began.
    offset: u64,
    tried_from: u64,
    /// The offset of the next byte from the server. It is below `offset` if the server restarted
    /// from the beginning.
    position: u64,
}

impl Resume {
    /// There is none unless the response is a whole body, with a strong validator.
    pub(crate) fn of(
        response: &Response<Streaming>,
        message: &Message,
        call: &Call<'_>,
        client: &Client,
        given: Given,
        compression: bool,
    ) -> Option<Box<Self>> {
        if message.method != Method::GET
            || message.body.is_some()
            || response.status != StatusCode::OK
        {
            return None;
        }
        let validator = strong_validator(&response.headers)?;
        let (url, headers) = (message.url.clone(), message.headers.clone());
        Some(Box::new(Self {
            client: client.clone(),
            message: Message { method: Method::GET, url, headers, body: None },
            hooks: call.hooks.clone(),
            given,
            spent: call.spent,
            validator,
            encoding: response.headers.get(CONTENT_ENCODING).cloned(),
            length: length_of(&response.headers),
            may_be_decoded: compression && !response.headers.contains_key(CONTENT_LENGTH),
            is_decoded: false,
            offset: 0,
            tried_from: 0,
            position: 0,
        }))
    }

    /// The next piece of `body`, which is replaced by that of a new attempt as often as need be.
    pub(crate) async fn next(
        &mut self,
        body: &mut Streaming,
        report: &mut Report,
    ) -> Result<Option<Bytes>, Failure> {
        loop {
            let failure = match body.next().await {
                Ok(Some(chunk)) => match self.new_part(chunk) {
                    chunk if chunk.is_empty() => continue,
                    chunk => return Ok(Some(chunk)),
                },
                // A server may send less than the range that was asked for.
                Ok(None) if self.position < self.length.unwrap_or(self.offset) => {
                    Cause::BodyCut.into()
                }
                Ok(None) => return Ok(None),
                Err(failure) => failure,
            };
            let is_out_of_time = body.deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !matches!(failure.cause, Cause::BodyCut | Cause::BodyTimeout)
                || is_out_of_time
                || report.attempts.len() >= MOST_ATTEMPTS
            {
                return Err(failure);
            }
            *body = Box::pin(self.ask_for_rest(failure, report)).await?;
        }
    }

    fn new_part(&mut self, chunk: Bytes) -> Bytes {
        let known = self.offset.saturating_sub(self.position).min(chunk.len() as u64);
        self.position += chunk.len() as u64;
        self.offset = self.offset.max(self.position);
        chunk.slice(known as usize..)
    }

    async fn ask_for_rest(
        &mut self,
        cut: Failure,
        report: &mut Report,
    ) -> Result<Streaming, Failure> {
        let has_progressed = std::mem::replace(&mut self.tried_from, self.offset) < self.offset;
        let mut headers = self.message.headers.clone();
        if !self.is_decoded {
            let range = format!("bytes={}-", self.offset);
            headers.insert(RANGE, range.try_into().expect("digits are a valid header"));
            headers.insert(IF_RANGE, self.validator.1.clone());
            // The offset counts bytes as the caller got them, which may be after decompression.
            if self.encoding.is_none() {
                headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            }
        }

        let (client, url) = (&self.client, self.message.url.clone());
        let message = &Message { method: Method::GET, url, headers, body: None };
        let policy = client.policy_for(&message.url);
        let target =
            Target::new(policy, &message.method, &message.url, &message.headers, &[], &self.given);
        let mut hop = Hop {
            client: &client.0,
            target: &target,
            message,
            compression: self.is_decoded,
            inspector: &mut None,
            progress: None,
        };
        let mut call = Call::new(&client.0.engine, self.hooks.clone());
        (call.report, call.spent) = (report.clone(), self.spent);
        let answer = call.resume(&target, &mut hop, cut.cause, has_progressed).await;
        (*report, self.spent) = (call.report, call.spent);

        let (mut response, slot) = match answer {
            None if report.stop == Stop::Cancelled => return Err(Cause::Cancelled.into()),
            None => return Err(cut),
            Some(Err(failure)) if failure.cause == Cause::Cancelled => return Err(failure),
            Some(Err(failure)) => {
                return Err(Failure::new(
                    cut.cause,
                    format!("asking for the rest failed: {failure}"),
                ));
            }
            Some(Ok(answer)) => answer,
        };
        if response.status == StatusCode::OK
            && !self.has_same_validator(&response)
            && std::mem::take(&mut self.may_be_decoded)
        {
            self.is_decoded = true;
            drop((response, slot));
            return Box::pin(self.ask_for_rest(cut, report)).await;
        }
        self.position = self.start_of(&response).map_err(|why| Failure::new(cut.cause, why))?;
        response.body.hold(slot);
        response.body.cancel = self.hooks.cancel.clone();
        Ok(response.body)
    }

    fn has_same_validator(&self, response: &Response<Streaming>) -> bool {
        response.headers.get(&self.validator.0) == Some(&self.validator.1)
    }

    /// Where in the body an answer starts, if it is of the same body.
    fn start_of(&mut self, response: &Response<Streaming>) -> Result<u64, String> {
        let (start, length) = match response.status {
            StatusCode::OK => (0, length_of(&response.headers)),
            StatusCode::PARTIAL_CONTENT => (response
                .header(CONTENT_RANGE.as_str())
                .and_then(range_in))
            .filter(|(start, length)| *start == self.offset && length.or(self.length).is_some())
            .ok_or("the server sent another part than the rest")?,
            status => return Err(format!("the server answered {status} when asked for the rest")),
        };
        let is_same = self.has_same_validator(response)
            && response.headers.get(CONTENT_ENCODING) == self.encoding.as_ref()
            && length.zip(self.length).is_none_or(|(now, before)| now == before);
        self.length = self.length.or(length);
        is_same.then_some(start).ok_or_else(|| "the rest is of another version of it".into())
    }
}

/// A date counts only where there is no entity tag (RFC 9110, section 13.1.5).
fn strong_validator(headers: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
    if let Some(tag) = headers.get(ETAG) {
        return (!tag.as_bytes().starts_with(b"W/")).then(|| (ETAG, tag.clone()));
    }
    let time = |name| httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok();
    let age = time(DATE)?.duration_since(time(LAST_MODIFIED)?).ok()?;
    (age >= SETTLED).then(|| (LAST_MODIFIED, headers[LAST_MODIFIED].clone()))
}

fn length_of(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// The first byte and the whole length in `bytes 5-9/10`.
fn range_in(content_range: &str) -> Option<(u64, Option<u64>)> {
    let (range, length) = content_range.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.trim().parse().ok()?, length.parse().ok()))
}
