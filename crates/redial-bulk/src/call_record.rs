//! The fields that describe a call, shared by the records of all jobs.

use std::fmt::Display;

use redial::{Attempt, Fate, Report, Stop};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// Enough of an error's body for its message, whatever JSON is around it.
const QUOTED_CHARS: usize = 400;

/// The fields `fate`, `worst_fate`, `stop` and `attempts`, to be flattened into a job's record.
#[derive(Clone, Debug)]
pub struct CallRecord {
    /// The fate of the last attempt.
    pub fate: Fate,
    worst_fate: Fate,
    /// Why there was no further attempt.
    pub stop: Stop,
    /// The attempts, in order.
    pub attempts: Vec<Attempt>,
}

impl CallRecord {
    /// For a call that has ended.
    pub fn of(report: &Report) -> Self {
        Self {
            fate: report.fate(),
            worst_fate: report.worst_fate(),
            stop: report.stop(),
            attempts: report.attempts().to_vec(),
        }
    }

    /// For a row that this run has not sent.
    pub fn without_attempts(fate: Fate, stop: Stop) -> Self {
        Self { fate, worst_fate: fate, stop, attempts: Vec::new() }
    }

    /// A call's `error`, and why it was not retried unless that is plain.
    pub fn explain(error: impl Display, report: &Report) -> String {
        match report.stop() {
            Stop::Served | Stop::Permanent | Stop::Cancelled => error.to_string(),
            _ => format!("{error}; {}", report.why_stopped()),
        }
    }

    /// An `error`, and the start of the `body` that came with it, on one line.
    pub fn quote(error: &str, body: &str) -> String {
        let words = body.split_whitespace().flat_map(|word| [" ", word]).flat_map(str::chars);
        format!("{error}:{}", words.take(QUOTED_CHARS).collect::<String>())
    }
}

impl Serialize for CallRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("fate", self.fate.as_str())?;
        // Written only if an earlier attempt may have been served and `fate` does not show that.
        if self.worst_fate >= Fate::MaybeServed && self.worst_fate != self.fate {
            fields.serialize_entry("worst_fate", self.worst_fate.as_str())?;
        }
        fields.serialize_entry("stop", self.stop.as_str())?;
        fields.serialize_entry("attempts", &self.attempts)?;
        fields.end()
    }
}
