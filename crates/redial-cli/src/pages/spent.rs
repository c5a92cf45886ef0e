//! The sites of a bulk run that have refused for good.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Beyond so many, each row of a further site hears its refusal from the server.
const MOST_SITES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Spent(Mutex<Sites>);

#[derive(Debug, Default)]
struct Sites {
    first: Option<String>,
    are_many: bool,
    refusals: HashMap<String, String>,
}

impl Spent {
    /// Notes that the run has a row for `site`.
    pub(super) fn meet(&self, site: &str) {
        let mut sites = self.lock();
        sites.are_many |= sites.first.get_or_insert_with(|| site.into()) != site;
    }

    /// Notes a refusal for good, and returns whether the run knows of any other site.
    pub(super) fn give_up(&self, site: String, why: &str) -> bool {
        let mut sites = self.lock();
        if sites.refusals.len() < MOST_SITES {
            sites.refusals.insert(site, why.into());
        }
        sites.are_many
    }

    pub(super) fn refusal(&self, site: &str) -> Option<String> {
        self.lock().refusals.get(site).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, Sites> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
