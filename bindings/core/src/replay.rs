//! Answers a call from a folder, or keeps its answer there.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redial::{Cause, Fate, Policy, Resend, Response, Streaming};
use redial_replay::{Found, Head, Playback, Recording, Turn};
use tokio::time::{Instant, sleep};

use crate::call::Host;
use crate::event::{Message, REDIRECTED_TO, Unanswered, is_redirected};
use crate::lock;

/// How often a call checks whether an identical call in another thread or process has ended.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

const SHARED: &str = "another process has just asked the same, and both get one answer; for two \
    samples, give each an Idempotency-Key";

/// A call's place in the folder, and its entry while an attempt may be served.
#[derive(Clone)]
pub(crate) struct Keeper(Arc<Mutex<State>>);

struct State {
    turn: Turn,
    resends: bool,
    recording: Option<Recording>,
}

impl Keeper {
    pub(crate) fn new(turn: Turn, policy: &Policy) -> Self {
        let resends = policy.resend() == Resend::Regardless;
        Self(Arc::new(State { turn, resends, recording: None }.into()))
    }

    /// Gives the host the kept answer, and returns whether there was one.
    pub(crate) async fn play(&self, host: &Host, policy: &Policy) -> Result<bool, Unanswered> {
        // The other call is given as long as this one could take.
        let patience = Instant::now() + policy.budget() + policy.timeouts().headers;
        let found = loop {
            let found = lock(&self.0).turn.look();
            match found.map_err(|error| self.unreadable(&error))? {
                Found::InFlight if Instant::now() < patience => {}
                found => break found,
            }
            let waited = host.cancel_token().run_until_cancelled(sleep(LOOK_AGAIN)).await;
            waited.ok_or_else(Unanswered::cancelled)?;
        };
        let resends = lock(&self.0).resends;
        match found {
            Found::Nothing => Ok(false),
            Found::InDoubt | Found::Lost if resends => Ok(false),
            Found::Answer(head, body) => {
                lock(&self.0).turn.is_taken = true;
                if lock(&self.0).turn.is_shared() {
                    host.tell(Message::Notice { message: SHARED.into() });
                }
                host.tell(Message::replayed(&head));
                give(*body, host).await.map_err(|error| self.unreadable(&error))?;
                Ok(true)
            }
            Found::Other => Err(Unanswered::unsent(
                Cause::InvalidRequest,
                "this Idempotency-Key was used for another request".into(),
            )),
            Found::InFlight => Err(self.not_again(Fate::MaybeServed, "is in flight elsewhere")),
            Found::InDoubt => {
                Err(self.not_again(Fate::MaybeServed, "was sent before and got no answer"))
            }
            Found::Lost => {
                Err(self.not_again(Fate::Served, "was served before, and its answer is not whole"))
            }
        }
    }

    /// Records that an attempt is about to be sent. Returns false if the same call has been made
    /// elsewhere meanwhile.
    pub(crate) fn may_send(&self) -> Result<bool, Unanswered> {
        let state = &mut *lock(&self.0);
        if state.recording.is_none() {
            state.recording =
                state.turn.record(state.resends).map_err(|it| Unanswered::unwritable(&it))?;
            state.turn.is_taken = state.recording.is_some();
        }
        Ok(state.recording.is_some())
    }

    /// Returns whether the body is to be stored. A definite error erases the entry, so that the
    /// request may be sent again.
    pub(crate) fn begin(&self, response: &Response<Streaming>, host: &Host) -> bool {
        let (status, report) = (response.status(), response.report());
        let (fate, worst_fate) = (report.fate(), report.worst_fate());
        if !(response.is_ok() || status.is_redirection()) {
            let is_in_doubt = report.attempts().iter().any(|it| it.fate == Fate::MaybeServed);
            if !is_in_doubt
                && report.attempts().iter().filter(|it| it.fate == Fate::Served).count() < 2
            {
                self.erase();
            }
            return false;
        }
        let head = Head { status, headers: headers_to_keep(response), fate, worst_fate };
        self.write(host, |recording| recording.head(&head));
        true
    }

    pub(crate) fn add(&self, piece: &[u8], host: &Host) {
        self.write(host, |recording| recording.piece(piece));
    }

    pub(crate) fn end(&self, host: &Host) {
        if let Some(Err(error)) = lock(&self.0).recording.take().map(Recording::end) {
            warn(host, &error);
        }
    }

    pub(crate) fn erase(&self) {
        let state = &mut *lock(&self.0);
        if let Some(recording) = state.recording.take() {
            recording.erase();
            state.turn.is_taken = false;
        }
    }

    /// A failed write only warns, so that the caller still gets its answer.
    fn write(&self, host: &Host, append: impl FnOnce(&mut Recording) -> io::Result<()>) {
        let recording = &mut lock(&self.0).recording;
        if let Some(Err(error)) = recording.as_mut().map(append) {
            *recording = None;
            warn(host, &error);
        }
    }

    fn unreadable(&self, error: &io::Error) -> Unanswered {
        self.not_again(Fate::MaybeServed, &format!("has an entry that cannot be read ({error})"))
    }

    fn not_again(&self, fate: Fate, what: &str) -> Unanswered {
        let turn = &mut lock(&self.0).turn;
        turn.is_taken = true;
        let message = format!(
            "this request {what}, so it may have been paid for and is not sent again; to send it, set the \
             option resend=\"always\" or delete {}",
            turn.path().display()
        );
        Unanswered { cause: Cause::Dropped, message, fate }
    }
}

async fn give(mut body: Playback, host: &Host) -> io::Result<()> {
    while let Some(piece) = body.piece()?.filter(|_| !host.cancel_token().is_cancelled()) {
        host.give(piece.into()).await;
    }
    host.end_body();
    Ok(())
}

fn headers_to_keep(response: &Response<Streaming>) -> redial::http::HeaderMap {
    let mut headers = response.headers().clone();
    // A cookie is a credential, and a stale one by the next run.
    headers.remove(redial::http::header::SET_COOKIE);
    headers.remove(REDIRECTED_TO);
    if is_redirected(response.report())
        && let Ok(url) = response.blank(response.url().as_str()).try_into()
    {
        let _ = headers.try_insert(REDIRECTED_TO, url);
    }
    headers
}

fn warn(host: &Host, error: &io::Error) {
    host.tell(Message::Notice {
        message: format!("an answer could not be kept for replay: {error}"),
    });
}
