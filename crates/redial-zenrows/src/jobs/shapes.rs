//! What the API answers. Fields that are not named here are kept in `more`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// An enum that takes values that the API adds later.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] #[serde(rename = $text)] $variant,)*
            /// A value that is newer than this crate.
            #[serde(untagged)]
            Other(String),
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                })
            }
        }
    };
}

/// An answer that keeps its unknown fields, and leaves out those that it did not have.
macro_rules! shape {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
        $(; $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            $($(
                $(#[$optional_doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
            /// Its other fields.
            #[serde(flatten)]
            pub more: Map<String, Value>,
        }
    };
}

open_enum! {
    /// Whether a batch job takes more tasks.
    JobStatus { Open = "open", Closed = "closed", Deleted = "deleted" }
}

open_enum! {
    /// Where a batch's run or a crawl stands.
    RunStatus {
        Pending = "pending", Running = "running", Completed = "completed", Stopped = "stopped",
        Failed = "failed", Deleted = "deleted"
    }
}

open_enum! {
    /// Where one task stands.
    TaskStatus {
        Pending = "pending", Processing = "processing", Successful = "successful",
        Failed = "failed", Expired = "expired"
    }
}

open_enum! {
    /// Whether a crawl has got a page that it found.
    ContentStatus { Pending = "pending", Fetched = "fetched", Failed = "failed" }
}

open_enum! {
    /// Where a domain's preparation stands.
    DomainStatus { Preparing = "preparing", Ready = "ready", Failed = "failed" }
}

shape! {
    /// A batch job.
    Job {
        /// Its id.
        job_id: String,
        /// Whether it takes more tasks.
        status: JobStatus,
        ;
        /// Its current run, or its last.
        latest_run: Run,
    }
}

shape! {
    /// One pass over a job's tasks.
    Run {
        /// Its id.
        run_id: String,
        /// Where it stands.
        status: RunStatus,
        /// Its tasks so far.
        stats: Stats,
        ;
        /// `active` or `paused`, which stays after the end. See [`Run::is_paused`].
        pause_state: String,
        /// `pending` while the API still reads the tasks in.
        ingest_status: String,
        /// Why it failed, such as `insufficient_credits`.
        failure_reason: String,
        /// The same in words.
        failure_detail: String,
    }
}

shape! {
    /// The counts of a run's tasks.
    Stats {
        /// All of them.
        total: u64,
        /// Those that have ended.
        completed: u64,
        /// Those that got their page.
        successful: u64,
        /// Those that did not.
        failed: u64,
    }
}

shape! {
    /// What became of one task.
    TaskResult {
        /// Its id, for [`Batch::content`](super::Batch::content).
        task_id: String,
        /// Its page.
        url: String,
        /// Where it stands.
        status: TaskStatus,
        ;
        /// The run that lists it.
        run_id: String,
        /// The earlier run that got its page, if a partial rerun has taken it over.
        source_run_id: String,
        /// The name that the task was given.
        external_id: String,
        /// `html`, `json`, `markdown`, `plaintext` or `pdf`.
        r#type: String,
        /// Where its content is for two hours. It needs no key.
        result_url: String,
        /// The API's account of its failure.
        error: Value,
    }
}

shape! {
    /// A crawl.
    CrawlState {
        /// Its id.
        crawl_id: String,
        /// Where it stands.
        status: RunStatus,
        ;
        /// Its pages so far.
        coverage: Coverage,
        /// `max_items`, `max_pages` or `user`.
        stop_reason: String,
        /// Why it failed or was stopped.
        error: Failure,
    }
}

shape! {
    /// The counts of a crawl's pages.
    Coverage {
        /// Those that it got. Each costs one scrape.
        pages_fetched: u64,
        /// Those that it did not.
        pages_failed: u64,
        /// Its results.
        items_found: u64,
    }
}

shape! {
    /// Why a crawl or a preparation ended badly.
    Failure {
        /// Such as `seed_unreachable`.
        code: String,
        ;
        /// The same in words.
        detail: String,
    }
}

shape! {
    /// A page that a crawl found.
    CrawlResult {
        /// Its URL.
        url: String,
        ;
        /// Missing if the crawl keeps no content.
        content_status: ContentStatus,
        /// What [`Crawl::content`](super::Crawl::content) takes.
        content_url: String,
    }
}

shape! {
    /// A domain's preparation for Extract.
    Domain {
        /// A lower-case host without `www.`.
        domain: String,
        /// Where it stands.
        status: DomainStatus,
        ;
        /// The step that it is at, such as `discovering`.
        state: String,
        /// Why it failed.
        failure: Failure,
    }
}

shape! {
    /// The new domains that may be prepared this month.
    Allowance {
        /// Those that have been.
        used: u64,
        ;
        /// All of them.
        limit: i64,
        /// Those that are left.
        remaining: i64,
    }
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
#[non_exhaustive]
pub struct Page<T> {
    /// Its items, of which there may be none before the last page.
    #[serde(rename = "results", alias = "jobs", alias = "crawls")]
    #[serde(deserialize_with = "null_as_empty")]
    pub items: Vec<T>,
    /// Where the next page starts.
    #[serde(default, deserialize_with = "empty_as_none")]
    pub next_cursor: Option<String>,
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn empty_as_none<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|cursor| !cursor.is_empty()))
}

impl RunStatus {
    /// Whether nothing more will happen. A status that is not known has not ended.
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Completed | Self::Stopped | Self::Failed | Self::Deleted)
    }
}

impl Run {
    /// Whether it waits to be resumed.
    pub fn is_paused(&self) -> bool {
        self.pause_state.as_deref() == Some("paused") && !self.status.has_ended()
    }
}

impl Job {
    /// Whether waiting for it is of no use, since it has ended or is paused.
    pub fn is_at_rest(&self) -> bool {
        let rests = |run: &Run| run.status.has_ended() || run.is_paused();
        self.status == JobStatus::Deleted || self.latest_run.as_ref().is_some_and(rests)
    }
}

/// A line of progress.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(run) = &self.latest_run else { return write!(f, "{}, with no run", self.status) };
        let Stats { total, completed, failed, .. } = run.stats;
        let status: &dyn fmt::Display = if run.is_paused() { &"paused" } else { &run.status };
        write!(f, "{status}: {completed} of {total} tasks done, {failed} failed")
    }
}

/// A line of progress.
impl fmt::Display for CrawlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(f)?;
        self.coverage.iter().try_for_each(
            |Coverage { pages_fetched, pages_failed, items_found, .. }| {
                write!(
                    f,
                    ": {items_found} found, {pages_fetched} pages fetched, {pages_failed} failed"
                )
            },
        )
    }
}

/// A line of progress.
impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.domain)?;
        self.state.as_ref().map_or(&self.status as &dyn fmt::Display, |state| state).fmt(f)
    }
}
