//! Keeps an SDK's own retries from repeating work that may have been done.
//!
//! An error response can tell the SDK not to retry, but a dropped connection cannot. The SDKs of OpenAI
//! and Anthropic number their retries in a header, so such a retry gets the same failure again, unsent.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use redial::credentials::Field;

use crate::event::Message;
use crate::{Outgoing, lock};

const RETRY_COUNT: &str = "x-stainless-retry-count";

/// Those SDKs wait up to 8 s before a retry.
const MEMORY: Duration = Duration::from_secs(60);

/// More calls than fail at once in one process.
const MOST_FAILURES: usize = 4096;

#[derive(Default)]
pub(crate) struct Repeats {
    hasher: RandomState,
    failures: Mutex<VecDeque<(u64, Instant, Message)>>,
}

impl Repeats {
    /// The failure of an earlier try, if `request` is an SDK's retry that must not be sent.
    pub(crate) fn earlier_failure(&self, request: &Outgoing) -> Option<Message> {
        request.header(RETRY_COUNT).filter(|count| *count != b"0")?;
        let (id, mut failures) = (self.id(request), lock(&self.failures));
        while failures.pop_front_if(|(_, at, _)| at.elapsed() > MEMORY).is_some() {}
        failures.iter().rfind(|(other, ..)| *other == id).map(|(.., failure)| failure.clone())
    }

    pub(crate) fn forbid(&self, request: &Outgoing, failure: &Message) {
        if request.header(RETRY_COUNT).is_some() {
            let mut failures = lock(&self.failures);
            if failures.len() == MOST_FAILURES {
                failures.pop_front();
            }
            failures.push_back((self.id(request), Instant::now(), failure.clone()));
        }
    }

    /// A form gets a new boundary for each try, so the lines that hold it do not count.
    fn id(&self, request: &Outgoing) -> u64 {
        let kind = String::from_utf8_lossy(request.header("content-type").unwrap_or_default());
        let boundary =
            kind.split_once("boundary=").map(|it| format!("--{}", it.1.trim_matches('"')));
        let is_content =
            |line: &&[u8]| boundary.as_ref().is_none_or(|it| !line.starts_with(it.as_bytes()));
        let lines = request.body.as_deref().unwrap_or_default().split(|byte| *byte == b'\n');
        let body =
            lines.filter(is_content).fold(0, |hash, line| self.hasher.hash_one((hash, line)));
        let fields = request.headers.iter().map(|(name, value)| Field::header(name, value));
        let credentials: Vec<_> = fields.filter_map(Field::account).collect();
        self.hasher.hash_one((&request.method, &request.url, credentials, body))
    }
}
