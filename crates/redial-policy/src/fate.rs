use std::fmt;

/// What became of one attempt, ordered by how much work the server may have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fate {
    /// No byte of the request left this machine.
    NotSent,
    /// The server says that it did not do the work.
    Refused,
    /// The work may have been done and charged.
    MaybeServed,
    /// There is an answer, good or bad.
    Served,
}

impl Fate {
    /// Every fate, from the least that a server may have done to the most.
    pub const ALL: [Self; 4] = [Self::NotSent, Self::Refused, Self::MaybeServed, Self::Served];

    /// The name used in JSON, headers and logs, such as `maybe-served`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotSent => "not-sent",
            Self::Refused => "refused",
            Self::MaybeServed => "maybe-served",
            Self::Served => "served",
        }
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
