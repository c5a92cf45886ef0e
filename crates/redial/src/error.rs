use std::fmt;

use crate::failure::Failure;
use crate::{Cause, Report};

/// A call that ended with no whole response.
///
/// Neither its message nor its sources hold the request's URL, where a key may be.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    failure: Failure,
    report: Report,
}

impl Error {
    pub(crate) fn new(failure: Failure, report: Report) -> Self {
        Self(Box::new(Inner { failure, report }))
    }

    /// What went wrong.
    pub fn cause(&self) -> Cause {
        self.0.failure.cause
    }

    /// Every attempt of the call, and why it stopped.
    pub fn report(&self) -> &Report {
        &self.0.report
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.failure.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.failure.source.as_deref()?)
    }
}

impl From<InvalidInput> for Error {
    fn from(input: InvalidInput) -> Self {
        Self::new(input.into(), Report::never_sent())
    }
}

/// A URL, header or setting that cannot be used. Nothing was sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidInput(String);

impl InvalidInput {
    /// For clients built on this one. `message` should name the value and say how to fix it.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<crate::PolicyError> for InvalidInput {
    fn from(error: crate::PolicyError) -> Self {
        Self(error.to_string())
    }
}
