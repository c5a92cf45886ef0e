//! The one place where a status or an error becomes a fate.

use std::time::SystemTime;

use http::{HeaderMap, StatusCode};

use crate::{Cause, Fate, Hint, Policy, hint};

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
}

/// What a look at a response revealed that its status does not say.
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
    /// It is the server's last word, but no work was done or charged, as for a bad key. The attempt
    /// is served and is not retried, yet the call may safely be made again.
    Free,
}

impl Outcome {
    /// The outcome of an attempt that was under way when `cause` ended it.
    pub fn failed(cause: Cause) -> Self {
        use Cause::*;
        let fate = match cause {
            InvalidRequest | Held | PrivateAddress | Dns | ConnectionRefused | Unreachable
            | ConnectTimeout | Connect | Tls | Proxy => Fate::NotSent,
            StreamRefused => Fate::Refused,
            Dropped | Timeout | Cancelled => Fate::MaybeServed,
            BadRedirect | BodyCut | BodyTimeout | BodyTooLarge => Fate::Served,
        };
        Self { fate, status: None, cause: Some(cause), hint: None, free: false }
    }
}

impl Policy {
    /// The outcome of an attempt that got a response.
    ///
    /// `now` is used only for a hint that names a date in a response with no `Date` header.
    pub fn judge(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        verdict: Verdict,
        now: SystemTime,
    ) -> Outcome {
        let fate = match verdict {
            Verdict::Served | Verdict::Cut | Verdict::Free => Fate::Served,
            Verdict::Refused => Fate::Refused,
            Verdict::ByStatus => self.fate_of(status),
        };
        let hint = match fate {
            Fate::Served => None,
            _ => hint::read(headers, &self.hint_forms, now),
        };
        let cause = (verdict == Verdict::Cut).then_some(Cause::BodyCut);
        Outcome { fate, status: Some(status), cause, hint, free: verdict == Verdict::Free }
    }

    /// The fate that this status stands for when nothing else is known.
    pub fn fate_of(&self, status: StatusCode) -> Fate {
        match status {
            _ if self.refusals.contains(&status.as_u16()) => Fate::Refused,
            // A gateway says only that its upstream's answer was bad or late.
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => Fate::MaybeServed,
            _ => Fate::Served,
        }
    }
}
