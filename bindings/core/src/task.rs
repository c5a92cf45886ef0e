//! Makes one call for a host.

use std::sync::{Arc, Mutex};

use redial::{Bytes, Cause, Charge, Error, Fate, Hooks, Judgement, Policy, Response, Streaming};
use redial_replay::{Asked, Turn};

use crate::call::Host;
use crate::event::{Message, Unanswered};
use crate::outgoing::Parsed;
use crate::process::Shared;
use crate::replay::Keeper;
use crate::spend::Tab;
use crate::wrapped::{Wants, length_in};
use crate::{Outgoing, Reply, lock};

const SHOULD_RETRY: &str = "x-should-retry";

/// An answer of a stated length below this is read at once, so that it is kept even if its caller looks
/// only at its status.
const KEPT_UNREAD: usize = 8 << 20;

enum Obstacle {
    /// Another thread or process has made the same call meanwhile.
    Overtaken,
    Refusal(Unanswered),
}

pub(crate) struct Task {
    shared: Arc<Shared>,
    outgoing: Outgoing,
    parsed: Parsed,
    host: Host,
    is_idempotent: bool,
    keeper: Option<Keeper>,
    judgement: Arc<Mutex<Option<Judgement>>>,
}

impl Task {
    /// Not deferred to `run`, so that repeats of a request are numbered in the order of the host's
    /// calls. `Err` is the call's final message.
    pub(crate) fn new(
        shared: Arc<Shared>,
        mut outgoing: Outgoing,
        host: Host,
    ) -> Result<Self, Message> {
        let parsed = outgoing.parse().map_err(|invalid| match outgoing.is_wrapped() {
            true => Message::Unhandled,
            false => Message::failed(&invalid.into()),
        })?;
        if let Some(failure) = shared.repeats.earlier_failure(&parsed, &outgoing) {
            return Err(failure);
        }
        let policy = shared.client.policy_for(&parsed.url);
        let keeper = turn_of(&shared, &parsed, &outgoing)?.map(|turn| Keeper::new(turn, policy));
        let is_idempotent = policy.is_idempotent(&parsed.method, &parsed.headers);
        Ok(Self {
            shared,
            outgoing,
            parsed,
            host,
            is_idempotent,
            keeper,
            judgement: Arc::default(),
        })
    }

