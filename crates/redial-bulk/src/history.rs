//! What earlier runs in a folder have done, in sixteen bytes a row.

use std::collections::HashMap;

use redial::Charge;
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
        /// A hash of the row's request, if its id comes from a name and not from the request.
        #[serde(skip_serializing_if = "Option::is_none")]
        digest: Option<String>,
        /// What the call has cost, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        charge: Option<Charge>,
        record: R,
    },
    /// Written under a cap, before a call's first request. A call that never ends is charged
    /// `most`.
    Reserved { id: Id, most: Charge },
    /// The row failed because of its credential, so a resumed run sends it again.
    Denied(Id),
    /// The lines below have this version, though the first line names an older one.
    Version(u32),
    /// Written just before a `records.jsonl` of this length is renamed into place.
    Records(u64),
}

/// An ending and the offset of its journal entry, packed into one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trace(u64);

impl Trace {
    /// The two low bits are an [`Ending`], or this.
    const DENIED: u64 = 3;

    fn new(offset: u64, ending: Ending) -> Self {
        Self(offset << 2 | ending as u64)
    }

    pub(crate) fn offset(self) -> u64 {
        self.0 >> 2
    }

    pub(crate) fn ending(self) -> Ending {
        [Ending::MaybeServed, Ending::Failed, Ending::Saved, Ending::Failed][(self.0 & 3) as usize]
    }

    pub(crate) fn is_denial(self) -> bool {
        self.0 & 3 == Self::DENIED
    }
}

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Sorted once the journal is read.
    endings: Vec<(Id, Trace)>,
    /// For each id, how many calls were sending and have not ended, and where the last began.
    open: HashMap<Id, (u32, u64)>,
    /// The cost of all calls. One that never ended counts as its reserved maximum.
    pub(crate) spent: Charge,
    reserved: HashMap<Id, Charge>,
    /// Where the lines of version 1 end, if an entry says so.
    pub(crate) upgraded_at: Option<u64>,
    /// The last two lengths of `records.jsonl`, since a run may die before it renames the newer.
    pub(crate) records: [Option<u64>; 2],
}

impl History {
    pub(crate) fn add<R>(&mut self, entry: &Entry<R>, offset: u64) {
        match *entry {
            Entry::Sending(id) => {
                let (calls, _) = self.open.get(&id).copied().unwrap_or_default();
                self.open.insert(id, (calls.saturating_add(1), offset));
                self.spent += self.reserved.get(&id).copied().unwrap_or_default();
            }
            Entry::Reserved { id, most } => _ = self.reserved.insert(id, most),
            Entry::Unserved(id) => self.settle(id),
            Entry::Ended { id, r#as, charge, .. } => {
                self.settle(id);
                self.reserved.remove(&id);
                self.spent += charge.unwrap_or_default();
                self.endings.push((id, Trace::new(offset, r#as)));
            }
            Entry::Denied(id) => self.endings.push((id, Trace(offset << 2 | Trace::DENIED))),
            Entry::Records(length) => self.records = [Some(length), self.records[0]],
            Entry::Version(_) => {
                self.close();
                self.upgraded_at = Some(offset);
            }
        }
    }

    fn settle(&mut self, id: Id) {
        let Some((calls, began)) = self.open.remove(&id) else { return };
        self.spent = self.spent - self.reserved.get(&id).copied().unwrap_or_default();
        if calls > 1 {
            self.open.insert(id, (calls - 1, began));
        }
    }

    /// Marks the calls that never ended as maybe served, and sorts the endings.
    pub(crate) fn close(&mut self) {
        for (id, (calls, began)) in std::mem::take(&mut self.open) {
            self.endings.extend((0..calls).map(|_| (id, Trace::new(began, Ending::MaybeServed))));
        }
        self.endings.sort_unstable();
    }

    /// The rows that have been paid for, or may have been.
    pub(crate) fn paid_rows(&self) -> usize {
        let rows = self.endings.chunk_by(|(id, _), (next, _)| id == next);
        rows.filter(|row| is_paid(row.iter().map(|(_, trace)| *trace))).count()
    }

    /// All that has become of a row, in order.
    pub(crate) fn of(&self, id: Id) -> Vec<Trace> {
        self.traces(id).iter().map(|(_, trace)| *trace).collect()
    }

    /// The trace of a repeated row in a version 1 journal, whose entries stop at offset `end`.
    /// Version 1 gave all repeats of a key one id, so its entries are dealt out among them.
    pub(crate) fn trace_of_old_repeat(&self, id: Id, repeat: usize, end: u64) -> Option<Trace> {
        let traces = self.traces(id);
        let old = &traces[..traces.partition_point(|(_, trace)| trace.offset() < end)];
        let (_, earlier) = *old[..old.len().checked_sub(1)?].get(repeat - 1)?;
        // The first row has taken the last that was saved, or else the last of all.
        let is_taken = earlier.ending() == Ending::Saved
            && !old[repeat..].iter().any(|(_, later)| later.ending() == Ending::Saved);
        Some(if is_taken { old[old.len() - 1].1 } else { earlier })
    }

    fn traces(&self, id: Id) -> &[(Id, Trace)] {
        let from = self.endings.partition_point(|(other, _)| *other < id);
        &self.endings[from..self.endings.partition_point(|(other, _)| *other <= id)]
    }
}

pub(crate) fn is_paid(mut traces: impl Iterator<Item = Trace>) -> bool {
    traces.any(|trace| trace.ending() != Ending::Failed)
}
