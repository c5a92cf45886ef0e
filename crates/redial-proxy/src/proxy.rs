use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, EXPECT, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use redial::{
    Bytes, CancellationToken, Cause, Client, Fate, InvalidInput, Report, ResponseBody, RetryLayer,
    SendOnce,
};
use redial_serve::{Calls, Holding, Limits, Memory};
use redial_zenrows::Inspector;
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;
use tower::{Layer, Service, service_fn};

use crate::body::{Keeper, Unread};
use crate::headers::{add_report, strip_hop_by_hop};
use crate::upstream::Upstream;

type Answer = Response<Either<Holding<ResponseBody<Incoming>, OwnedSemaphorePermit>, Full<Bytes>>>;

/// A reverse proxy for one upstream.
#[derive(Debug)]
#[must_use]
pub struct Proxy {
    upstream: Upstream,
    client: Client,
    calls: Calls,
    layer: RetryLayer,
    keeper: Keeper,
}

impl Proxy {
    /// A proxy with the policy and the gates of `client`. A path in `upstream` is put before the
    /// path of each request.
    ///
    /// # Errors
    ///
    /// If `upstream` is not an `http` or `https` URL, or has a query or credentials.
    pub fn new(upstream: &str, client: Client) -> Result<Self, InvalidInput> {
        let url = redial::parse_url(upstream)?;
        let upstream = Upstream::new(client.policy_for(&url), url)?;
        let (layer, calls) = (RetryLayer::new(client.clone()), Calls::new(16_384));
        let keeper = Keeper { largest: 8 << 20, memory: Memory::default() };
        Ok(Self { upstream, client, calls, layer, keeper })
    }

    /// Whether the upstream is ZenRows, which may pass on, and charge for, its target's 429 or 503.
    pub fn zenrows(self, zenrows: bool) -> Self {
        let layer = RetryLayer::new(self.client.clone());
        let layer =
            if zenrows { layer.inspect(Inspector::new(self.client.clone())) } else { layer };
        Self { layer, ..self }
    }

    /// The calls that may be in progress, 16,384 by default. One more is answered with 503.
    pub fn calls(self, calls: Calls) -> Self {
        Self { calls, ..self }
    }

    /// The largest request body that is kept for a retry, 8 MiB by default. A larger one streams
    /// through and is sent once.
    pub fn replay_limit(mut self, bytes: usize) -> Self {
        self.keeper.largest = bytes;
        self
    }

    /// The most that the kept bodies of over 64 KiB take together, 256 MiB by default. Beyond it,
    /// uploads wait.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.keeper.memory = Memory::new(bytes);
        self
    }

    /// Serves until `stop` is cancelled and the calls in progress have ended.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        self.start(listener, stop).await;
    }

    /// Not `async`, so that the server is compiled here and not in each crate that awaits it.
    fn start(self, listener: TcpListener, stop: CancellationToken) -> BoxFuture<'static, ()> {
        let (limits, proxy) =
            (Limits::new(&self.calls, self.client.policy_for(&self.upstream.url)), Arc::new(self));
        limits.serve(listener, stop, move |request| proxy.clone().answer(request, limits))
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, limits: Limits) -> Answer {
        let (mut head, body) = request.into_parts();
        let uri = self.upstream.uri_for(&head.uri).filter(|_| head.method != Method::CONNECT);
        let Some(uri) = uri else {
            return own_answer(
                StatusCode::BAD_REQUEST,
                "this is a reverse proxy: ask it for a path",
                None,
            );
        };
        let Some(place) = self.calls.enter() else {
            return own_answer(StatusCode::SERVICE_UNAVAILABLE, "the proxy's queue is full", None);
        };
        let body = match self.keeper.read(body, limits.patience()).await {
            Ok(body) => body,
            Err(Unread::Broken) => {
                let why = "the request's body did not arrive whole";
                return own_answer(StatusCode::BAD_REQUEST, why, None);
            }
            Err(Unread::NoRoom) => {
                let why = "the proxy's memory for request bodies is full";
                return own_answer(StatusCode::SERVICE_UNAVAILABLE, why, None);
            }
        };

        (head.uri, head.version) = (uri, Version::HTTP_11);
        strip_hop_by_hop(&mut head.headers);
        head.headers.remove(HOST);
        head.headers.remove(EXPECT);
        if !body.is_whole() {
            head.extensions.insert(SendOnce);
            // Unless it is told, hyper takes a GET of unknown length to have no body.
            if !head.headers.contains_key(CONTENT_LENGTH) {
                head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
        }
        if !body.start.is_empty() {
            head.extensions.insert(body.start.clone());
        }
        let proxy = self.clone();
        let upstream = service_fn(move |request| proxy.upstream.connections.request(request));
        let call = self.layer.layer(upstream).call(Request::from_parts(head, body));

        match call.await {
            Ok(mut response) => {
                strip_hop_by_hop(response.headers_mut());
                *response.version_mut() = Version::HTTP_11;
                let report = response.extensions_mut().remove::<Report>();
                finish(response.map(|body| Either::Left(Holding(body, place))), report.as_ref())
            }
            Err(error) => {
                let status = match error.cause() {
                    Cause::InvalidRequest => StatusCode::BAD_REQUEST,
                    Cause::Held => StatusCode::SERVICE_UNAVAILABLE,
                    Cause::Timeout | Cause::ConnectTimeout => StatusCode::GATEWAY_TIMEOUT,
                    _ => StatusCode::BAD_GATEWAY,
                };
                let report = error.report();
                let mut answer =
                    own_answer(status, &format!("{error}; {}", report.why_stopped()), Some(report));
                if report.stop() == redial::Stop::GateShut {
                    let budget = self.client.policy_for(&self.upstream.url).budget();
                    answer.headers_mut().insert(RETRY_AFTER, budget.as_secs().max(1).into());
                }
                answer
            }
        }
    }
}

fn own_answer(status: StatusCode, error: &str, report: Option<&Report>) -> Answer {
    let body = serde_json::json!({ "error": error }).to_string();
    let mut response = redial_serve::reply(status, "application/json", body);
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, 1.into());
    }
    finish(response.map(Either::Right), report)
}

fn finish(mut answer: Answer, report: Option<&Report>) -> Answer {
    let (fate, attempts) = report.map_or((Fate::NotSent, 0), |it| (it.fate(), it.attempts().len()));
    let (status, stop) = (answer.status().as_u16(), report.map(|it| it.stop().as_str()));
    tracing::info!(target: "redial", status, fate = fate.as_str(), attempts, stop, "call");
    add_report(answer.headers_mut(), report);
    answer
}
