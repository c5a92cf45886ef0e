use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{BoxFuture, Either};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use hyper::body::Incoming;
use redial::{CancellationToken, Client, InvalidInput};
use redial_serve::{Calls, Holding, Limits, Memory};
use tokio::net::TcpListener;
use tokio::sync::OwnedSemaphorePermit;

use crate::answer::{Answer, Payload};
use crate::body::{Keeper, Kept, Unread};
use crate::headers::{add_summary, request_id};
use crate::{Api, Replay, links, mount};

/// A call's permit under `--max-calls`. It is shared, since a recorded call may outlive its
/// client.
pub(crate) type Place = Arc<OwnedSemaphorePermit>;

/// A reverse proxy for one upstream, or for several under their names.
#[derive(Debug)]
#[must_use]
pub struct Proxy {
    apis: Vec<Api>,
    settings: Settings,
}

#[derive(Debug)]
struct Settings {
    calls: Calls,
    keeper: Keeper,
    replay: Option<Replay>,
}

/// A routing failure: the matched API, if any, and the status and message to answer with.
type Unroutable<'a> = (Option<&'a Api>, StatusCode, &'static str);

struct Serving {
    apis: Vec<Arc<Api>>,
    settings: Settings,
    limits: Limits,
}

impl Proxy {
    /// A proxy with the policy and the gates of `client`. A path in `upstream` is put before the
    /// path of each request.
    ///
    /// # Errors
    ///
    /// If `upstream` is not an `http` or `https` URL, or has a query or credentials.
    pub fn new(upstream: &str, client: Client) -> Result<Self, InvalidInput> {
        Ok(Self::for_apis([Api::new("", upstream, client)?]))
    }

    /// A proxy that serves each API under its name, and answers any other path with 404.
    pub fn for_apis(apis: impl IntoIterator<Item = Api>) -> Self {
        let keeper = Keeper { largest: 8 << 20, memory: Memory::default() };
        let settings = Settings { calls: Calls::new(16_384), keeper, replay: None };
        Self { apis: apis.into_iter().collect(), settings }
    }

    /// Whether the upstream is ZenRows, which may pass on, and charge for, its target's 429 or 503.
    pub fn zenrows(self, zenrows: bool) -> Self {
        Self { apis: self.apis.into_iter().map(|api| api.zenrows(zenrows)).collect(), ..self }
    }

    /// Makes every API's `Link` and `Location` headers name the proxy, and not only those of an API
    /// whose policy says so.
    pub fn rewrite_links(mut self) -> Self {
        self.apis.iter_mut().for_each(|api| api.rewrites_links = true);
        self
    }

    /// Finishes each request that has an `Idempotency-Key`, and keeps its answer there.
    pub fn replay(mut self, replay: Replay) -> Self {
        self.settings.replay = Some(replay);
        self
    }

    /// The calls that may be in progress, 16,384 by default. One more is answered with 503.
    pub fn calls(mut self, calls: Calls) -> Self {
        self.settings.calls = calls;
        self
    }

    /// The largest request body that is kept for a retry, 8 MiB by default. A larger one streams
    /// through and is sent once.
    pub fn replay_limit(mut self, bytes: usize) -> Self {
        self.settings.keeper.largest = bytes;
        self
    }

    /// The most that the kept bodies of over 64 KiB take together, 256 MiB by default. Beyond it,
    /// uploads wait.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.keeper.memory = Memory::new(bytes);
        self
    }

    /// Serves until `stop` is cancelled and the calls in progress have ended.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        self.start(listener, stop).await;
    }

    /// Not `async`, so that the server is compiled here and not in each crate that awaits it.
    fn start(self, listener: TcpListener, stop: CancellationToken) -> BoxFuture<'static, ()> {
        let Self { apis, settings } = self;
        let most_patient =
            apis.iter().map(|api| api.policy.clone()).max_by_key(|it| it.timeouts().headers);
        let limits =
            Limits::new(&settings.calls, &most_patient.unwrap_or_else(redial::Policy::standard));
        let replay = settings.replay.clone();
        let serving =
            Arc::new(Serving { apis: apis.into_iter().map(Arc::new).collect(), settings, limits });
        let listening = limits
            .keeping_header_case()
            .serve(listener, stop, move |request| serving.clone().respond(request));
        match replay {
            Some(replay) => Box::pin(replay.attend(listening)),
            None => listening,
        }
    }
}

/// Logs a call whose client leaves before the answer, which drops the future that was making it.
struct Unanswered<'a>(Option<(&'a Api, &'a Method, Instant)>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some((api, method, start)) = self.0 {
            tracing::info!(
                target: "redial",
                api = Some(api.name.as_str()).filter(|name| !name.is_empty()),
                method = method.as_str(),
                duration_ms = start.elapsed().as_millis() as u64,
                "client left",
            );
        }
    }
}

