//! A scripted API behind the real loop and gates, in virtual time.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use http::{Request, Response};
use redial::{Client, Fate, Report, RetryLayer};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

/// A status, a header or none, and the milliseconds that it takes. More headers may follow
/// on new lines in the value.
pub(crate) type Answer = (u16, Option<(&'static str, String)>, u64);

/// Answers by the request's number, its URI and the time in milliseconds.
type Script = dyn Fn(usize, &str, u64) -> Answer + Send + Sync;

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) client: Client,
    script: Arc<Script>,
    hits: Arc<Mutex<Vec<u64>>>,
    start: Instant,
}

impl Api {
    pub(crate) fn new(script: impl Fn(usize, &str, u64) -> Answer + Send + Sync + 'static) -> Self {
        fastrand::seed(1);
        Self {
            client: Client::new(),
            script: Arc::new(script),
            hits: Arc::default(),
            start: Instant::now(),
        }
    }

    pub(crate) fn with(self, client: redial::ClientBuilder) -> Self {
        Self { client: client.build().unwrap(), ..self }
    }

    pub(crate) fn now(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    pub(crate) fn hits(&self) -> Vec<u64> {
        self.hits.lock().unwrap().clone()
    }

    pub(crate) fn send(&self, request: http::request::Builder) -> JoinHandle<Report> {
        let api = self.clone();
        let service = service_fn(move |request: Request<()>| {
            let mut hits = api.hits.lock().unwrap();
            let (status, header, takes) =
                (api.script)(hits.len(), &request.uri().to_string(), api.now());
            hits.push(api.now());
            let lines = header.map(|(name, value)| format!("{name}: {value}")).unwrap_or_default();
            let headers = lines.lines().filter_map(|line| line.split_once(": "));
            let response =
                headers.fold(Response::builder(), |it, (name, value)| it.header(name, value));
            async move {
                sleep(Duration::from_millis(takes)).await;
                Ok::<_, Infallible>(response.status(status).body(String::new()).unwrap())
            }
        });
        let call =
            RetryLayer::new(self.client.clone()).layer(service).oneshot(request.body(()).unwrap());
        tokio::spawn(async {
            call.await.map_or_else(
                |it| it.report().clone(),
                |it| it.extensions().get::<Report>().unwrap().clone(),
            )
        })
    }

    pub(crate) fn call(&self, uri: &str) -> JoinHandle<Report> {
        self.send(Request::get(uri))
    }

    pub(crate) async fn calls(&self, uri: &str, count: usize) -> Vec<Report> {
        join_all((0..count).map(|_| self.call(uri))).await.into_iter().map(Result::unwrap).collect()
    }
}

pub(crate) fn retry_after(seconds: u64) -> Answer {
    (429, Some(("retry-after", seconds.to_string())), 1)
}

pub(crate) fn all_served(reports: &[Report]) -> bool {
    reports.iter().all(|report| report.fate() == Fate::Served)
}

pub(crate) async fn pass(ms: u64) {
    sleep(Duration::from_millis(ms)).await;
}
