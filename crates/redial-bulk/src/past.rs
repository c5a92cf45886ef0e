//! The combined result of a journal's entries for one row.

use std::io;

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use crate::Ending;
use crate::history::{Entry, Trace};
use crate::store::Store;

type Fields = IndexMap<String, Box<RawValue>>;

#[derive(Debug)]
pub(crate) struct Past {
    /// `Saved` if the row's current request has a good answer, and otherwise its last call's
    /// ending.
    pub(crate) ending: Ending,
    /// Whether the row was edited since its last call, or since its last good answer.
    pub(crate) is_edited: bool,
    /// Whether the last call failed because of its credential.
    pub(crate) is_denied: bool,
    /// Whether `record` is a good answer to an older request of the row.
    pub(crate) has_older_answer: bool,
    /// The best available record. A call that was in flight when a run was killed leaves none.
    pub(crate) record: Option<Box<RawValue>>,
}

impl Past {
    /// For a row that is now on `line`, and whose digest is one of `hashes`.
    pub(crate) fn read(
        store: &Store,
        traces: &[Trace],
        line: u64,
        hashes: [Option<&str>; 2],
    ) -> io::Result<Self> {
        let is_denied = traces.last().is_some_and(|trace| trace.is_denial());
        let mut calls = traces.iter().rev().filter(|trace| !trace.is_denial()).peekable();
        let last = calls.peek().copied();
        let read = |trace: &Trace| {
            let entry: Entry<Fields> = store.journal().entry_at(trace.offset())?;
            let Entry::Ended { mut record, digest, .. } = entry else { return Ok((None, false)) };
            let is_edited = digest.is_some_and(|digest| !hashes.contains(&Some(&digest)));
            if let Some(earlier_line) = record.get_mut("line") {
                *earlier_line = to_raw_value(&line)?;
            }
            if is_edited {
                record.insert("edited".into(), to_raw_value(&true)?);
            }
            io::Result::Ok((Some(to_raw_value(&record)?), is_edited))
        };

        let mut older_answer = None;
        for saved in calls.filter(|trace| trace.ending() == Ending::Saved) {
            let (record, is_edited) = read(saved)?;
            if !is_edited {
                let ending = Ending::Saved;
                return Ok(Self {
                    ending,
                    is_edited,
                    is_denied: false,
                    has_older_answer: false,
                    record,
                });
            }
            older_answer = older_answer.or(record);
        }
        let ending = last.map_or(Ending::Failed, |trace| trace.ending());
        let (record, is_edited) = last.map(read).transpose()?.unwrap_or_default();
        Ok(Self {
            ending,
            // An edit alone never resends a maybe-served row: the user must ask for that.
            is_edited: (is_edited || older_answer.is_some()) && ending != Ending::MaybeServed,
            is_denied,
            has_older_answer: older_answer.is_some(),
            record: older_answer.or(record),
        })
    }
}
