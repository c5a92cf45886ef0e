//! Idempotency for APIs that have none: a request with a key is made once, and its answer is kept.

mod caller;
mod playback;
mod recording;
mod store;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{Request, StatusCode};
use redial::Fate;
use redial_replay::entry::{self, Kind, Reader};
use tokio::sync::oneshot;
use tokio::time::interval;
use tokio_util::task::TaskTracker;

use self::caller::{Claim, KEY};
use self::playback::Playback;
use self::recording::Recording;
use self::store::Store;
use crate::Api;
use crate::answer::Answer;
use crate::body::Kept;
use crate::proxy::Place;

/// The number of sweeps for expired entries in one entry's lifetime.
const SWEEPS: u32 = 10;

/// Bounds on the time between two sweeps, for very short and very long lives.
const SOONEST_SWEEP: Duration = Duration::from_millis(100);
const LATEST_SWEEP: Duration = Duration::from_secs(60);

/// A folder of answers to requests that had an `Idempotency-Key`.
#[derive(Clone, Debug)]
pub struct Replay {
    store: Arc<Mutex<Store>>,
    calls: TaskTracker,
}

enum Turn {
    Record(Box<Recording>),
    Play(Box<Playback>),
}

impl Replay {
    /// Opens or creates the store, which keeps each answer for `age`, and at most `size` bytes.
    ///
    /// # Errors
    ///
    /// If the folder holds other files, is another process's, or cannot be written.
    pub fn open(folder: &Path, age: Duration, size: u64) -> io::Result<Self> {
        Ok(Self {
            store: Arc::new(Store::open(folder, age, size)?.into()),
            calls: TaskTracker::new(),
        })
    }

    pub(crate) fn is_for(request: &Request<Kept>) -> bool {
        request.headers().get(KEY).is_some_and(|key| !key.is_empty())
    }

    /// Sweeps expired entries while the proxy is `listening`, then waits for the calls still
    /// recording.
    pub(crate) async fn attend(self, listening: impl Future<Output = ()>) {
        let mut clock = interval((self.store().age() / SWEEPS).clamp(SOONEST_SWEEP, LATEST_SWEEP));
        let sweeping = async {
            loop {
                clock.tick().await;
                self.store().remove_expired();
            }
        };
        tokio::select! { () = listening => {}, () = sweeping => {} }
        self.calls.close();
        self.calls.wait().await;
    }

    pub(crate) async fn answer(
        &self,
        api: &Arc<Api>,
        request: Request<Kept>,
        place: &Place,
    ) -> Answer {
        if !request.body().is_whole() {
            let why = "a request with an Idempotency-Key must be small enough to keep; raise --max-replay";
            return Answer::refusal(Some(api), StatusCode::PAYLOAD_TOO_LARGE, why);
        }
        let salt = self.store().salt.clone();
        let claim = Claim::of(api, &request, &salt);
        let recording = loop {
            let playback = match self.turn(&claim) {
                Ok(Turn::Record(recording)) => break recording,
                Ok(Turn::Play(playback)) => playback,
                Err(error) => {
                    let why = format!("the replay store cannot take this call: {error}");
                    return Answer::refusal(Some(api), StatusCode::SERVICE_UNAVAILABLE, &why);
                }
            };
            match playback::answer(api, &claim, *playback).await {
                Ok(Some(answer)) => return answer,
                Ok(None) => {}
                Err(error) => {
                    let why = format!(
                        "the call with this Idempotency-Key cannot be read, and is not sent again: {error}"
                    );
                    return playback::lost(api, Fate::MaybeServed, &why);
                }
            }
        };

        let ((client, answer), place) = (oneshot::channel(), place.clone());
        let calling = recording.run(api.clone(), request, client);
        self.calls.spawn(async move { (calling.await, drop(place)) });
        answer
            .await
            .unwrap_or_else(|_| playback::lost(api, Fate::MaybeServed, "the proxy is stopping"))
    }

    /// Looks for the entry and creates it in one step, so that only one request makes the call.
    fn turn(&self, claim: &Claim) -> io::Result<Turn> {
        let mut store = self.store();
        let mut found = store.find(&claim.name)?;
        if found.is_none() && claim.is_signed() {
            found = store.find(&claim.old_name)?;
        }
        if let Some((file, news)) = found {
            let mut reader = Reader::new(file, &claim.secret)?.ok_or_else(entry::damaged);
            // A proxy that was killed may have left the entry of a call that it had not sent.
            let last = reader.as_mut().map_or(Ok(None), Reader::last_kind);
            if news.is_some() || !matches!(last, Ok(None | Some(Kind::Request | Kind::Unserved))) {
                return Ok(Turn::Play(Box::new(Playback { reader: reader?, news })));
            }
        }
        let (file, news) = store.create(&claim.name)?;
        let recording =
            Recording::start(self, claim, file, news).inspect_err(|_| store.remove(&claim.name))?;
        Ok(Turn::Record(recording.into()))
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
