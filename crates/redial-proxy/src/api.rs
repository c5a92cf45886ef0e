//! One API behind the proxy, and the call that a request to it becomes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{
    Extensions, HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Version,
};
use http_body::Body;
use redial::{Cause, Client, Hooks, InvalidInput, Policy, Report, RetryLayer, SendOnce, Stop};
use redial::{Download, ResponseBody};
use redial_zenrows::Inspector;
use tower::{Layer, Service, service_fn};

use crate::answer::{Answer, Payload, Summary};
use crate::body::Kept;
use crate::headers::strip_hop_by_hop;
use crate::upstream::Upstream;

/// Most SDKs with retries of their own obey this header.
const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// How much of a JSON response is buffered, and for how long, before its head is forwarded. An SDK
/// treats a truncated body as a connection failure, and sends the request again.
const HELD_BYTES: usize = 1 << 20;
const HELD_TIME: Duration = Duration::from_secs(2);

/// An API that a [`Proxy`](crate::Proxy) serves.
#[derive(Debug)]
pub struct Api {
    /// Empty if this is the proxy's only API, which then serves every path.
    pub(crate) name: String,
    pub(crate) upstream: Upstream,
    pub(crate) policy: Policy,
    pub(crate) rewrites_links: bool,
    client: Client,
    layer: RetryLayer,
}

/// A request extension with headers that go to the upstream, and that the policy is not to see.
#[derive(Clone, Debug)]
pub(crate) struct Unseen(pub(crate) HeaderMap);

impl Api {
    /// An API that is served under `/NAME/`, with the policy and the gates of `client`.
    ///
    /// # Errors
    ///
    /// If `upstream` is not an `http` or `https` URL, or has a query or credentials.
    pub fn new(name: &str, upstream: &str, client: Client) -> Result<Self, InvalidInput> {
        let url = redial::parse_url(upstream)?;
        let policy = client.policy_for(&url).clone();
        let (upstream, layer) = (Upstream::new(&policy, url)?, RetryLayer::new(client.clone()));
        let (name, rewrites_links) = (name.to_owned(), policy.proxying().rewrites_links);
        Ok(Self { name, upstream, policy, rewrites_links, client, layer })
    }

    /// Whether it is ZenRows, which may pass on, and charge for, its target's 429 or 503.
    #[must_use]
    pub fn zenrows(self, zenrows: bool) -> Self {
        let layer = RetryLayer::new(self.client.clone());
        let layer =
            if zenrows { layer.inspect(Inspector::new(self.client.clone())) } else { layer };
        Self { layer, ..self }
    }

