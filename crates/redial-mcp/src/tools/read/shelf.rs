//! A short-lived cache of the pages that are being read, separate for each caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use redial::Url;
use redial_scrape::{Error, Original, Text};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, interval};

use super::View;

/// How long after its last use a page is kept. A model may think for minutes between two pieces.
const IDLE_LIFE: Duration = Duration::from_mins(10);

/// A read from the top fetches a page again if it is older than this.
const FRESH: Duration = Duration::from_mins(5);

/// Beyond either limit, the least recently used pages are evicted.
const MOST_BYTES: usize = 128 << 20;
const MOST_PAGES: usize = 1024;

type Entries = HashMap<(u128, Url), Entry>;

#[derive(Clone, Debug)]
pub(crate) struct Shelf(Arc<Mutex<Entries>>);

#[derive(Debug)]
struct Entry {
    page: Arc<tokio::sync::Mutex<Option<Kept>>>,
    used: Instant,
    /// 0 during the first fetch, which exempts the entry from eviction for space.
    bytes: usize,
}

#[derive(Debug)]
pub(super) struct Kept {
    original: Original,
    bytes: usize,
    fetched: Instant,
    /// The last view and its text. The next read nearly always asks for the same view.
    last: Option<(View, Text)>,
}

/// A lock on one caller's entry for a page, so that concurrent reads make one request.
pub(super) struct Place {
    shelf: Shelf,
    key: (u128, Url),
    page: OwnedMutexGuard<Option<Kept>>,
}

impl Shelf {
    pub(crate) fn new() -> Self {
        let entries = Arc::default();
        tokio::spawn(sweep(Arc::downgrade(&entries)));
        Self(entries)
    }

    pub(super) async fn take(&self, caller: u128, url: &Url) -> Place {
        let key = (caller, url.clone());
        let new = || Entry { page: Arc::default(), used: Instant::now(), bytes: 0 };
        let page = self.lock().entry(key.clone()).or_insert_with(new).page.clone();
        Place { shelf: self.clone(), key, page: page.lock_owned().await }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn sweep(entries: Weak<Mutex<Entries>>) {
    let mut ticks = interval(IDLE_LIFE / 10);
    while let (_, Some(entries)) = (ticks.tick().await, entries.upgrade()) {
        Shelf(entries).lock().retain(|_, entry| entry.used.elapsed() < IDLE_LIFE);
    }
}

impl Place {
    /// A call with a `start_index` gets the kept page however old it is, so that the pieces fit.
    pub(super) fn page(&mut self, reads_on: bool) -> &mut Option<Kept> {
        self.page.take_if(|kept| !reads_on && kept.fetched.elapsed() > FRESH);
        &mut self.page
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut entries = self.shelf.lock();
        let bytes = self.key.1.as_str().len() + self.page.as_ref().map_or(0, Kept::size);
        let page = OwnedMutexGuard::mutex(&self.page).clone();
        entries.insert(self.key.clone(), Entry { page, used: Instant::now(), bytes });
        while entries.values().filter(|it| it.bytes > 0).count() > MOST_PAGES
            || entries.values().map(|it| it.bytes).sum::<usize>() > MOST_BYTES
        {
            let oldest =
                entries.iter().filter(|(_, it)| it.bytes > 0).min_by_key(|(_, it)| it.used);
            let Some(oldest) = oldest.map(|(key, _)| key.clone()) else { break };
            entries.remove(&oldest);
        }
    }
}

impl Kept {
    pub(super) fn new(original: Original, bytes: usize) -> Self {
        Self { original, bytes, fetched: Instant::now(), last: None }
    }

    pub(super) async fn text(&mut self, view: View) -> Result<&Text, Error> {
        let text = match self.last.take() {
            Some((last, text)) if last == view => text,
            _ => self.original.markdown(view.0.clone(), view.1).await?,
        };
        Ok(&self.last.insert((view, text)).1)
    }

    fn size(&self) -> usize {
        self.bytes + self.last.as_ref().map_or(0, |(_, text)| text.size())
    }
}
