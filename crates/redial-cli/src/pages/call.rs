//! One call, from its URL to its record.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Write};

use http::HeaderMap;
use redial::{Bytes, Hooks};
use redial_scrape::{Error, Job, Page, Scraper};

use super::record::Record;
use crate::console::Reader;
use crate::content::Content;

#[derive(Debug)]
pub(super) struct Caller {
    pub(super) scraper: Scraper,
    pub(super) job: Job,
    pub(super) keeps_headers: bool,
}

/// A body could not be read, or could not be put where it belongs.
pub(super) enum Trouble {
    Reading(Error),
    Writing(io::Error),
}

impl Caller {
    /// Makes the call. If there is a page, it has a body that is still to be read.
    pub(super) async fn start(&self, url: &str, hooks: Hooks) -> (Record, Option<Page>) {
        self.start_with(&self.job.headers, url, hooks).await
    }

    /// Like [`start`](Self::start), with these headers in place of the job's.
    pub(super) async fn start_with(
        &self,
        headers: &HeaderMap,
        url: &str,
        hooks: Hooks,
    ) -> (Record, Option<Page>) {
        let mut job = Cow::Borrowed(&self.job);
        if job.headers != *headers {
            job.to_mut().headers.clone_from(headers);
        }
        match self.scraper.get(&job, url, hooks).await {
            Ok(page) => {
                let mut record = Record::of_answer(url, &page.head);
                if self.keeps_headers {
                    record.keep_headers(page.headers());
                }
                (record, Some(page).filter(|page| !page.head.is_unchanged()))
            }
            Err(error) => (Record::of_error(url, &error), None),
        }
    }

    /// Reads the body into the record.
    pub(super) async fn inline(&self, page: &mut Page, record: &mut Record) {
        match Box::pin(self.whole_body(page, record)).await {
            Ok(bytes) => record.content = Some(Content::inline(&bytes)),
            Err(error) => return record.fail_reading(&error),
        }
        record.complete(&page.head);
    }

    /// Writes the body as it arrives, and returns its last byte.
    pub(super) async fn copy(
        &self,
        page: &mut Page,
        out: &mut impl Write,
        record: &mut Record,
    ) -> Result<Option<u8>, Trouble> {
        let mut last = None;
        let mut write = |bytes: &[u8]| {
            last = bytes.last().copied().or(last);
            out.write_all(bytes).and_then(|()| out.flush()).map_err(Trouble::Writing)
        };
        if self.wants_data(page) {
            let json = Box::pin(self.whole_body(page, record)).await.map_err(Trouble::Reading)?;
            write(&[&json[..], b"\n"].concat())?;
        }
        while let Some(chunk) = page.chunk().await.map_err(Trouble::Reading)? {
            write(&chunk)?;
        }
        record.complete(&page.head);
        Ok(last)
    }

    async fn whole_body(&self, page: &mut Page, record: &mut Record) -> Result<Bytes, Error> {
        if self.wants_data(page) {
            Ok(format!("{:#}", record.data.insert(page.read_data().await?)).into())
        } else {
            page.read_bytes().await
        }
    }

    fn wants_data(&self, page: &Page) -> bool {
        self.job.extract && page.head.success
    }
}

impl Trouble {
    /// Notes it in the record. A reader that has left, as `head` does, is no failure.
    pub(super) fn note_in(self, record: &mut Record, destination: &str) -> Reader {
        match self {
            Self::Reading(error) => record.fail_reading(&error),
            Self::Writing(error) if error.kind() == ErrorKind::BrokenPipe => return Reader::Gone,
            Self::Writing(error) => record.fail(format!("cannot write {destination}: {error}")),
        }
        Reader::Present
    }
}
