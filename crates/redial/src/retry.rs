use std::fmt;
use std::sync::Arc;

use crate::{Attempt, Wait};

/// A retry that is about to be waited for, as an observer sees it.
///
/// It prints as one line: `got 503 (refused); retry 1 of 2 in 625 ms (backoff)`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Retry<'a> {
    /// The scheme, host and port that are called. The rest of a URL may hold secrets.
    pub origin: &'a str,
    /// The attempt that has just ended.
    pub attempt: &'a Attempt,
    /// Which retry this is, from 1. It is 0 for a download that goes on after a try that made progress.
    pub number: u32,
    /// How many the policy allows.
    pub allowed: u32,
    /// The wait before it.
    pub wait: Wait,
}

impl Retry<'_> {
    /// What the attempt got: its status, or the cause of its failure.
    pub fn reason(&self) -> String {
        match (self.attempt.cause, self.attempt.status) {
            (None, Some(status)) => status.as_str().to_owned(),
            (cause, _) => cause.map(|cause| cause.to_string()).unwrap_or_default(),
        }
    }

    pub(crate) fn trace(&self) {
        tracing::info!(
            target: "redial",
            origin = self.origin,
            fate = self.attempt.fate.as_str(),
            status = self.attempt.status.map(|status| status.as_u16()),
            cause = self.attempt.cause.map(|cause| cause.as_str()),
            retry = self.number,
            wait_ms = self.wait.duration.as_millis(),
            wait_source = self.wait.source(),
            "retrying",
        );
    }
}

impl fmt::Display for Retry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempt, number, allowed, wait, .. } = self;
        let got = if attempt.cause.is_none() { "got " } else { "" };
        let (reason, fate, ms) = (self.reason(), attempt.fate, wait.duration.as_millis());
        if *number == 0 {
            return write!(f, "{reason}; asking for the rest in {ms} ms");
        }
        write!(
            f,
            "{got}{reason} ({fate}); retry {number} of {allowed} in {ms} ms ({})",
            wait.source()
        )
    }
}

#[derive(Clone)]
pub(crate) struct Observer(pub(crate) Arc<dyn Fn(&Retry<'_>) + Send + Sync>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
