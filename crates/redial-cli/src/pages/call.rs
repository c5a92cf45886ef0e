//! One call, from its URL to its record.

use std::io::{self, ErrorKind, Write};

use redial::{Bytes, Hooks};
use redial_scrape::{Error, Job, Page, Scraper};

use super::record::{Content, Record};
use super::spent::Spent;

#[derive(Debug)]
pub(super) struct Caller {
    pub(super) scraper: Scraper,
    pub(super) job: Job,
    pub(super) spent: Spent,
}

/// A body could not be read, or could not be put where it belongs.
pub(super) enum Trouble {
    Reading(Error),
    Writing(io::Error),
}

impl Caller {
    /// Makes the call. If there is a page, its body is still to be read.
    pub(super) async fn start(&self, url: &str, hooks: Hooks) -> (Record, Option<Page>) {
        match self.scraper.get(&self.job, url, hooks).await {
            Ok(page) => (Record::of_answer(url, &page.head), Some(page)),
            Err(error) => (Record::of_error(url, &error), None),
        }
    }

    /// Reads the body into the record.
    pub(super) async fn inline(&self, page: Page, record: &mut Record) {
        match self.whole_body(page).await {
            Ok(bytes) => record.content = Some(Content::inline(&bytes)),
            Err(error) => record.fail_reading(&error),
        }
    }

    /// Writes the body as it arrives.
    pub(super) async fn copy(&self, mut page: Page, out: &mut impl Write) -> Result<(), Trouble> {
        let mut write = |bytes: &[u8]| out.write_all(bytes).and_then(|()| out.flush());
        if self.wants_data(&page) {
            let json = self.whole_body(page).await.map_err(Trouble::Reading)?;
            return write(&[&json[..], b"\n"].concat()).map_err(Trouble::Writing);
        }
        while let Some(chunk) = page.chunk().await.map_err(Trouble::Reading)? {
            write(&chunk).map_err(Trouble::Writing)?;
        }
        Ok(())
    }

    async fn whole_body(&self, page: Page) -> Result<Bytes, Error> {
        if self.wants_data(&page) {
            Ok(format!("{:#}", page.data().await?).into())
        } else {
            page.bytes().await
        }
    }

    fn wants_data(&self, page: &Page) -> bool {
        self.job.extract && page.head.success
    }
}

impl Trouble {
    /// Notes it in the record. A reader that has left, as `head` does, is no failure.
    pub(super) fn note_in(self, record: &mut Record, destination: &str) {
        match self {
            Self::Reading(error) => record.fail_reading(&error),
            Self::Writing(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Self::Writing(error) => record.fail(format!("cannot write {destination}: {error}")),
        }
    }
}
