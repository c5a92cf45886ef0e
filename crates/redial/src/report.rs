use std::ops::Range;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use redial_policy::Outcome;

use crate::{Cause, Fate, HintForm, Stop, Wait};

/// The waits for which a message names the reset time. A shorter one is over before the message is
/// read, and a longer one is a server's mistake.
const WORTH_TELLING: Range<Duration> = Duration::from_secs(2)..Duration::from_hours(24 * 366);

/// Every attempt of one call, and why it stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) stop: Stop,
    pub(crate) elapsed: Duration,
    /// The fate of the last attempt at the address that is now being called.
    last: Fate,
    /// That fate for the purposes of `worst_fate`: a response that cost nothing counts as refused.
    last_counts_as: Fate,
    /// The worst fate of the earlier attempts, counted in the same way.
    earlier: Fate,
    /// The server has done the work: it redirected to the result, or sent an incomplete body.
    acted: bool,
    pub(crate) retry_after: Option<Duration>,
    /// That wait is the policy's own, for an answer that states none.
    is_wait_assumed: bool,
    is_refused_for_good: bool,
}

/// One request on the wire. Following a redirect is an attempt too, but spends no retry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// What became of it.
    pub fate: Fate,
    /// The response's status, if one came.
    pub status: Option<StatusCode>,
    /// What went wrong, if the response is missing or incomplete.
    pub cause: Option<Cause>,
    /// How long it was held back before it was sent, beyond the wait of the attempt before.
    pub held: Duration,
    /// The time from sending it to knowing its fate.
    pub took: Duration,
    /// The wait that followed, if it was to be retried.
    pub wait: Option<Wait>,
}

impl Report {
    pub(crate) fn never_sent() -> Self {
        Self {
            attempts: Vec::new(),
            stop: Stop::Permanent,
            elapsed: Duration::ZERO,
            last: Fate::NotSent,
            last_counts_as: Fate::NotSent,
            earlier: Fate::NotSent,
            acted: false,
            retry_after: None,
            is_wait_assumed: false,
            is_refused_for_good: false,
        }
    }

    pub(crate) fn add(&mut self, attempt: Attempt, outcome: &Outcome) {
        self.retry_after = outcome.hint.map(|hint| hint.duration);
        self.is_wait_assumed = outcome.hint.is_some_and(|hint| hint.form == HintForm::Known);
        self.is_refused_for_good = outcome.for_good;
        self.earlier = self.worst_fate();
        (self.last, self.last_counts_as) =
            (attempt.fate, if outcome.free { Fate::Refused } else { attempt.fate });
        self.attempts.push(attempt);
    }

    /// Records that the last response is a followed redirect. `work` is what the server did for it.
    pub(crate) fn redirected(&mut self, work: Fate) {
        self.acted |= work == Fate::Served;
        (self.last, self.last_counts_as) = (Fate::NotSent, work);
    }

    /// Notes what was wrong with the last answer's body, and the wait if another request follows.
    pub(crate) fn flawed(&mut self, cause: Cause, wait: Option<Wait>) -> Option<Attempt> {
        let attempt = self.attempts.last_mut()?;
        (attempt.cause, attempt.wait, self.acted) = (Some(cause), wait, true);
        Some(attempt.clone())
    }

    /// Notes that another request follows, which has not been sent yet.
    pub(crate) fn followed_up(&mut self) {
        self.last = Fate::NotSent;
    }

    pub(crate) fn has_acted(&self) -> bool {
        self.acted
    }

    /// The attempts, in order. There are none if the call ended before it could send.
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// Why there was no further attempt.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// The [stop](Self::stop) in words, with the time from which the server wants calls again. That
    /// is counted from now, so ask as soon as the call has ended.
    pub fn why_stopped(&self) -> String {
        match self.retry_after {
            Some(wait) if WORTH_TELLING.contains(&wait) => {
                let then = humantime::format_rfc3339_seconds(SystemTime::now() + wait);
                let wait = humantime::format_duration(Duration::from_secs(
                    wait.as_secs_f64().round() as u64,
                ));
                let what = if self.is_wait_assumed {
                    "the policy waits until"
                } else {
                    "the server's limit resets at"
                };
                format!("{}; {what} {then} (in {wait})", self.stop)
            }
            _ if matches!(self.stop, Stop::UnsafeToResend | Stop::Timeout) => {
                format!("{} (--resend always takes that risk)", self.stop)
            }
            _ => self.stop.to_string(),
        }
    }

    /// The time from the start of the first attempt to the stop.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// How much longer the server wanted to be left alone when the call stopped, as until a spent
    /// quota is reset.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether it ended in a refusal that other calls would meet too, however long they waited,
    /// such as for spent credit.
    pub fn is_refused_for_good(&self) -> bool {
        self.is_refused_for_good
    }

    /// The 401, 402 or 403 that it ended in, if nothing before that may have done any work. It can
    /// then be made again with other credentials.
    pub fn denial(&self) -> Option<StatusCode> {
        let last = self.attempts.last().filter(|it| it.fate == Fate::Served)?;
        let is_free = !self.acted && self.earlier < Fate::MaybeServed;
        last.status.filter(|status| is_free && matches!(status.as_u16(), 401..=403))
    }

    /// Whether code with retries of its own, such as an SDK, should be kept from making this failed
    /// call again: that could do the work twice, or would fail in the same way.
    pub fn forbids_repeat(&self, is_idempotent: bool) -> bool {
        let may_repeat_work = !is_idempotent && self.worst_fate() >= Fate::MaybeServed;
        may_repeat_work || matches!(self.stop, Stop::UnsafeToResend | Stop::Permanent)
    }

    /// The fate of the last attempt.
    ///
    /// A request that was answered with a redirect to its result, as a `POST` may be, is
    /// [`Fate::Served`], whatever became of the request for that result.
    pub fn fate(&self) -> Fate {
        if self.acted { Fate::Served } else { self.last }
    }

    /// The most that the server may have done, over all attempts, redirects and follow-ups.
    /// Below [`Fate::MaybeServed`], making the whole call again cannot do the work twice.
    ///
    /// A redirect that says the request belongs elsewhere, and a [free](crate::Verdict::Free) answer,
    /// did no work.
    pub fn worst_fate(&self) -> Fate {
        if self.acted { Fate::Served } else { self.earlier.max(self.last_counts_as) }
    }
}

/// Durations become whole milliseconds, and what is absent is left out.
#[cfg(feature = "serde")]
impl serde::Serialize for Attempt {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let ms = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("fate", self.fate.as_str())?;
        if let Some(status) = self.status {
            map.serialize_entry("status", &status.as_u16())?;
        }
        if let Some(cause) = self.cause {
            map.serialize_entry("cause", cause.as_str())?;
        }
        map.serialize_entry("held_ms", &ms(self.held))?;
        map.serialize_entry("took_ms", &ms(self.took))?;
        if let Some(wait) = self.wait {
            map.serialize_entry("wait_ms", &ms(wait.duration))?;
            map.serialize_entry("wait_source", wait.source())?;
        }
        map.end()
    }
}