    pub(crate) async fn run(self) {
        let (failure, is_final) = match self.answer().await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => {
                (Message::failed(&error), error.report().forbids_repeat(self.is_idempotent))
            }
            Err(unanswered) => {
                let is_final = unanswered.fate >= Fate::MaybeServed;
                (unanswered.into(), is_final)
            }
        };
        if is_final {
            self.forbid_repeat(&failure);
        }
        // Release the replay entry first, since the host may repeat the request at once.
        drop(self.keeper);
        self.host.tell(failure);
    }

    async fn answer(&self) -> Result<Result<(), Error>, Unanswered> {
        loop {
            if let Some(keeper) = &self.keeper
                && keeper.play(&self.host, self.policy()).await?
            {
                return Ok(Ok(()));
            }
            let (tab, obstacle) = (Arc::new(self.reserve().await?), Arc::default());
            let request = self.outgoing.request(&self.parsed, &self.shared.client, &self.host);
            let calling = request.hooks(self.hooks(&tab, &obstacle)).stream();
            let answer = self.shared.notice.tell_during(calling, &self.host).await;
            let error = match answer {
                Ok(mut response) => {
                    let relayed = self.relay(&mut response).await;
                    tab.settle(response.report(), lock(&self.judgement).as_ref());
                    drop(response);
                    if relayed.is_ok() {
                        self.host.end_body();
                    }
                    return Ok(relayed);
                }
                Err(error) => error,
            };
            tab.settle(error.report(), None);
            match lock(&obstacle).take() {
                Some(Obstacle::Overtaken) => {}
                Some(Obstacle::Refusal(refusal)) => {
                    return Err(Unanswered { fate: error.report().worst_fate(), ..refusal });
                }
                None => return Ok(Err(error)),
            }
        }
    }

    async fn reserve(&self) -> Result<Tab, Unanswered> {
        let (Parsed { url, headers, .. }, body) = (&self.parsed, self.outgoing.body.as_deref());
        let most =
            || Charge::most(self.policy().estimate_bill(url, headers, body.unwrap_or_default()));
        let patience = self.policy().budget() + self.policy().timeouts().headers;
        let reserving = self.shared.account.reserve(most, patience, &self.host);
        self.host
            .cancel_token()
            .run_until_cancelled(reserving)
            .await
            .ok_or_else(Unanswered::cancelled)?
    }

    /// An attempt that meets an `obstacle` is not sent, and ends the call.
    fn hooks(&self, tab: &Arc<Tab>, obstacle: &Arc<Mutex<Option<Obstacle>>>) -> Hooks {
        let (observer, judged, retried) = (self.host.clone(), self.judgement.clone(), tab.clone());
        let (stop, settled) = (self.host.cancel_token().child_token(), self.keeper.clone());
        let (tab, keeper, obstacle) = (tab.clone(), self.keeper.clone(), obstacle.clone());
        Hooks::new()
            .cancel_on(stop.clone())
            .on_judgement(move |judgement| *lock(&judged) = Some(judgement.clone()))
            .on_retry(move |retry| {
                retried.before_retry(retry);
                observer.tell(Message::retry(retry));
            })
            .on_send(move || {
                let may_send = tab
                    .before_send()
                    .and_then(|()| keeper.as_ref().map_or(Ok(true), Keeper::may_send));
                *lock(&obstacle) = match may_send {
                    Ok(true) => return,
                    Ok(false) => Some(Obstacle::Overtaken),
                    Err(refusal) => Some(Obstacle::Refusal(refusal)),
                };
                stop.cancel();
            })
            .on_worst_fate(move |fate| {
                settled.iter().filter(|_| fate < Fate::MaybeServed).for_each(Keeper::erase)
            })
    }

    async fn relay(&self, response: &mut Response<Streaming>) -> Result<(), Error> {
        let Self { host, outgoing, .. } = self;
        let keeper = self.keeper.as_ref().filter(|keeper| keeper.begin(response, host));
        if keeper.is_some()
            && length_in(response.headers()).is_some_and(|it| it < KEPT_UNREAD as u64)
        {
            response.peek(KEPT_UNREAD).await;
        }
        let forbids_retry = response.status().as_u16() >= 400
            && response.report().forbids_repeat(self.is_idempotent)
            && !response.headers().contains_key(SHOULD_RETRY);
        let added = forbids_retry.then_some((SHOULD_RETRY, "false"));
        if outgoing.is_wrapped() {
            let wants = match keeper {
                Some(_) => Wants::Body,
                None => Wants::of(&self.parsed.method, response),
            };
            host.expect_showing();
            host.tell(Message::chosen(response, wants, added));
            match wants {
                Wants::Body => {}
                Wants::End => {
                    self.hold(response).await;
                    return Ok(());
                }
                Wants::Nothing => return Ok(()),
            }
        } else {
            host.tell(Message::head(response, added));
        }

        let mut is_told = false;
        loop {
            let piece = response.chunk().await;
            let judgement = lock(&self.judgement).clone();
            // An SDK stops reading at an error, so the report must be there before that piece.
            if let Some(Judgement { flaw: Some(flaw), is_broken, .. }) = &judgement
                && piece.is_ok()
                && !std::mem::replace(&mut is_told, true)
            {
                host.tell(Message::flawed(response, flaw));
                // An SDK takes a body that it cannot decode for a failed connection.
                if !self.is_idempotent && *is_broken {
                    self.forbid_repeat(&Message::spent(response, flaw));
                }
            }
            if let Some(keeper) = keeper {
                keep(keeper, &piece, judgement, host);
            }
            match piece? {
                Some(piece) if piece.is_empty() || outgoing.is_wrapped() => {}
                Some(piece) => host.give(piece).await,
                None => return Ok(()),
            }
        }
    }

    /// Keeps the request in flight until the host has read its body.
    async fn hold(&self, response: &Response<Streaming>) {
        while let Some(reply) =
            self.host.cancel_token().run_until_cancelled(self.host.next_reply()).await
        {
            if let Reply::Cut(why) = reply
                && response.report().forbids_repeat(self.is_idempotent)
            {
                self.forbid_repeat(&Message::spent(response, &why));
            }
        }
    }

    fn policy(&self) -> &Policy {
        self.shared.client.policy_for(&self.parsed.url)
    }

    fn forbid_repeat(&self, failure: &Message) {
        self.shared.repeats.forbid(&self.parsed, &self.outgoing, failure);
    }
}

/// Stores a chunk, or ends the entry. A response is complete if it has no flaw, and either its body
/// ended or its content showed the end before the caller left.
fn keep(
    keeper: &Keeper,
    read: &Result<Option<Bytes>, Error>,
    judged: Option<Judgement>,
    host: &Host,
) {
    let Judgement { flaw, has_content, is_complete, .. } = judged.unwrap_or_default();
    match read {
        Ok(Some(piece)) => keeper.add(piece, host),
        _ if flaw.is_some() && !has_content => keeper.erase(),
        _ if flaw.is_none() && (read.is_ok() || is_complete) => keeper.end(host),
        _ => {}
    }
}

fn turn_of(
    shared: &Shared,
    parsed: &Parsed,
    outgoing: &Outgoing,
) -> Result<Option<Turn>, Unanswered> {
    let Parsed { method, url, headers } = parsed;
    let body = outgoing.body.as_deref().filter(|_| !outgoing.has_more).unwrap_or_default();
    let Some(answers) =
        shared.account.answers.as_ref().filter(|_| Asked::is_kept(method, headers, body))
    else {
        return Ok(None);
    };
    let asked = Asked::of(method, url, headers, body);
    if outgoing.has_more && !asked.is_named() {
        let why = "replay cannot tell a streamed body of over 32 MiB from another; give it an Idempotency-Key";
        return Err(Unanswered::unsent(Cause::InvalidRequest, why.into()));
    }
    Ok(Some(answers.turn(asked, shared.replay_age)))
}
