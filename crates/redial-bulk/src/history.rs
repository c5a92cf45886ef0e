//! What earlier runs in a folder have done, in sixteen bytes a row.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::id::Id;

/// How a call ended that was, or may have been, paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It got no answer, or the run ended before it did.
    MaybeServed,
    /// It was answered with an error.
    Failed,
    /// It succeeded.
    Saved,
}

/// One line of the journal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry<R> {
    /// Written before a request leaves.
    Sending(Id),
    /// No request of that call has been served.
    Unserved(Id),
    Ended {
        id: Id,
        r#as: Ending,
        record: R,
    },
    /// The lines below have this version, though the first line names an older one.
    Version(u32),
}

/// An ending, and where the journal tells of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trace(u64);

impl Trace {
    fn new(offset: u64, ending: Ending) -> Self {
        Self(offset << 2 | ending as u64)
    }

    pub(crate) fn offset(self) -> u64 {
        self.0 >> 2
    }

    pub(crate) fn ending(self) -> Ending {
        [Ending::MaybeServed, Ending::Failed, Ending::Saved][(self.0 & 3) as usize]
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Sorted once the journal is read.
    endings: Vec<(Id, Trace)>,
    /// For each id, how many calls were sending and have not ended, and where the last began.
    open: HashMap<Id, (u32, u64)>,
    /// Where the lines of version 1 end, if an entry says so.
    pub(crate) upgraded_at: Option<u64>,
}

impl History {
    pub(crate) fn add<R>(&mut self, entry: &Entry<R>, offset: u64) {
        match *entry {
            Entry::Sending(id) => {
                let (calls, _) = self.open.get(&id).copied().unwrap_or_default();
                self.open.insert(id, (calls.saturating_add(1), offset));
            }
            Entry::Unserved(id) => {
                if let Some((calls @ 2.., began)) = self.open.remove(&id) {
                    self.open.insert(id, (calls - 1, began));
                }
            }
            Entry::Ended { id, r#as, .. } => {
                self.open.remove(&id);
                self.endings.push((id, Trace::new(offset, r#as)));
            }
            Entry::Version(_) => {
                self.close();
                self.upgraded_at = Some(offset);
            }
        }
    }

    /// Takes the calls that never ended for maybe served.
    pub(crate) fn close(&mut self) {
        for (id, (_, began)) in std::mem::take(&mut self.open) {
            self.endings.push((id, Trace::new(began, Ending::MaybeServed)));
        }
        self.endings.sort_unstable();
    }

    /// Saved if it ever was, and otherwise the latest, of the entries before `end`.
    pub(crate) fn trace(&self, id: Id, end: u64) -> Option<Trace> {
        let from = self.endings.partition_point(|(other, _)| *other < id);
        let own = self.endings[from..].iter().take_while(|(other, _)| *other == id);
        let traces = own.map(|(_, trace)| *trace).filter(|trace| trace.offset() < end);
        traces.max_by_key(|trace| trace.ending() == Ending::Saved)
    }
}
