//! The one place where a status or an error becomes a fate.

use std::time::SystemTime;

use http::{HeaderMap, StatusCode};

use crate::hint::{self};
use crate::rule::Rule;
use crate::times::texts;
use crate::{Answer, Cause, Covers, Fate, Hint, HintForm, Policy};

/// How one attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// What became of the attempt.
    pub fate: Fate,
    /// The response's status, if one came.
    pub status: Option<StatusCode>,
    /// What went wrong, if the response is missing or incomplete.
    pub cause: Option<Cause>,
    /// How long the server asked the client to stay away.
    pub hint: Option<Hint>,
    /// Whether it is an answer that cost nothing. See [`Verdict::Free`].
    pub free: bool,
    /// Whether to retry, if the server or a rule has said so outright.
    pub retry: Option<bool>,
    /// Whether it is a refusal that other calls would meet too, however long they waited.
    pub for_good: bool,
    /// How far a refusal reaches, if a rule says so.
    pub covers: Option<Covers>,
    /// How often the request may be sent again though it may have been served, if a rule says so.
    pub resends: u32,
}

/// An inspector's finding about a response, which can overrule its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing: the status decides.
    ByStatus,
    /// The work was done, whatever the status.
    Served,
    /// The work was not done, whatever the status.
    Refused,
    /// The work was done, but the body is incomplete.
    Cut,
    /// The response is final, but no work was done or charged, as for a bad key. The attempt is
    /// served and is not retried, yet the call may safely be made again.
    Free,
}

impl Outcome {
    /// The outcome of an attempt that was under way when `cause` ended it.
    pub fn failed(cause: Cause) -> Self {
        use Cause::*;
        let fate = match cause {
            InvalidRequest | Held | PrivateAddress | Dns | ConnectionRefused | Unreachable
            | ConnectTimeout | Connect | Tls | Proxy | Forbidden => Fate::NotSent,
            StreamRefused => Fate::Refused,
            Dropped | Timeout | Cancelled => Fate::MaybeServed,
            BadRedirect | BodyCut | BodyTimeout | BodyTooLarge | NoAnswer => Fate::Served,
        };
        Self { cause: Some(cause), ..Self::of(fate) }
    }

    fn of(fate: Fate) -> Self {
        let (status, cause, hint, free, retry, for_good, covers, resends) = Default::default();
        Self { fate, status, cause, hint, free, retry, for_good, covers, resends }
    }
}

impl Policy {
    /// The outcome of an attempt that got a response, by its head alone.
    ///
    /// `now` is used only for a hint that names a date in a response with no `Date` header.
    pub fn judge(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        verdict: Verdict,
        now: SystemTime,
    ) -> Outcome {
        self.judge_answer(&Answer::new(status, headers, now), verdict)
    }

    /// Whether [`judge_answer`](Self::judge_answer) would look at the start of this answer's body.
    pub fn wants_body(&self, answer: &Answer<'_>) -> bool {
        let has_wait =
            |fate| fate != Fate::Served && self.signs.waits.iter().any(|it| it.is_in_body());
        let first = self.rules_for(answer).iter().find(|rule| rule.matches_head(answer));
        let wanted = first.map_or_else(
            || has_wait(self.listed_fate(answer.status)),
            |it| it.reads_body() || has_wait(it.fate),
        );
        wanted && answer.may_be_small_error()
    }

    /// The outcome of an attempt that got a response. A `verdict` overrules the policy's rules.
    pub fn judge_answer(&self, answer: &Answer<'_>, verdict: Verdict) -> Outcome {
        let rules = if verdict == Verdict::ByStatus { self.rules_for(answer) } else { &[] };
        let rule = rules.iter().find(|rule| rule.matches(answer, self));
        let fate = match verdict {
            Verdict::Served | Verdict::Cut | Verdict::Free => Fate::Served,
            Verdict::Refused => Fate::Refused,
            Verdict::ByStatus => {
                rule.map_or_else(|| self.listed_fate(answer.status), |rule| rule.fate)
            }
        };
        let (is_permanent, covers) =
            rule.map_or((false, None), |rule| (rule.is_permanent, rule.covers));
        let is_error = verdict == Verdict::ByStatus && answer.status.as_u16() >= 400;
        let retry = if is_permanent {
            Some(false)
        } else {
            is_error.then(|| self.told_to_retry(answer)).flatten()
        };
        let known = rule
            .and_then(|rule| rule.wait)
            .map(|duration| Hint { duration, form: HintForm::Known });
        let may_wait = retry.unwrap_or(false) || (fate != Fate::Served && !is_permanent);
        Outcome {
            status: Some(answer.status),
            cause: (verdict == Verdict::Cut).then_some(Cause::BodyCut),
            hint: may_wait.then(|| hint::read(answer, self).or(known)).flatten(),
            free: verdict == Verdict::Free,
            retry,
            for_good: is_permanent && covers != Some(Covers::Route),
            covers,
            resends: rule.map_or(0, |rule| rule.resends),
            ..Outcome::of(fate)
        }
    }

    /// The fate that this status stands for when nothing else is known.
    pub fn fate_of(&self, status: StatusCode) -> Fate {
        let no_headers = HeaderMap::new();
        let bare = Answer::new(status, &no_headers, SystemTime::UNIX_EPOCH);
        let fits = |rule: &&Rule| !rule.reads_body() && rule.matches_head(&bare);
        self.signs
            .rules
            .iter()
            .find(fits)
            .map_or_else(|| self.listed_fate(status), |rule| rule.fate)
    }

    /// Skips the rules for a 2xx if none could match one, which is the common case.
    fn rules_for(&self, answer: &Answer<'_>) -> &[Rule] {
        if answer.status.is_success() && !self.signs.doubts_success {
            &[]
        } else {
            &self.signs.rules
        }
    }

    fn listed_fate(&self, status: StatusCode) -> Fate {
        match status {
            _ if self.refusals.contains(&status.as_u16()) => Fate::Refused,
            // A gateway says only that its upstream's answer was bad or late.
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => Fate::MaybeServed,
            _ => Fate::Served,
        }
    }

    fn told_to_retry(&self, answer: &Answer<'_>) -> Option<bool> {
        let mut told =
            self.signs.retry_headers.iter().flat_map(|name| texts(answer.headers, name.as_str()));
        told.find_map(|text| text.to_ascii_lowercase().parse().ok())
    }
}
