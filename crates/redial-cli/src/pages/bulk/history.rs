//! What earlier runs in a folder have done, in eight bytes a URL.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::names::PageId;

/// How a call ended that was, or may have been, paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Ending {
    MaybeServed = 1,
    Failed = 2,
    Saved = 3,
}

/// One line of the journal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Entry<R> {
    /// Written before a request leaves.
    Sending(String),
    /// The request before was not served.
    Unserved(String),
    Ended {
        id: String,
        r#as: Ending,
        record: R,
    },
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// Ids with an [`Ending`] in place of their two lowest bits, sorted once the journal is read.
    endings: Vec<u64>,
    /// The calls that were sending and have not ended, for each id.
    open: HashMap<PageId, u32>,
}

impl History {
    /// Returns `None` if the entry's id is not one.
    pub(super) fn add<R>(&mut self, entry: &Entry<R>) -> Option<()> {
        let (Entry::Sending(id) | Entry::Unserved(id) | Entry::Ended { id, .. }) = entry;
        let id = PageId::parse(id)?;
        let open = self.open.remove(&id).unwrap_or(0);
        match entry {
            Entry::Sending(_) => drop(self.open.insert(id, open.saturating_add(1))),
            Entry::Unserved(_) => self.open.extend((open > 1).then(|| (id, open - 1))),
            Entry::Ended { r#as, .. } => self.end(id, *r#as),
        }
        Some(())
    }

    /// A page gets its name only once it is whole, and the run may have died just after that.
    pub(super) fn found_file(&mut self, id: PageId) {
        if self.open.remove(&id).is_some() {
            self.end(id, Ending::Saved);
        }
    }

    pub(super) fn close(&mut self) {
        for id in std::mem::take(&mut self.open).into_keys() {
            self.end(id, Ending::MaybeServed);
        }
        self.endings.sort_by_key(|packed| packed >> 2);
    }

    /// Saved if it ever was, and otherwise the latest.
    pub(super) fn ending(&self, id: PageId) -> Option<Ending> {
        let from = self.endings.partition_point(|packed| packed >> 2 < id.0 >> 2);
        let own = self.endings[from..].iter().take_while(|packed| *packed >> 2 == id.0 >> 2);
        let endings = own.map(|packed| match packed & 3 {
            1 => Ending::MaybeServed,
            2 => Ending::Failed,
            _ => Ending::Saved,
        });
        endings.reduce(|earlier, later| if earlier == Ending::Saved { earlier } else { later })
    }

    fn end(&mut self, id: PageId, ending: Ending) {
        self.endings.push(packed(id, ending));
    }
}

fn packed(id: PageId, ending: Ending) -> u64 {
    id.0 & !3 | ending as u64
}
