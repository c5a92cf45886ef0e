use std::{fmt, io};

use redial::{Fate, InvalidInput, Report, Stop};

/// How a run ended, from best to worst: a bulk run exits with the worst of its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    #[default]
    Success,
    NotServed,
    Failed,
    MaybeServed,
    Usage,
    Interrupted,
}

impl Exit {
    /// For a call that did not succeed.
    pub(crate) fn of_failure(report: &Report) -> Self {
        match (report.stop(), report.fate(), report.worst_fate()) {
            (Stop::Cancelled, ..) => Self::Interrupted,
            (_, Fate::Served, Fate::Served) => Self::Failed,
            // A redirect has led where the call may not go, and running it again would not help.
            (Stop::Permanent, Fate::NotSent, _)
                if report.attempts().iter().all(|it| it.fate == Fate::Served) =>
            {
                Self::Failed
            }
            (.., Fate::MaybeServed | Fate::Served) => Self::MaybeServed,
            (Stop::Permanent | Stop::Served, ..) => Self::Failed,
            _ => Self::NotServed,
        }
    }

    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::MaybeServed => 3,
            Self::NotServed => 75,
            Self::Interrupted => 130,
        }
    }
}

/// Bad arguments or configuration, found before any request was sent.
#[derive(Debug)]
pub(crate) struct Usage(String);

impl Usage {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// For `map_err`: "cannot `doing`: the system's reason".
    pub(crate) fn io(doing: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self(format!("cannot {doing}: {error}"))
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<InvalidInput> for Usage {
    fn from(input: InvalidInput) -> Self {
        Self(input.to_string())
    }
}

/// What to add to the error of a call that gave up before the server's stated reset.
pub(crate) fn advice_on_reset(report: &Report) -> Option<&'static str> {
    let has_given_up = matches!(report.stop(), Stop::BudgetSpent | Stop::GateShut);
    (has_given_up && report.retry_after().is_some())
        .then_some("; a longer --retry-budget waits for it")
}
