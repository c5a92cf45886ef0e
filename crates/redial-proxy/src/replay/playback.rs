//! Answers from an entry, which may still be growing.

use std::io::{self, ErrorKind};

use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use redial::Fate;
use redial_replay::Head;
use redial_replay::entry::{Kind, Reader, damaged};
use tokio::sync::watch;

use super::caller::Claim;
use crate::Api;
use crate::answer::{Answer, Payload, Summary};

const REPLAYED: HeaderName = HeaderName::from_static("redial-replayed");

pub(super) struct Playback {
    pub(super) reader: Reader,
    /// Signals each new record. `None` once the entry has ended.
    pub(super) news: Option<watch::Receiver<()>>,
}

/// Returns `None` if the entry's call ended without being served, so the request may be sent.
pub(super) async fn answer(
    api: &Api,
    claim: &Claim,
    mut playback: Playback,
) -> io::Result<Option<Answer>> {
    let (is_live, mut is_same, mut may_be_served) = (playback.news.is_some(), false, false);
    let head = loop {
        let record = match playback.next().await {
            // The entry is encrypted under the first request's signature, which this one lacks.
            Err(error)
                if error.kind() == ErrorKind::InvalidData && claim.is_signed() && !is_same =>
            {
                return Ok(Some(signed_anew(api)));
            }
            record => record?,
        };
        match record {
            Some((Kind::Request, fingerprint)) => is_same = claim.asks_for(&fingerprint),
            Some((Kind::Sending | Kind::Lost, _)) => may_be_served = true,
            Some((Kind::Unserved, _)) => may_be_served = false,
            Some((Kind::Head, head)) => break Some(head),
            Some((Kind::Data | Kind::End, _)) => return Err(damaged()),
            None if may_be_served => break None,
            None if is_live => return Ok(None),
            None => return Err(damaged()),
        }
        if !is_same {
            break None;
        }
    };
    if !is_same {
        let why = "this Idempotency-Key was used for another request";
        return Ok(Some(Answer::refusal(Some(api), StatusCode::UNPROCESSABLE_ENTITY, why)));
    }

    let mut answer = match (head, playback.reader.last_kind()?) {
        (Some(_), Some(Kind::Lost)) => lost(
            api,
            Fate::Served,
            "the call with this Idempotency-Key was served, but its answer was cut, ended in an error, or was too large to keep",
        ),
        (Some(head), last) if last == Some(Kind::End) || playback.news.is_some() => {
            playback.play(&head)?
        }
        _ => lost(
            api,
            Fate::MaybeServed,
            "the call with this Idempotency-Key was in flight when the proxy ended, and is not sent again",
        ),
    };
    answer.response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    Ok(Some(answer))
}

fn signed_anew(api: &Api) -> Answer {
    let why = "a call with this Idempotency-Key was made under another signature, and is not sent \
        again; only the same signed request gets its answer";
    last_word(api, StatusCode::CONFLICT, Fate::MaybeServed, why)
}

pub(super) fn lost(api: &Api, fate: Fate, why: &str) -> Answer {
    last_word(api, StatusCode::BAD_GATEWAY, fate, why)
}

fn last_word(api: &Api, status: StatusCode, fate: Fate, why: &str) -> Answer {
    let mut answer = Answer::own(Some(api), status, why, Summary::without_call(fate));
    api.forbid_retry(&mut answer.response);
    answer
}

impl Playback {
    /// The next record, which is waited for while the call goes on.
    async fn next(&mut self) -> io::Result<Option<(Kind, Vec<u8>)>> {
        loop {
            let record = self.reader.next_record()?;
            let Some(news) = self.news.as_mut().filter(|_| record.is_none()) else {
                return Ok(record);
            };
            if news.changed().await.is_err() {
                self.news = None;
            }
        }
    }

    fn play(mut self, head: &[u8]) -> io::Result<Answer> {
        let (relay, body) = Payload::relayed();
        let Head { status, headers, fate, worst_fate } = Head::decode(head).ok_or_else(damaged)?;
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        let answer =
            Answer { response, summary: Summary { worst_fate, ..Summary::without_call(fate) } };
        tokio::spawn(async move {
            loop {
                let next =
                    tokio::select! { next = self.next() => next, () = relay.closed() => return };
                match next {
                    Ok(Some((Kind::Data, data))) => {
                        drop(relay.send(Ok(Frame::data(data.into()))).await)
                    }
                    Ok(Some((Kind::End, _))) => return,
                    _ => return drop(relay.send(Err("the kept answer is not whole".into())).await),
                }
            }
        });
        Ok(answer)
    }
}
