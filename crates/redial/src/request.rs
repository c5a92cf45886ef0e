use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;

use crate::cookies::Jar;
use crate::engine::Call;
use crate::exchange::{Hop, Message};
use crate::failure::Failure;
use crate::input::without_secrets;
use crate::inspect::AnyInspect;
use crate::redirect::MAX_REDIRECTS;
use crate::response::Asked;
use crate::resume::Resume;
use crate::secrets::Secrets;
use crate::target::{Given, LONGEST_TIMEOUT, Target};
use crate::veto::Vetting;
use crate::{Body, CancellationToken, Cause, Client, Error, Inspect, InvalidInput, Redirects};
use crate::{Cost, Hooks, Report, Response, Scope, Stop, Streaming, parse_header, parse_url};
use crate::{Rate, Url, Veto, framing};

type Answered = Result<Box<Response<Streaming>>, Error>;

/// A call that is being put together. A bad URL or header is reported when it is sent.
#[must_use]
pub struct Request {
    client: Client,
    message: Result<Box<Message>, InvalidInput>,
    redirects: Redirects,
    compression: bool,
    resumable: bool,
    is_judged: bool,
    jar: Option<Jar>,
    vetting: Option<Vetting>,
    secrets: Secrets,
    hooks: Hooks,
    earlier: Option<Report>,
    given: Given,
}

impl Request {
    pub(crate) fn new(client: Client, method: Method, url: &str) -> Self {
        let message = parse_url(url)
            .map(|url| Box::new(Message { method, url, headers: HeaderMap::new(), body: None }));
        let (redirects, secrets, hooks, earlier, given) = Default::default();
        Self {
            client,
            message,
            redirects,
            compression: true,
            resumable: false,
            is_judged: false,
            jar: None,
            vetting: None,
            secrets,
            hooks,
            earlier,
            given,
        }
    }

