use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, EXPECT, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use redial::{
    Bytes, CancellationToken, Cause, Client, Fate, InvalidInput, Report, ResponseBody, RetryLayer,
    SendOnce,
};
use redial_serve::{Calls, Holding};
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tower::{Layer, Service, service_fn};

use crate::body::Kept;
use crate::headers::{add_fate, strip_hop_by_hop};
use crate::upstream::Upstream;

/// How long a client may take to send the part of its body that is kept.
const UPLOAD_TIME: Duration = Duration::from_secs(300);

type Answer = Response<Either<Holding<ResponseBody<Kept>, OwnedSemaphorePermit>, Full<Bytes>>>;

/// A reverse proxy for one upstream.
#[derive(Debug)]
#[must_use]
pub struct Proxy {
    upstream: Upstream,
    client: Client,
    calls: Calls,
    replay_limit: usize,
}

impl Proxy {
    /// A proxy with the policy and the gates of `client`. A path in `upstream` is put before the
    /// path of each request.
    ///
    /// # Errors
    ///
    /// If `upstream` is not an `http` or `https` URL, or has a query or credentials.
    pub fn new(upstream: &str, client: Client) -> Result<Self, InvalidInput> {
        let upstream = Upstream::new(upstream, client.policy())?;
        Ok(Self { upstream, client, calls: Calls::new(16_384), replay_limit: 8 << 20 })
    }

    /// Whether the upstream is ZenRows, which may pass on, and charge for, its target's 429 or 503.
    pub fn zenrows(mut self, zenrows: bool) -> Self {
        self.upstream.zenrows = zenrows.then(|| self.client.policy().clone());
        self
    }

    /// The calls that may be in progress, 16,384 by default. One more is answered with 503.
    pub fn calls(self, calls: Calls) -> Self {
        Self { calls, ..self }
    }

    /// The largest request body that is kept for a retry, 8 MiB by default. A larger one streams
    /// through and is sent once.
    pub fn replay_limit(self, bytes: usize) -> Self {
        Self { replay_limit: bytes, ..self }
    }

    /// Serves until `stop` is cancelled and the calls in progress have ended.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        let proxy = Arc::new(self);
        redial_serve::serve(listener, stop, move |request| proxy.clone().answer(request)).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Answer {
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
        let body = timeout(UPLOAD_TIME, Kept::read(body, self.replay_limit)).await.ok();
        let Some(body) = body.filter(|body| !body.has_failed()) else {
            return own_answer(
                StatusCode::BAD_REQUEST,
                "the request's body did not arrive whole",
                None,
            );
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
        let budget = self.client.policy().budget();
        let layer = RetryLayer::new(self.client.clone());
        let upstream = service_fn(move |request| {
            let proxy = self.clone();
            async move { proxy.upstream.send(request).await }
        });
        let call = layer.layer(upstream).call(Request::from_parts(head, body));

        match call.await {
            Ok(mut response) => {
                strip_hop_by_hop(response.headers_mut());
                *response.version_mut() = Version::HTTP_11;
                let report = response.extensions_mut().remove::<Report>();
                finish(response.map(|body| Either::Left(Holding(body, place))), report.as_ref())
            }
            Err(error) => {
                let status = match error.cause() {
                    Cause::Held => StatusCode::SERVICE_UNAVAILABLE,
                    Cause::Timeout | Cause::ConnectTimeout => StatusCode::GATEWAY_TIMEOUT,
                    _ => StatusCode::BAD_GATEWAY,
                };
                let report = error.report();
                let mut answer =
                    own_answer(status, &format!("{error}; {}", report.stop()), Some(report));
                if report.stop() == redial::Stop::GateShut {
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
    add_fate(answer.headers_mut(), fate, attempts);
    answer
}
