use std::fmt;

/// Why a call made no further attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stop {
    /// The server answered.
    Served,
    /// Every allowed retry was used.
    RetriesSpent,
    /// The next attempt would have started after the budget.
    BudgetSpent,
    /// The server asked for a longer wait than the policy accepts.
    HintTooLong,
    /// The request may have been served, and the policy does not risk doing it twice.
    UnsafeToResend,
    /// The request's body was a stream that can be read only once, or a file that has changed.
    CannotBeReplayed,
    /// Another attempt would fail in the same way.
    Permanent,
    /// The attempt timed out after it was sent, so the server may still be working on it.
    Timeout,
    /// The caller gave up.
    Cancelled,
    /// The server has been, or says that it will be, away for longer than the budget.
    GateShut,
    /// The client is winding down, and starts no attempt.
    WindingDown,
}

impl Stop {
    /// The name used in JSON and logs, such as `retries-spent`.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Served => ("served", "the server answered"),
            Self::RetriesSpent => ("retries-spent", "no retries are left"),
            Self::BudgetSpent => ("budget-spent", "the next wait would pass the time budget"),
            Self::HintTooLong => ("hint-too-long", "the server asked for too long a wait"),
            Self::UnsafeToResend => {
                ("unsafe-to-resend", "sending it again could do the work twice")
            }
            Self::CannotBeReplayed => ("cannot-be-replayed", "the request body cannot be replayed"),
            Self::Permanent => ("permanent", "another attempt would fail in the same way"),
            Self::Timeout => ("timeout", "the server may still be working on it"),
            Self::Cancelled => ("cancelled", "the caller gave up"),
            Self::GateShut => ("gate-shut", "the server is away for longer than the time budget"),
            Self::WindingDown => ("winding-down", "the client is shutting down"),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.words().1)
    }
}