    /// Adds a header line.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.change(|message| {
            let (name, value) = parse_header(name, value)?;
            message.headers.append(name, value);
            Ok(())
        })
    }

    /// Sets these headers, in place of any with the same names.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.change(|message| {
            message.headers.extend(headers);
            Ok(())
        })
    }

    /// Adds `Authorization: Bearer`.
    pub fn bearer_auth(self, token: &str) -> Self {
        self.header(AUTHORIZATION.as_str(), format!("Bearer {token}"))
    }

    /// Adds `Authorization: Basic`. Credentials in the URL have the same effect.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        self.header(AUTHORIZATION.as_str(), basic(user, password))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Body>) -> Self {
        self.change(|message| {
            message.body = Some(body.into());
            Ok(())
        })
    }

    /// What to do with a redirect.
    pub fn redirects(self, redirects: Redirects) -> Self {
        Self { redirects, ..self }
    }

    /// Whether to ask for a compressed response and decompress it. On by default.
    pub fn compression(self, compression: bool) -> Self {
        Self { compression, ..self }
    }

    /// Whether a `GET` whose body is cut or stalls goes on from there, with `Range` and `If-Range`. Off
    /// by default, since an API may charge for each request. It takes a strong `ETag` or
    /// `Last-Modified`, and is never done under [`Resend::Never`](crate::Resend::Never).
    pub fn resumable(self, resumable: bool) -> Self {
        Self { resumable, ..self }
    }

    /// Whether the cookies that a redirect sets go back to their host, until the call ends. Off by
    /// default.
    pub fn cookies(self, cookies: bool) -> Self {
        Self { jar: cookies.then(Jar::default), ..self }
    }

    /// Asks `vet` before the URL is called, and before each redirect is followed. It may forbid the
    /// address, or declare one more rate for its origin.
    pub fn vetted_by(
        self,
        vet: impl Fn(&Url) -> BoxFuture<'static, Result<Option<Rate>, Veto>> + Send + Sync + 'static,
    ) -> Self {
        Self { vetting: Some(Arc::new(vet)), ..self }
    }

    /// Names the limit that it is counted against, such as its model. See [`Scope`].
    pub fn scope(mut self, scope: Scope) -> Self {
        self.given.scope = Some(scope);
        self
    }

    /// Says how many tokens it takes. One that can never fit a limit on tokens fails at once.
    pub fn cost(mut self, cost: Cost) -> Self {
        self.given.cost = Some(cost);
        self
    }

    /// Limits connecting, in place of the policy's limit.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.given.connect_timeout = Some(limit);
        self
    }

    /// Limits each wait for the server: to take more of the body, to answer, and to send more of its
    /// answer. It replaces the policy's timeouts, but for one on a [whole](crate::Timeouts::whole) attempt.
    pub fn read_timeout(mut self, limit: Duration) -> Self {
        self.given.read_timeout = Some(limit.min(LONGEST_TIMEOUT));
        self
    }

    /// Names a credential of six bytes or more. Asterisks replace it in the response's URL and
    /// headers, in a redirect's target, and in the body of an error.
    ///
    /// The body of an error is blanked without this for the request's password, and for every
    /// header and parameter that is named like a key, a token or a cookie.
    pub fn secret(mut self, secret: &str) -> Self {
        self.secrets.add(secret);
        self
    }

    /// Ends the call with [`Cause::Cancelled`] as soon as `token` is cancelled.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { hooks: self.hooks.cancel_on(token), ..self }
    }

    /// Sets the ways to steer and watch this call, in place of an earlier token.
    pub fn hooks(self, hooks: Hooks) -> Self {
        Self { hooks, ..self }
    }

    /// Makes this a follow-up, such as a fallback, whose report continues `earlier`. It has its
    /// own retries, and its own budget unless [`Policy::budget_spans_call`].
    ///
    /// [`Policy::budget_spans_call`]: crate::Policy::budget_spans_call
    pub fn follow_up(self, earlier: Report) -> Self {
        Self { earlier: Some(earlier), ..self }
    }

    /// Makes the call and reads the body into memory.
    ///
    /// # Errors
    ///
    /// If there is no whole response. An error status is not an error.
    pub async fn send(self) -> Result<Response, Error> {
        self.call(None).await?.buffered().await
    }

    /// Like [`send`](Self::send), for an answer that is paid for. The policy judges the whole body of a
    /// success, and what came of one that broke off is kept; [`Response::judgement`] has the result.
    /// Blank lines and comments do not keep the idle timeout from ending the body.
    ///
    /// # Errors
    ///
    /// If there is no response, or its body is too large.
    pub async fn send_judged(self) -> Result<Response, Error> {
        Self { is_judged: true, resumable: false, ..self }.call(None).await?.judged().await
    }

    /// Makes the call and returns as soon as the headers are in.
    ///
    /// The request counts as in flight until its body has been read or dropped, so read each
    /// response as it comes: a pile of unread ones holds up the calls behind them.
    ///
    /// # Errors
    ///
    /// If there is no response. An error status is not an error.
    pub async fn stream(self) -> Result<Response<Streaming>, Error> {
        self.call(None).await.map(|response| *response)
    }

    /// Like [`stream`](Self::stream), with `inspector` judging each response.
    ///
    /// # Errors
    ///
    /// If there is no response. An error status is not an error.
    pub async fn stream_with(
        self,
        inspector: &mut impl Inspect,
    ) -> Result<Response<Streaming>, Error> {
        self.call(Some(inspector)).await.map(|response| *response)
    }

    /// Boxed, so that it is compiled here once and not in each crate that awaits it.
    fn call(self, inspector: Option<&mut dyn AnyInspect>) -> BoxFuture<'_, Answered> {
        Box::pin(self.follow_redirects(inspector))
    }

    /// Runs the retry loop for each address that the redirects lead to.
    async fn follow_redirects(self, mut inspector: Option<&mut dyn AnyInspect>) -> Answered {
        let Self { client, compression, secrets, mut jar, mut given, .. } = self;
        let mut message = self.message?;
        move_credentials(&mut message)?;
        framing::settle_host(&mut message.headers, &message.url)?;
        given.take_from(&mut message.headers)?;
        let mut call = Call::new(&client.0.engine, self.hooks);
        if let Some(earlier) = self.earlier {
            call.follow(earlier);
        }

        let (mut redirects, mut first) = (0, None);
        let answer = loop {
            let inspector = &mut inspector;
            let policy = client.policy_for(&message.url);
            let stricter = match &self.vetting {
                None => None,
                Some(vetting) => match Box::pin(call.vet(vetting, policy, &message.url)).await {
                    Ok(stricter) => stricter,
                    Err(failure) => return Err(Error::new(failure, call.report)),
                },
            };
            let policy = stricter.as_deref().unwrap_or(policy);
            let Message { method, url, headers, body } = &*message;
            let body = match body.as_ref().filter(|_| given.leaves_body_to(policy)) {
                Some(body) => Box::pin(body.bytes()).await,
                None => None,
            };
            let target =
                Target::new(policy, method, url, headers, &body.unwrap_or_default(), &given);
            let mut hop = Hop {
                client: &client.0,
                target: &target,
                message: &message,
                compression,
                inspector,
                progress: message.new_progress(),
            };
            let answer = match self.is_judged {
                true => Box::pin(call.run_judged(&target, &mut hop)).await,
                false => call.run(&target, &mut hop).await,
            };
            let (mut response, slot) = match answer {
                Ok(answer) => answer,
                Err(failure) => return Err(Error::new(failure, call.report)),
            };
            call.hand_over(&target, &mut response, slot);
            secrets.blank_headers(&mut response.headers);

            let mut next = match self.redirects.next(&message, response.status, &response.headers) {
                Ok(None) => break (response, None),
                Err(failure) => break (response, Some(failure)),
                Ok(Some(_)) if redirects == MAX_REDIRECTS => {
                    let why = format!("more than {MAX_REDIRECTS} redirects in a row");
                    break (response, Some(Failure::new(Cause::BadRedirect, why)));
                }
                Ok(Some(next)) => next,
            };
            if !next.is_replayable().await {
                call.report.stop = Stop::CannotBeReplayed;
                break (response, None);
            }
            if let Some(jar) = &mut jar {
                jar.keep(&message.url, &response.headers);
                jar.add_to(&mut next);
            }
            call.redirected(self.redirects.work_done(response.status, &message, &next));
            redirects += 1;
            first.get_or_insert(std::mem::replace(&mut message, next));
        };

        let (mut response, failure) = answer;
        if self.resumable {
            response.resume = Resume::of(&response, &message, &call, &client, given, compression)
                .map(AssertUnwindSafe);
        }
        (response.report, response.body.cancel) = (call.report, call.hooks.cancel);
        secrets.blank_url(&mut response.url);
        let Message { url, headers, .. } = *first.unwrap_or(message);
        response.asked = Some(Box::new(Asked { url, headers, named: secrets }));
        if let Some(mut failure) = failure {
            failure.source = failure.source.map(|why| response.blank(&why.to_string()).into());
            return Err(response.error(failure));
        }
        if !response.is_ok() {
            let secrets = response.secrets();
            if !secrets.is_empty() {
                response.body.blank(secrets);
            }
        }
        Ok(response)
    }

    fn change(mut self, change: impl FnOnce(&mut Message) -> Result<(), InvalidInput>) -> Self {
        self.message = self.message.and_then(|mut message| change(&mut message).map(|()| message));
        self
    }
}

/// Moves credentials from the URL to a header.
fn move_credentials(Message { url, headers, .. }: &mut Message) -> Result<(), InvalidInput> {
    if !url.username().is_empty() || url.password().is_some() {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let value = basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default()));
        let (name, value) = parse_header(AUTHORIZATION.as_str(), value)?;
        headers.entry(name).or_insert(value);
        // Neither call can fail on an http URL.
        let _ = (url.set_username(""), url.set_password(None));
    }
    Ok(())
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Leaves out the query and the headers, either of which may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |message: &Message| {
            format!("{} {}", message.method, without_secrets(message.url.as_str()))
        };
        f.debug_tuple("Request").field(&self.message.as_deref().map(line)).finish()
    }
}
