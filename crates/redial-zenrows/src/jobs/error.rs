use std::fmt;

use redial::{Fate, InvalidInput, Report};

use crate::ApiError;

/// A call that did not give what was asked for.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The API would reject it, so nothing was sent.
    Invalid(InvalidInput),
    /// There was no whole answer.
    Call(redial::Error),
    /// The answer was an error.
    Api(Box<ApiError>, Box<Report>),
    /// The answer was a success that makes no sense, for this reason.
    Unexpected(String),
}

impl Error {
    /// Every attempt of the call that failed, and why it stopped.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Call(error) => Some(error.report()),
            Self::Api(_, report) => Some(report),
            Self::Invalid(_) | Self::Unexpected(_) => None,
        }
    }

    /// The API's code, such as `quota_exceeded`.
    pub fn code(&self) -> Option<&str> {
        if let Self::Api(error, _) = self { error.code() } else { None }
    }

    /// Whether the call may have had its effect, such as making a job, in spite of this error.
    pub fn is_in_doubt(&self) -> bool {
        match self {
            Self::Invalid(_) => false,
            Self::Call(error) => error.report().worst_fate() >= Fate::MaybeServed,
            Self::Api(_, report) => report.attempts().iter().any(|it| it.fate == Fate::MaybeServed),
            Self::Unexpected(_) => true,
        }
    }

    pub(super) fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid(InvalidInput::new(problem))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Call(error) => error.fmt(f),
            Self::Api(error, _) => error.fmt(f),
            Self::Unexpected(why) => write!(f, "ZenRows' answer cannot be read: {why}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<InvalidInput> for Error {
    fn from(error: InvalidInput) -> Self {
        Self::Invalid(error)
    }
}

impl From<redial::Error> for Error {
    fn from(error: redial::Error) -> Self {
        Self::Call(error)
    }
}
