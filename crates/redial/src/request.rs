use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::Position;

use crate::exchange::Message;
use crate::input::without_secrets;
use crate::inspect::AnyInspect;
use crate::plan::Plan;
use crate::target::LONGEST_TIMEOUT;
use crate::{Body, CancellationToken, Client, Cost, Error, Hooks, Inspect, InvalidInput, Partial};
use crate::{Rate, Redirects, Report, Response, Scope, Streaming, Url, Veto};
use crate::{framing, parse_header, parse_url};

type Answered = Result<Box<Response<Streaming>>, Error>;

/// A call that is being put together. A bad URL or header is reported when it is sent.
#[must_use]
pub struct Request {
    message: Result<Box<Message>, InvalidInput>,
    plan: Plan,
    earlier: Option<Report>,
    partial: Option<Box<Partial>>,
}

impl Request {
    pub(crate) fn new(client: Client, method: Method, url: &str) -> Self {
        let message = parse_url(url).map(|url| {
            Box::new(Message { method, url, headers: HeaderMap::new(), body: None, verbatim: None })
        });
        Self { message, plan: Plan::new(client), earlier: None, partial: None }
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

    /// Sends a request as another library has prepared it: with exactly this path and query, which
    /// URL parsing would normalise, and with no `Accept` or `User-Agent` added.
    pub fn verbatim(self, path_and_query: &str) -> Self {
        self.change(|message| {
            // HTTP forbids a few characters that libraries let through, and the URL has those escaped.
            let escaped = || message.url[Position::BeforePath..Position::AfterQuery].parse().ok();
            let given = path_and_query.parse().ok().filter(|_| path_and_query.starts_with('/'));
            message.verbatim = given.or_else(escaped);
            Ok(())
        })
    }

    #[doc(hidden)]
    pub fn sent_by(mut self, sender: Arc<dyn crate::sender::Sender>) -> Self {
        self.plan.sender = Some(sender);
        self.read_timeout(LONGEST_TIMEOUT)
    }

    /// What to do with a redirect.
    pub fn redirects(mut self, redirects: Redirects) -> Self {
        self.plan.redirects = redirects;
        self
    }

    /// Whether to ask for a compressed response and decompress it. On by default.
    pub fn compression(mut self, compression: bool) -> Self {
        self.plan.compression = compression;
        self
    }

    /// Whether a `GET` whose body is cut or stalls goes on from there, with `Range` and `If-Range`. Off
    /// by default, since an API may charge for each request. It takes a strong `ETag` or
    /// `Last-Modified`, and is never done under [`Resend::Never`](crate::Resend::Never).
    pub fn resumable(mut self, resumable: bool) -> Self {
        self.plan.is_resumable = resumable;
        self
    }

    /// Continues a [resumable](Self::resumable) download from the bytes in `partial`. If the server
    /// sends the rest of the same version, the response [is continued](Response::is_continued) and
    /// has the status 200. Otherwise it has the whole body.
    pub fn continuing(self, partial: Partial) -> Self {
        Self { partial: Some(partial.into()), ..self.resumable(true) }
    }

    /// Whether the cookies that a redirect sets go back to their host, until the call ends. Off by
    /// default.
    pub fn cookies(mut self, cookies: bool) -> Self {
        self.plan.keeps_cookies = cookies;
        self
    }

    /// Asks `vet` before the URL is called, and before each redirect is followed. It may forbid the
    /// address, or declare one more rate for its origin.
    pub fn vetted_by(
        mut self,
        vet: impl Fn(&Url) -> BoxFuture<'static, Result<Option<Rate>, Veto>> + Send + Sync + 'static,
    ) -> Self {
        self.plan.vetting = Some(Arc::new(vet));
        self
    }

    /// Names the limit that it is counted against, such as its model. See [`Scope`].
    pub fn scope(mut self, scope: Scope) -> Self {
        self.plan.given.scope = Some(scope);
        self
    }

    /// Sets the request's cost in tokens. A request that can never fit a token limit fails at once.
    pub fn cost(mut self, cost: Cost) -> Self {
        self.plan.given.cost = Some(cost);
        self
    }

    /// Sets the connect timeout, in place of the policy's.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.plan.given.connect_timeout = Some(limit);
        self
    }

    /// Limits each wait for the server: to take more of the body, to answer, and to send more of its
    /// answer. It replaces the policy's timeouts, but for one on a [whole](crate::Timeouts::whole) attempt.
    pub fn read_timeout(mut self, limit: Duration) -> Self {
        self.plan.given.read_timeout = Some(limit.min(LONGEST_TIMEOUT));
        self
    }

    /// Limits each wait for the server to take more of a large body, in place of the read timeout.
    pub fn write_timeout(mut self, limit: Duration) -> Self {
        self.plan.given.write_timeout = Some(limit.min(LONGEST_TIMEOUT));
        self
    }

    /// Names a credential of six bytes or more. Asterisks replace it in the response's URL and
    /// headers, in a redirect's target, and in the body of an error.
    ///
    /// The request's password, and any header or parameter that is named like a key, a token or a
    /// cookie, are redacted from an error's body even without this.
    pub fn secret(mut self, secret: &str) -> Self {
        self.plan.secrets.add(secret);
        self
    }

    /// Ends the call with [`Cause::Cancelled`](crate::Cause::Cancelled) as soon as `token` is cancelled.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.plan.hooks = self.plan.hooks.cancel_on(token);
        self
    }

    /// Sets the call's hooks. They replace any token given to an earlier `cancel_on`.
    pub fn hooks(mut self, hooks: Hooks) -> Self {
        self.plan.hooks = hooks;
        self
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
    pub async fn send_judged(mut self) -> Result<Response, Error> {
        self.plan.is_judged = true;
        self.resumable(false).call(None).await?.judged().await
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
        let Self { message, mut plan, earlier, partial } = self;
        Box::pin(async move {
            let mut message = message?;
            move_credentials(&mut message)?;
            framing::settle_host(&mut message.headers, &message.url)?;
            plan.given.take_from(&mut message.headers)?;
            match partial {
                Some(partial) => Box::pin(plan.continue_from(*partial, message)).await,
                None => plan.call(message, earlier, inspector).await,
            }
        })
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
