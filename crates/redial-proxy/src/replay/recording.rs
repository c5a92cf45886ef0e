//! Makes a call to its end, whether or not its client stays, and writes it down as it goes.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Request, StatusCode};
use http_body_util::BodyExt;
use redial::{CancellationToken, Fate, Hooks, Judgement};
use redial_replay::Head;
use redial_replay::entry::{Kind, LARGEST_CONTENT, OVERHEAD, Writer};
use redial_replay::hashing::Hash;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout_at};

use super::Replay;
use super::caller::{Claim, KEY};
use crate::answer::{Answer, Payload};
use crate::api::{Api, Unseen};
use crate::body::Kept;

/// A longer answer reaches its first client only, so that one stream cannot fill the store.
const LARGEST_ANSWER: u64 = 64 << 20;

/// A live entry. It ends when this is dropped, and is removed if its call was not served.
pub(super) struct Recording {
    replay: Replay,
    name: Hash,
    writer: Writer,
    news: watch::Sender<()>,
    may_be_served: bool,
    /// Nothing more can be appended.
    is_closed: bool,
    judgement: Judgement,
}

impl Recording {
    /// `file` and `news` belong to an entry that was just created.
    pub(super) fn start(
        replay: &Replay,
        claim: &Claim,
        file: std::fs::File,
        news: watch::Sender<()>,
    ) -> io::Result<Self> {
        let mut writer = Writer::new(file, &claim.secret)?;
        writer.append(Kind::Request, &claim.fingerprint)?;
        Ok(Self {
            replay: replay.clone(),
            name: claim.name,
            writer,
            news,
            may_be_served: false,
            is_closed: false,
            judgement: Judgement::default(),
        })
    }

    /// Gives `client` the answer as soon as its head is in.
    pub(super) async fn run(
        self,
        api: Arc<Api>,
        mut request: Request<Kept>,
        client: oneshot::Sender<Answer>,
    ) {
        // Hide the key from the policy: the upstream may ignore it, so it must not make the
        // request look safe to resend.
        let key = request.headers_mut().remove(KEY).map(|key| (KEY, key));
        request.extensions_mut().insert(Unseen(key.into_iter().collect()));
        let (recording, unwritten) = (Arc::new(Mutex::new(self)), CancellationToken::new());
        request.extensions_mut().insert(hooks(&recording, &unwritten));

        let mut answer = api.clone().call(request).await;
        if unwritten.is_cancelled() {
            let why = "the replay store cannot be written";
            answer = Answer::own(Some(&api), StatusCode::SERVICE_UNAVAILABLE, why, answer.summary);
        }
        lock(&recording).may_be_served = answer.summary.worst_fate >= Fate::MaybeServed;
        if !lock(&recording).may_be_served {
            drop(recording);
            return drop(client.send(answer));
        }
        let head = Head {
            status: answer.response.status(),
            headers: answer.response.headers().clone(),
            fate: answer.summary.fate,
            worst_fate: answer.summary.worst_fate,
        };
        lock(&recording).append(Kind::Head, &head.encode());
        let (relay, payload) = Payload::relayed();
        let mut body = std::mem::replace(answer.response.body_mut(), payload);
        drop(client.send(answer));

        let (timeouts, mut last) = (api.policy.timeouts(), None);
        let idle = timeouts.idle.unwrap_or(timeouts.headers);
        let mut deadline = Instant::now() + idle;
        let ending = loop {
            // A stream that is silent, or sends only blank lines, times out once its client has left,
            // since nothing else would end it.
            let frame = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(None) => break Kind::End,
                Ok(Some(Err(error))) => {
                    last = Some(Err(error));
                    break Kind::Lost;
                }
                Err(_) if relay.is_closed() => break Kind::Lost,
                Err(_) => {
                    deadline += idle;
                    continue;
                }
            };
            if frame.data_ref().is_some_and(|data| !data.trim_ascii().is_empty()) {
                deadline = Instant::now() + idle;
            }
            let mut pieces =
                frame.data_ref().into_iter().flat_map(|data| data.chunks(LARGEST_CONTENT));
            let is_kept = pieces.all(|piece| lock(&recording).append(Kind::Data, piece));
            // Record the end before relaying the last frame, so that a client which repeats the
            // request at once finds a complete entry.
            if http_body::Body::is_end_stream(&body) {
                last = Some(Ok(frame));
                break Kind::End;
            }
            if relay.send(Ok(frame)).await.is_err() && !is_kept {
                break Kind::Lost;
            }
        };
        lock(&recording).end(ending);
        drop(recording);
        if let Some(last) = last {
            drop(relay.send(last).await);
        }
    }

    /// Ends the entry. A 200 with a flawed body is marked as lost, unless it held only an error, in
    /// which case the call may be made again.
    fn end(&mut self, ending: Kind) {
        let Judgement { flaw, has_content, .. } = &self.judgement;
        let is_lost = flaw.is_some() && *has_content;
        self.may_be_served = flaw.is_none() || is_lost;
        self.append(if is_lost { Kind::Lost } else { ending }, &[]);
    }

    /// Returns whether it was written.
    fn append(&mut self, kind: Kind, content: &[u8]) -> bool {
        if self.is_closed {
            return false;
        }
        // Always leave room for the final `End` or `Lost` record.
        let length = self.writer.length + (content.len() + 2 * OVERHEAD) as u64;
        let has_room = || {
            content.len() <= LARGEST_CONTENT
                && length <= LARGEST_ANSWER
                && self.replay.store().grow(&self.name, length)
        };
        let fits = matches!(kind, Kind::End | Kind::Lost) || has_room();
        let written = if fits {
            self.writer.append(kind, content)
        } else {
            self.writer.append(Kind::Lost, &[])
        };
        self.is_closed = !fits || written.is_err();
        self.news.send_replace(());
        !self.is_closed
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        match self.may_be_served {
            true => self.replay.store().end(&self.name, self.writer.length),
            false => self.replay.store().remove(&self.name),
        }
    }
}

/// Hooks that record each attempt before it is sent, and cancel `unwritten` if that write fails.
fn hooks(recording: &Arc<Mutex<Recording>>, unwritten: &CancellationToken) -> Hooks {
    let (sending, settling, failed) = (recording.clone(), recording.clone(), unwritten.clone());
    let on_send = move || {
        let mut recording = lock(&sending);
        recording.may_be_served = recording.may_be_served || recording.append(Kind::Sending, &[]);
        if !recording.may_be_served {
            failed.cancel();
        }
    };
    let on_worst_fate = move |fate| {
        let mut recording = lock(&settling);
        if recording.may_be_served && fate < Fate::MaybeServed {
            recording.append(Kind::Unserved, &[]);
            recording.may_be_served = false;
        }
    };
    // A weak reference, since the body holds this hook and must not keep the entry live.
    let judged = Arc::downgrade(recording);
    let on_judgement = move |judgement: &Judgement| {
        if let Some(recording) = judged.upgrade() {
            lock(&recording).judgement = judgement.clone();
        }
    };
    let hooks = Hooks::new().cancel_on(unwritten.clone()).on_send(on_send);
    hooks.on_worst_fate(on_worst_fate).on_judgement(on_judgement)
}

fn lock(recording: &Mutex<Recording>) -> MutexGuard<'_, Recording> {
    recording.lock().unwrap_or_else(PoisonError::into_inner)
}
