//! Makes one call for a host.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use redial::http::{HeaderMap, Method};
use redial::{
    Body, Bytes, Client, Error, Hooks, InvalidInput, Judgement, Policy, Redirects, Request,
};

use crate::call::Host;
use crate::event::Message;
use crate::lock;
use crate::process::Shared;

const SHOULD_RETRY: &str = "x-should-retry";

/// A request, as a host has it.
#[derive(Debug)]
pub struct Outgoing {
    /// The method.
    pub method: String,
    /// The URL.
    pub url: String,
    /// Its path and query as the host has spelt them, if the host sets all headers too.
    pub target: Option<String>,
    /// Each header's name and value.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The body, or its start.
    pub body: Option<Bytes>,
    /// Whether the rest of the body is to be asked for. Such a request is sent only once.
    pub has_more: bool,
    /// Whether redirects are followed here, and not by the host.
    pub follows_redirects: bool,
    /// Whether a compressed response is asked for and decoded here, and not by the host.
    pub decompresses: bool,
    /// The host's limits on each attempt.
    pub timeouts: Timeouts,
}

/// The time limits of a host's HTTP library.
#[derive(Clone, Copy, Debug)]
pub enum Timeouts {
    /// Its caller has given these, which replace the policy's.
    Given {
        /// For connecting.
        connect: Duration,
        /// For each wait for the server.
        read: Duration,
        /// For each wait for it to take more of the body.
        write: Duration,
    },
    /// It has only this default for a silent server, which holds unless the policy has its own.
    Default(Duration),
}

impl Outgoing {
    pub(crate) fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, it)| &it[..])
    }

    /// The request, and whether it is idempotent.
    fn prepare(&self, client: &Client, host: &Host) -> Result<(Request, bool), InvalidInput> {
        let url = redial::parse_url(&self.url)?;
        let method = Method::from_bytes(self.method.as_bytes())
            .map_err(|_| InvalidInput::new(format!("{:?} is not a method", self.method)))?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let (name, value) = redial::parse_header(name, value)?;
            headers
                .try_append(name, value)
                .map_err(|_| InvalidInput::new("there are too many headers"))?;
        }
        let policy = client.policy_for(&url);
        let is_idempotent = policy.is_idempotent(&method, &headers);

        let mut request = client.request(method, url).compression(self.decompresses);
        if let Some(target) = &self.target {
            request = request.verbatim(target);
        }
        request = match self.timeouts {
            Timeouts::Given { connect, read, write } => {
                request.connect_timeout(connect).read_timeout(read).write_timeout(write)
            }
            Timeouts::Default(read) if policy.timeouts() == Policy::standard().timeouts() => {
                request.read_timeout(read)
            }
            Timeouts::Default(_) => request,
        };
        if let Some(start) = self.body.clone() {
            request = request.body(if self.has_more {
                upload(start, host.clone())
            } else {
                start.into()
            });
        }
        let redirects = if self.follows_redirects { Redirects::Follow } else { Redirects::Never };
        Ok((request.headers(headers).redirects(redirects), is_idempotent))
    }
}

fn upload(start: Bytes, host: Host) -> Body {
    let rest = stream::try_unfold(host, async |host| {
        let piece =
            host.ask_for_more().await.ok_or(io::Error::other("the upload was abandoned"))?;
        Ok::<_, io::Error>((!piece.is_empty()).then_some((piece, host)))
    });
    Body::stream(stream::iter([Ok(start)]).chain(rest))
}

pub(crate) async fn run(shared: Arc<Shared>, outgoing: Outgoing, host: Host) {
    if let Some(failure) = shared.repeats.earlier_failure(&outgoing) {
        return host.tell(failure);
    }
    let (request, is_idempotent) = match outgoing.prepare(&shared.client, &host) {
        Ok(prepared) => prepared,
        Err(invalid) => return host.tell(Message::failed(&invalid.into())),
    };
    if let Err(error) = relay(&shared, &outgoing, request, is_idempotent, &host).await {
        let failure = Message::failed(&error);
        if error.report().forbids_repeat(is_idempotent) {
            shared.repeats.forbid(&outgoing, &failure);
        }
        host.tell(failure);
    }
}

async fn relay(
    shared: &Shared,
    outgoing: &Outgoing,
    request: Request,
    is_idempotent: bool,
    host: &Host,
) -> Result<(), Error> {
    let observer = host.clone();
    let judgement = Arc::new(OnceLock::new());
    let judged = judgement.clone();
    let hooks = Hooks::new().cancel_on(host.cancel_token());
    let hooks = hooks.on_judgement(move |judgement| _ = judged.set(judgement.clone()));
    let answer = request
        .hooks(hooks.on_retry(move |retry| observer.tell(Message::retry(retry))))
        .stream()
        .await;
    if let Some(message) = lock(&shared.notice).take() {
        host.tell(Message::Notice { message });
    }

    let mut response = answer?;
    let report = response.report();
    let forbids_retry = response.status().as_u16() >= 400
        && report.forbids_repeat(is_idempotent)
        && !response.headers().contains_key(SHOULD_RETRY);
    let was_followed =
        |it: &redial::Attempt| it.wait.is_none() && it.status.is_some_and(|it| it.is_redirection());
    let is_redirected = report.attempts().iter().rev().skip(1).any(was_followed);
    host.tell(Message::head(
        &response,
        is_redirected,
        forbids_retry.then_some((SHOULD_RETRY, "false")),
    ));

    let mut is_told = false;
    loop {
        let piece = response.chunk().await?;
        // An SDK stops reading at an error, so the report must be there before that piece.
        if let Some(Judgement { flaw: Some(flaw), is_broken, .. }) =
            judgement.get().filter(|_| !is_told)
        {
            is_told = true;
            host.tell(Message::flawed(&response, flaw));
            // An SDK takes a body that it cannot decode for a failed connection.
            if !is_idempotent && *is_broken {
                shared.repeats.forbid(outgoing, &Message::spent(&response, flaw));
            }
        }
        let Some(piece) = piece else { break };
        if !piece.is_empty() {
            host.give(piece).await;
        }
    }
    host.give(Bytes::new()).await;
    Ok(())
}