impl Serving {
    /// Not `async`, since such a future would hold the request twice while it waits.
    fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response<Holding<Payload, Option<Place>>>> {
        let (mut head, body) = request.into_parts();
        let (start, method) = (Instant::now(), head.method.clone());
        async move {
            let place = self.settings.calls.enter().map(Arc::new);
            let api = match self.route(&mut head) {
                Ok(api) => api,
                Err((api, status, why)) => {
                    return finish("", &method, start, Answer::refusal(api, status, why), place);
                }
            };
            let own = api.rewrites_links.then(|| links::own_origin(&head.headers));
            let mut unanswered = Unanswered(Some((api, &method, start)));
            let mut answer = match self.admit(body, place.as_ref()).await {
                Ok((body, place)) => self.call(api, Request::from_parts(head, body), place).await,
                Err((status, why)) => Answer::refusal(Some(api), status, why),
            };
            unanswered.0 = None;
            if let Some(own) = own {
                let (own, headers) = (format!("{own}/{}", api.name), answer.response.headers_mut());
                links::rewrite(headers, &api.upstream.url, own.trim_end_matches('/'));
            }
            finish(&api.name, &method, start, answer, place)
        }
    }

    /// Finds a request's API, and rewrites its URI to the upstream's, whatever host it names.
    fn route(&self, head: &mut Parts) -> Result<&Arc<Api>, Unroutable<'_>> {
        let only = self.apis.first().filter(|api| api.name.is_empty());
        let no_path = (
            only.map(Arc::as_ref),
            StatusCode::BAD_REQUEST,
            "this is a reverse proxy: ask it for a path",
        );
        let target = head
            .uri
            .path_and_query()
            .filter(|it| it.path().starts_with('/') && head.method != Method::CONNECT);
        let target = target.ok_or(no_path)?;
        if let Some(api) = only {
            head.uri = api.upstream.uri_for(target, target.as_str()).ok_or(no_path)?;
            return Ok(api);
        }
        let (name, rest) = mount::split(target.as_str());
        let unknown = (
            None,
            StatusCode::NOT_FOUND,
            "no API is served here; a path starts with the name of an [api] in the proxy's config",
        );
        let api = self.apis.iter().find(|api| api.name == name).ok_or(unknown)?;
        if mount::may_climb(target.path()) {
            return Err((
                Some(api),
                StatusCode::NOT_FOUND,
                "a path with .. in it could leave this API, so it is not served",
            ));
        }
        head.uri = api.upstream.uri_for(target, rest).ok_or(no_path)?;
        Ok(api)
    }

    /// Buffers the body of a request, if it got a permit. `Err` is the status and message to refuse
    /// with.
    async fn admit<'a>(
        &self,
        body: Incoming,
        place: Option<&'a Place>,
    ) -> Result<(Kept, &'a Place), (StatusCode, &'static str)> {
        let place = place.ok_or((StatusCode::SERVICE_UNAVAILABLE, "the proxy's queue is full"))?;
        if body.is_end_stream() {
            return Ok((Kept::default(), place));
        }
        match Box::pin(self.settings.keeper.read(body, self.limits.patience())).await {
            Ok(body) => Ok((body, place)),
            Err(Unread::Broken) => {
                Err((StatusCode::BAD_REQUEST, "the request's body did not arrive whole"))
            }
            Err(Unread::NoRoom) => Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "the proxy's memory for request bodies is full",
            )),
        }
    }

    fn call<'a>(
        &'a self,
        api: &'a Arc<Api>,
        request: Request<Kept>,
        place: &'a Place,
    ) -> impl Future<Output = Answer> {
        match self.settings.replay.as_ref().filter(|_| Replay::is_for(&request)) {
            Some(replay) => Either::Left(Box::pin(replay.answer(api, request, place))),
            None => Either::Right(api.clone().call(request)),
        }
    }
}

/// Logs the call, and adds its summary to the response.
fn finish(
    api: &str,
    method: &Method,
    start: Instant,
    Answer { mut response, summary }: Answer,
    place: Option<Place>,
) -> Response<Holding<Payload, Option<Place>>> {
    let id = request_id();
    tracing::info!(
        target: "redial",
        api = Some(api).filter(|name| !name.is_empty()),
        method = method.as_str(),
        status = response.status().as_u16(),
        fate = summary.fate.as_str(),
        worst_fate = summary.worst_fate.as_str(),
        attempts = summary.attempts,
        stop = summary.stop.map(|stop| stop.as_str()),
        duration_ms = start.elapsed().as_millis() as u64,
        held_ms = summary.held.as_millis() as u64,
        request_id = id.to_str().unwrap_or_default(),
        "call",
    );
    add_summary(response.headers_mut(), &summary, id);
    response.map(|body| Holding(body, place))
}