    /// Makes the call for a request whose URI is the upstream's already.
    ///
    /// Not `async`: the request is consumed before the future is built, which keeps the future
    /// small.
    pub(crate) fn call(self: Arc<Self>, request: Request<Kept>) -> impl Future<Output = Answer> {
        let (mut head, body) = request.into_parts();
        head.version = Version::HTTP_11;
        let was_chunked = head.headers.contains_key(TRANSFER_ENCODING);
        strip_hop_by_hop(&mut head.headers);
        // hyper states no length for an empty body, and many servers answer 411 to that.
        if was_chunked && body.is_end_stream() {
            head.headers.insert(CONTENT_LENGTH, 0.into());
        }
        head.headers.remove(HOST);
        head.headers.remove(EXPECT);
        if !body.is_whole() {
            head.extensions.insert(SendOnce);
            // Unless it is told, hyper takes a GET of unknown length to have no body.
            if !head.headers.contains_key(CONTENT_LENGTH) {
                head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        if let Some(progress) = body.progress.clone() {
            head.extensions.insert(progress);
        }
        if !body.start.is_empty() {
            head.extensions.insert(body.start.clone());
        }
        let (is_idempotent, api) =
            (self.policy.is_idempotent(&head.method, &head.headers), self.clone());
        let is_held = !is_idempotent && self.policy.proxying().no_retry_header.is_some();
        let is_broken = is_held.then(|| watch_for_breakage(&mut head.extensions));
        let upstream = service_fn(move |mut request: Request<Kept>| {
            if let Some(Unseen(headers)) = request.extensions_mut().remove() {
                request.headers_mut().extend(headers);
            }
            let api = api.clone();
            async move { api.upstream.send(request).await }
        });

        let calling = self.layer.layer(upstream).call(Request::from_parts(head, body));
        async move {
            let (mut answer, forbids_repeat) = self.answer(calling.await, is_idempotent);
            if let Some(is_broken) = is_broken {
                Box::pin(self.check_whole(&mut answer, &is_broken)).await;
            }
            if answer.response.status().as_u16() >= 400 && forbids_repeat {
                self.forbid_retry(&mut answer.response);
            }
            answer
        }
    }

    /// The answer for a call that has `ended`, and whether its client must not repeat it.
    fn answer(
        &self,
        ended: Result<Response<ResponseBody<Download>>, redial::Error>,
        is_idempotent: bool,
    ) -> (Answer, bool) {
        let mut response = match ended {
            Ok(response) => response,
            Err(error) => {
                return (self.failure(&error), error.report().forbids_repeat(is_idempotent));
            }
        };
        strip_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        let report = response.extensions().get::<Report>();
        let summary = report.map(Summary::of).unwrap_or_default();
        let forbids_repeat = report.is_some_and(|it| it.forbids_repeat(is_idempotent));
        let response = response.map(|body| Payload::upstream(body, self.policy.timeouts().whole));
        (Answer { response, summary }, forbids_repeat)
    }

    /// Tells an SDK not to send the request again, unless the upstream has said whether it may.
    pub(crate) fn forbid_retry<B>(&self, response: &mut Response<B>) {
        for name in self.policy.proxying().no_retry_header.iter().chain([&SHOULD_RETRY]) {
            response.headers_mut().entry(name).or_insert(HeaderValue::from_static("false"));
        }
    }

    async fn check_whole(&self, answer: &mut Answer, is_broken: &AtomicBool) {
        let kind = answer.response.headers().get(CONTENT_TYPE);
        let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let Payload::Upstream(body) = answer.response.body_mut() else { return };
        let is_cut = is_json && body.is_cut_within(HELD_BYTES, HELD_TIME).await;
        if is_cut || is_broken.load(Relaxed) {
            let why = "the upstream did the work, and its answer was cut short or corrupt";
            *answer = Answer::own(Some(self), StatusCode::BAD_GATEWAY, why, answer.summary);
        }
    }

    fn failure(&self, error: &redial::Error) -> Answer {
        let status = match error.cause() {
            Cause::InvalidRequest => StatusCode::BAD_REQUEST,
            Cause::Held => StatusCode::SERVICE_UNAVAILABLE,
            Cause::Timeout | Cause::ConnectTimeout => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        };
        let report = error.report();
        let why = format!("{error}; {}", report.why_stopped());
        let mut answer = Answer::own(Some(self), status, &why, Summary::of(report));
        // An outage has no stated end. It has lasted a whole budget, so suggest waiting another.
        let outage = (report.stop() == Stop::GateShut).then(|| self.policy.budget());
        if let Some(wait) = report.retry_after().or(outage) {
            answer
                .response
                .headers_mut()
                .insert(RETRY_AFTER, (wait.as_secs_f64().ceil().max(1.0) as u64).into());
        }
        answer
    }
}

/// Returns a flag that is set if the response's body is cut or corrupt. A recorded call keeps its
/// own hooks, and needs no flag since its repeat is never sent.
fn watch_for_breakage(extensions: &mut Extensions) -> Arc<AtomicBool> {
    let is_broken = Arc::new(AtomicBool::new(false));
    let noted = is_broken.clone();
    extensions
        .get_or_insert(Hooks::new().on_judgement(move |it| noted.store(it.is_broken, Relaxed)));
    is_broken
}
