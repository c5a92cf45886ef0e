//! Whether to retry, and after how long.

use std::time::Duration;

use http::StatusCode;

use crate::{Cause, Fate, Hint, HintForm, Outcome, Policy, Resend, Stop};

/// Where a call stands when one of its attempts has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many times it has been sent again so far.
    pub retries: u32,
    /// How many of those followed an attempt that may have been served.
    pub resends: u32,
    /// The time since its first attempt began.
    pub elapsed: Duration,
    /// What [`Policy::is_idempotent`] says of its request.
    pub idempotent: bool,
    /// Whether its body can be sent again.
    pub replayable: bool,
    /// Whether this call is refused while others are served, so that its back-off need not grow.
    pub is_singled_out: bool,
}

impl Progress {
    /// A replayable request that is not known to be idempotent, at its first attempt.
    pub fn new() -> Self {
        Self {
            retries: 0,
            resends: 0,
            elapsed: Duration::ZERO,
            idempotent: false,
            replayable: true,
            is_singled_out: false,
        }
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new()
    }
}

/// What a call does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Wait, then send the request again.
    Retry(Wait),
    /// End with the last response or error.
    Stop(Stop),
}

/// The pause before a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// How long it is.
    pub duration: Duration,
    /// How the server asked for it, or `None` for a back-off.
    pub hint: Option<HintForm>,
}

impl Wait {
    /// Where the wait came from: a header's name in lower case, `quota`, `header`, `body`, `policy`
    /// or `backoff`.
    pub fn source(&self) -> &'static str {
        self.hint.map_or("backoff", HintForm::header)
    }
}

impl Policy {
    /// Decides what follows an attempt. `random` is uniform from 0 to 1.
    pub fn decide(&self, outcome: &Outcome, progress: &Progress, random: f64) -> Decision {
        match self.next_wait(outcome, progress, random) {
            Ok(wait) => Decision::Retry(wait),
            Err(stop) => Decision::Stop(stop),
        }
    }

    /// Decides whether the rest of a download is asked for. A try that `has_progressed` is followed
    /// by another after the shortest wait, whatever is left of the retries and the budget.
    pub fn decide_resume(
        &self,
        has_progressed: bool,
        progress: &Progress,
        random: f64,
    ) -> Decision {
        match self.resend {
            Resend::Never => Decision::Stop(Stop::Served),
            _ if has_progressed => Decision::Retry(Wait { duration: self.min_wait, hint: None }),
            _ => self.decide(
                &Outcome::failed(Cause::Dropped),
                &Progress { idempotent: true, ..*progress },
                random,
            ),
        }
    }

    fn next_wait(&self, outcome: &Outcome, progress: &Progress, random: f64) -> Result<Wait, Stop> {
        self.may_resend(outcome, progress)?;
        if progress.retries >= self.retries {
            return Err(Stop::RetriesSpent);
        }
        if !progress.replayable {
            return Err(Stop::CannotBeReplayed);
        }

        let random = if random.is_nan() { 0.0 } else { random.clamp(0.0, 1.0) };
        let duration = match outcome.hint {
            Some(mut hint) => {
                if hint.form == HintForm::Known {
                    hint.duration =
                        hint.duration.saturating_mul(2_u32.saturating_pow(progress.retries));
                }
                let asked = self.hinted_wait(hint);
                if self.gives_up_on_long_hint && asked < hint.duration {
                    return Err(Stop::HintTooLong);
                }
                asked.saturating_add(share(asked, self.hint_jitter * random))
            }
            None if progress.is_singled_out => self.backoff(0, random),
            None => self.backoff(progress.retries, random),
        };
        if progress.elapsed.saturating_add(duration) > self.budget {
            return Err(Stop::BudgetSpent);
        }
        Ok(Wait { duration, hint: outcome.hint.map(|hint| hint.form) })
    }

    fn may_resend(&self, outcome: &Outcome, progress: &Progress) -> Result<(), Stop> {
        match (outcome.fate, outcome.cause, self.resend) {
            (_, Some(Cause::Cancelled), _) => Err(Stop::Cancelled),
            (_, Some(Cause::Timeout), Resend::Regardless) => Ok(()),
            (_, Some(Cause::Timeout), _) => Err(Stop::Timeout),
            (_, Some(cause), _) if cause.is_permanent() => Err(Stop::Permanent),
            (fate, ..) if outcome.retry == Some(false) && fate != Fate::Served => {
                Err(Stop::Permanent)
            }
            (Fate::NotSent | Fate::Refused, ..) => Ok(()),
            // The user's "never" overrides even a server that says a retry is safe.
            (Fate::MaybeServed, _, Resend::Never) => Err(Stop::UnsafeToResend),
            (.., Resend::Never) => Err(Stop::Served),
            _ if outcome.retry == Some(true) || progress.resends < outcome.resends => Ok(()),
            (Fate::MaybeServed, _, Resend::Idempotent) if !progress.idempotent => {
                Err(Stop::UnsafeToResend)
            }
            (Fate::MaybeServed, ..) => Ok(()),
            (_, Some(Cause::BodyCut), Resend::Always | Resend::Regardless) => Ok(()),
            (_, Some(Cause::BodyTimeout | Cause::NoAnswer), Resend::Regardless) => Ok(()),
            (.., Resend::Regardless)
                if outcome.status == Some(StatusCode::INTERNAL_SERVER_ERROR)
                    && outcome.retry.is_none() =>
            {
                Ok(())
            }
            (Fate::Served, ..) => Err(Stop::Served),
        }
    }

    /// The hint within this policy's limits.
    pub(crate) fn hinted_wait(&self, hint: Hint) -> Duration {
        hint.duration.max(self.min_wait).min(self.max_hint.unwrap_or(Duration::MAX))
    }

    /// Full jitter: uniform between the floor and a ceiling that doubles with each retry.
    fn backoff(&self, retry: u32, random: f64) -> Duration {
        let doubled = self.base_wait.saturating_mul(2_u32.saturating_pow(retry));
        let spread = doubled.min(self.max_wait).saturating_sub(self.min_wait);
        self.min_wait + share(spread, random)
    }
}

/// `mul_f64` without its panic on the largest durations.
fn share(whole: Duration, share: f64) -> Duration {
    Duration::try_from_secs_f64(whole.as_secs_f64() * share).map_or(whole, |part| part.min(whole))
}
