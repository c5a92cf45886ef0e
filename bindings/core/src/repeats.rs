//! Keeps an SDK's own retries from repeating work that may have been done.
//!
//! An error response can tell the SDK not to retry, but a dropped connection cannot. The SDKs of
//! OpenAI and Anthropic number their retries in a header, so such a retry is failed without being
//! sent.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use redial::credentials::Field;
use redial::http::header::CONTENT_TYPE;
use redial_replay::hashing::hash_body;

use crate::event::Message;
use crate::outgoing::Parsed;
use crate::{Outgoing, lock};

const RETRY_COUNT: &str = "x-stainless-retry-count";

/// Those SDKs wait up to 8 s before a retry.
const MEMORY: Duration = Duration::from_secs(60);

/// More than the number of calls that fail at once in one process.
const MOST_FAILURES: usize = 4096;

#[derive(Default)]
pub(crate) struct Repeats {
    hasher: RandomState,
    failures: Mutex<VecDeque<(u64, Instant, Message)>>,
}

impl Repeats {
    /// The failure of an earlier try, if `request` is an SDK's retry that must not be sent.
    pub(crate) fn earlier_failure(&self, head: &Parsed, request: &Outgoing) -> Option<Message> {
        head.headers.get(RETRY_COUNT).filter(|count| *count != "0")?;
        let (id, mut failures) = (self.id(head, request), lock(&self.failures));
        while failures.pop_front_if(|(_, at, _)| at.elapsed() > MEMORY).is_some() {}
        failures.iter().rfind(|(other, ..)| *other == id).map(|(.., failure)| failure.clone())
    }

    pub(crate) fn forbid(&self, head: &Parsed, request: &Outgoing, failure: &Message) {
        if head.headers.contains_key(RETRY_COUNT) {
            let mut failures = lock(&self.failures);
            if failures.len() == MOST_FAILURES {
                failures.pop_front();
            }
            failures.push_back((self.id(head, request), Instant::now(), failure.clone()));
        }
    }

    fn id(&self, head: &Parsed, request: &Outgoing) -> u64 {
        let kind = head.headers.get(CONTENT_TYPE).map(|it| it.as_bytes());
        let body = hash_body(request.body.as_deref().unwrap_or_default(), kind);
        let fields =
            head.headers.iter().map(|(name, it)| Field::header(name.as_str(), it.as_bytes()));
        let credentials: Vec<_> = fields.filter_map(Field::account).collect();
        self.hasher.hash_one((&request.method, &request.url, credentials, body))
    }
}
