//! Matches the rows of an input with those of a journal.

use crate::folder::Earlier;
use crate::history::is_paid;
use crate::id::{Id, Seen};
use crate::{Folder, Input, Job, Row};

/// Gives each row of an input its id.
#[derive(Debug, Default)]
pub(crate) struct Roll {
    seen: Seen,
    /// The rows so far that earlier runs have paid for.
    matched: usize,
}

impl Roll {
    /// The id of a row and what earlier runs did with it. `None` if an earlier row has its name.
    pub(crate) fn meet<J: Job>(
        &mut self,
        folder: Option<&Folder>,
        job: &J,
        item: &J::Item,
    ) -> Option<(Id, Option<Earlier>)> {
        let is_named = job.digest(item).is_some();
        let may_be_old = !is_named && folder.is_some_and(Folder::was_resumed);
        let former = job.former_hash(item).filter(|_| may_be_old);
        let known = former.and_then(|key| self.meet_key(folder, key, false));
        known
            .filter(|(_, earlier)| earlier.is_some())
            .or_else(|| self.meet_key(folder, job.key(item), is_named))
    }

    /// What earlier runs did with a bad row that has this name, unless an earlier row has the name
    /// too. The bad row claims the name only if those runs know it.
    pub(crate) fn peek(&mut self, folder: &Folder, key: &str) -> Option<Earlier> {
        folder.earlier(Id::of(key), Id::of(key), None)?;
        self.meet_key(Some(folder), key, true)?.1
    }

    fn meet_key(
        &mut self,
        folder: Option<&Folder>,
        key: &str,
        is_named: bool,
    ) -> Option<(Id, Option<Earlier>)> {
        if folder.is_none() && !is_named {
            return Some(Default::default());
        }
        let (first, repeat) = self.seen.meet(key);
        if is_named && repeat.is_some() {
            return None;
        }
        let id = repeat.map_or(first, |repeat| first.repeat(repeat));
        let earlier = folder.and_then(|folder| folder.earlier(id, first, repeat));
        if let (Some(folder), Some(_)) = (folder, &earlier) {
            self.matched += usize::from(is_paid(folder.history.of(id).into_iter()));
        }
        Some((id, earlier))
    }

    /// How many rows that earlier runs have paid for have not been seen in this input.
    pub(crate) fn unmatched(&self, folder: &Folder) -> usize {
        folder.history.paid_rows().saturating_sub(self.matched)
    }

    /// Reads an input without sending. Returns how many paid rows are missing from it, and how many
    /// of its rows the journal does not know.
    pub(crate) async fn compare<J: Job>(
        folder: &Folder,
        job: &J,
        Input(mut rows): Input<J::Item>,
    ) -> (usize, usize) {
        let (mut roll, mut unknown) = (Self::default(), 0);
        while let Some(Ok(Row { item, .. })) = rows.recv().await {
            let is_unknown = match &item {
                Ok(item) => matches!(roll.meet(Some(folder), job, item), Some((_, None))),
                Err(row) => job.key_of_bad(row).and_then(|key| roll.peek(folder, key)).is_none(),
            };
            unknown += usize::from(is_unknown);
        }
        (roll.unmatched(folder), unknown)
    }
}
