//! The calls that made a job a short while ago, so that a client which repeats one does not pay twice.
//!
//! A client may time out and repeat a call without cancelling it. A repeat therefore reuses the
//! first call's idempotency key and gets the same job, unless the first call was answered too
//! quickly to have timed out. Either way, the result warns that the same call was made before.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redial_zenrows::jobs::{Error, new_idempotency_key};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::failure::Failure;
use super::{Asked, Replied, Reply, merged};

/// How long an identical call counts as a repeat. The first call may wait for up to an hour.
const LIFE: Duration = Duration::from_mins(70);

/// No client times out sooner, so a repeat of a call that was answered this fast is deliberate.
const AT_ONCE: Duration = Duration::from_millis(500);

/// Beyond this, the oldest calls are forgotten.
const MOST_CALLS: usize = 10_000;

/// Arguments left out of the hash, since they change only how long the call waits.
const WAITS: [&str; 2] = ["wait", "wait_timeout"];

/// By a hash of the caller, the tool and the arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecentJobs(Arc<Mutex<HashMap<[u8; 32], Recent>>>);

#[derive(Clone, Debug)]
struct Recent {
    key: String,
    started: Instant,
    was_answered_at_once: bool,
}

/// One call that makes a job.
pub(super) struct Making<'a> {
    asked: &'a Asked<'a>,
    /// `None` if the caller gave an idempotency key, and so handles repeats itself.
    hash: Option<[u8; 32]>,
    pub(super) key: String,
    started: Instant,
    earlier: Option<Recent>,
}

impl RecentJobs {
    fn lock(&self) -> MutexGuard<'_, HashMap<[u8; 32], Recent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Making<'a> {
    pub(super) fn start(asked: &'a Asked<'a>) -> Self {
        let started = Instant::now();
        if let Some(key) = asked.text("idempotency_key") {
            return Self { asked, hash: None, key: key.into(), started, earlier: None };
        }
        let mut job = json!(asked.all());
        job.as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|name, _| !WAITS.contains(&&**name)));
        job.sort_all_objects();
        let call = asked.call;
        let hash = Sha256::digest(format!("{} {} {job}", call.means.caller, call.tool)).into();

        let mut recent = call.means.recent_jobs.lock();
        recent.retain(|_, it| it.started.elapsed() < LIFE);
        if recent.len() >= MOST_CALLS {
            let oldest = recent.values().map(|it| it.started).min();
            recent.retain(|_, it| Some(it.started) != oldest);
        }
        let earlier = recent.get(&hash).cloned();
        let unanswered = earlier.clone().filter(|it| !it.was_answered_at_once);
        let key = unanswered.map_or_else(new_idempotency_key, |it| it.key);
        recent.insert(hash, Recent { key: key.clone(), started, was_answered_at_once: false });
        Self { asked, hash: Some(hash), key, started, earlier }
    }

    fn has_earlier_key(&self) -> bool {
        self.earlier.as_ref().is_some_and(|it| it.key == self.key)
    }

    /// Sends the request, which must have this call's key.
    pub(super) async fn send<T, F>(&self, request: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let made = match self.has_earlier_key() {
            true => self.asked.jobs.repeat_making(request).await,
            false => request().await,
        };
        made.map_err(|error| {
            if let Some(hash) =
                self.hash.filter(|_| !error.is_in_doubt() && !self.has_earlier_key())
            {
                self.asked.call.means.recent_jobs.lock().remove(&hash);
            }
            Failure::of_making(error, &self.key)
        })
    }

    /// The call's result, which says so if the call is a repeat.
    pub(super) fn end(self, result: Value) -> Replied {
        if let Some(hash) = self.hash
            && let Some(recent) = self.asked.call.means.recent_jobs.lock().get_mut(&hash)
        {
            recent.was_answered_at_once = self.started.elapsed() < AT_ONCE;
        }
        let Some(earlier) = &self.earlier else { return Ok(Reply::Fields(result)) };
        let seconds = earlier.started.elapsed().as_secs();
        let what_followed = match self.has_earlier_key() {
            true => {
                "It is taken for a repeat, so no second job was made. For another, give a new idempotency_key."
            }
            false => {
                "That made a job too, so this is a second one, and both are charged. Stop one if that was not meant."
            }
        };
        let warning = format!("The same call was made {seconds} s ago. {what_followed}");
        let repeat = json!({ "repeated": self.has_earlier_key(), "warning": warning });
        Ok(Reply::Fields(merged([result, repeat])))
    }
}
