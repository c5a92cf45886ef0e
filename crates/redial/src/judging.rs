//! Has a policy judge a body on its way to the caller.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::LOCATION;
use redial_policy::{Answer, Judge};

use crate::decode::Codings;
use crate::engine::{self, Call, Exchange};
use crate::failure::Failure;
use crate::gates::Slot;
use crate::partial::{Span, is_range_of_items};
use crate::target::Target;
use crate::{Cause, Fate, Judgement, Response, Streaming};

/// The most that is held of a body, or of one event, while the caller reads it as a stream. An
/// error is far smaller.
const LARGEST_STREAMED: usize = 4 << 20;

pub(crate) type OnJudgement = Arc<dyn Fn(&Judgement) + Send + Sync>;

pub(crate) struct Judging {
    judge: Judge,
    /// The codings and the bytes of a body that passes through compressed.
    encoded: Option<(Codings, Vec<u8>)>,
    limit: usize,
    /// The tokens reserved for the request, if the usage that its response states may correct them.
    reserved: Option<u64>,
    observer: Option<OnJudgement>,
    /// Whether the last piece was more than padding.
    pub(crate) has_moved: bool,
}

impl Judging {
    pub(crate) fn read(&mut self, piece: &[u8]) {
        let was_sound = self.judge.so_far().flaw.is_none();
        self.has_moved = match &mut self.encoded {
            None => self.judge.read(piece),
            Some((_, bytes)) => {
                if bytes.len() <= self.limit {
                    bytes.extend_from_slice(piece);
                }
                true
            }
        };
        // A reader may stop at an error, and never get to the end.
        if let Some(observer) =
            self.observer.as_ref().filter(|_| was_sound && self.judge.so_far().flaw.is_some())
        {
            observer(self.judge.so_far());
        }
    }

    /// `failure` is the error that ended the body early, if any.
    pub(crate) fn finish(mut self, failure: Option<&Failure>, slot: Option<&Slot>) -> Judgement {
        let mut corruption = None;
        let mut is_seen = true;
        if let Some((codings, bytes)) = &self.encoded {
            let (decoded, ending) = codings.undo_in(bytes, self.limit);
            is_seen = bytes.len().max(decoded.len()) < self.limit;
            corruption = ending.err().filter(|_| is_seen && failure.is_none());
            self.judge.read(&decoded);
        }
        let mut judgement = if is_seen { self.judge.finish() } else { Judgement::default() };
        let is_whole = |failure: &&Failure| judgement.is_complete && !failure.is_corruption();
        let broken = failure.filter(|it| !is_whole(it)).map(Failure::to_string);
        if let Some(flaw) =
            broken.or(corruption.map(|error| format!("it cannot be decoded: {error}")))
        {
            judgement.flaw = Some(flaw);
            judgement.is_broken = true;
            judgement.is_complete = false;
            judgement.has_content = true;
        }
        if let (Some(slot), Some(reserved), Some(used)) = (slot, self.reserved, judgement.tokens) {
            slot.settle_tokens(reserved, used);
        }
        if let Some(observer) = self.observer {
            observer(&judgement);
        }
        judgement
    }
}

impl Call<'_> {
    /// Gives the body its slot and, if anyone needs its judgement, a judge.
    pub(crate) fn hand_over(
        &self,
        target: &Target<'_>,
        response: &mut Response<Streaming>,
        slot: Option<Slot>,
    ) {
        if self.hooks.on_judgement.is_some() || target.policy.settles_tokens() {
            self.attach_judge(target, response, LARGEST_STREAMED);
        }
        if self.hooks.ignores_padding {
            response.body.padded = Some(Duration::ZERO);
        }
        response.body.hold(slot);
    }

    fn attach_judge(&self, target: &Target<'_>, response: &mut Response<Streaming>, limit: usize) {
        let has_answer = matches!(
            response.status,
            StatusCode::OK | StatusCode::CREATED | StatusCode::NO_CONTENT
        );
        let is_judged = response.body.judging.is_some() || response.body.judgement.is_some();
        if is_judged || !has_answer || self.report.fate() != Fate::Served || target.method == "HEAD"
        {
            return;
        }
        let mut answer = Answer::new(response.status, &response.headers, SystemTime::UNIX_EPOCH);
        answer.path = target.path;
        answer.safe_method = target.method.is_safe();
        let Some(codings) = Codings::of(&response.headers) else { return };
        let judging = Judging {
            judge: target.policy.judge_for(&answer, limit),
            encoded: (!codings.is_empty()).then(|| (codings, Vec::new())),
            limit,
            reserved: (target.policy.settles_tokens() && !target.is_cost_given)
                .then_some(target.tokens),
            observer: self.hooks.on_judgement.clone(),
            has_moved: false,
        };
        response.body.judge_by(judging);
    }

    /// Like [`run`](Self::run), but each body is read to its end, and one that holds no whole answer
    /// is asked for again if the policy allows that.
    pub(crate) async fn run_judged(
        &mut self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
        wants_part: bool,
    ) -> engine::Answer {
        let (mut response, mut slot) = self.run(target, exchange).await?;
        loop {
            let limit = response.body.limit;
            self.attach_judge(target, &mut response, limit);
            response.body.hold(slot.take());
            response.body.cancel.clone_from(&self.hooks.cancel);
            // A redirect is followed whatever becomes of its body.
            if response.status.is_redirection() && response.headers.contains_key(LOCATION) {
                break;
            }
            response.body.padded = Some(Duration::ZERO);
            response.body.fill(limit.saturating_add(1)).await;
            if let Some(judgement) = of_part(&response).filter(|_| !wants_part) {
                response.body.judgement = Some(judgement);
            }

            if response.body.judgement.as_ref().is_none_or(|it| it.flaw.is_none()) {
                break;
            }
            let cause = response.body.failure().map_or(Cause::NoAnswer, |failure| failure.cause);
            match self.run_again(target, exchange, cause).await {
                Some(Ok(next)) => (response, slot) = next,
                Some(Err(failure)) if failure.cause != Cause::Held => return Err(failure),
                _ => break,
            }
        }
        Ok((response, None))
    }
}

/// A flawed judgement, if the response holds only a byte range of the body.
fn of_part(response: &Response<Streaming>) -> Option<Box<Judgement>> {
    let Response { status, headers, .. } = response;
    let is_whole = Span::of(*status, headers).is_ok_and(|it| it.start == 0 && it.end == it.total);
    if is_whole || !status.is_success() || is_range_of_items(headers) {
        return None;
    }
    let mut judgement = response.body.judgement.clone().unwrap_or_default();
    judgement.flaw = Some("it is a part that was not asked for".into());
    judgement.has_content = true;
    judgement.is_complete = false;
    Some(judgement)
}
