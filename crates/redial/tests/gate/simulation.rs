//! The real loop and gate against a modelled server, in virtual time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream;
use http::Request;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use redial::{Bytes, Client, Cost, Policies, Policy, RetryLayer};
use redial_testkit::Limit;
use tokio::time::{Instant, advance, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::scenario::{Call, Quirk, Scenario};
use crate::server::Server;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    /// Of the calls that can be served at all.
    pub(crate) served: f64,
    pub(crate) requests_per_call: f64,
    /// From the first request to the last, over the same for a client that knows the server.
    pub(crate) time: f64,
}

impl Score {
    pub(crate) fn meets(&self, served: f64, requests_per_call: f64, time: f64) -> bool {
        self.served >= served && self.requests_per_call <= requests_per_call && self.time <= time
    }
}

impl Scenario {
    pub(crate) fn run(&self) -> Score {
        fastrand::seed(self.seed);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let server = Arc::new(Mutex::new(Server::new(self)));
        let served = runtime.unwrap().block_on(self.make_calls(&server));

        let server = server.lock().unwrap();
        Score {
            served: served as f64 / self.servable().count() as f64,
            requests_per_call: server.requests as f64 / self.calls as f64,
            time: server.last_request.div_duration_f64(Server::ideal_time(self)),
        }
    }

    /// Returns how many were served.
    async fn make_calls(&self, server: &Arc<Mutex<Server>>) -> usize {
        if let Quirk::LateTimers(longest) = self.quirk {
            tokio::spawn(stand_still_now_and_then(longest));
        }
        let Self { quirk, round_trip, jitter, .. } = *self;
        let (start, server) = (Instant::now(), server.clone());
        let service = service_fn(move |request: Request<Call>| {
            let server = server.clone();
            async move {
                if !jitter.is_zero() {
                    sleep(Duration::from_millis(fastrand::u64(..=jitter.as_millis() as u64))).await;
                }
                let (head, busy) = server.lock().unwrap().receive(start.elapsed(), *request.body());
                let streaming = if quirk == Quirk::Streams { busy } else { Duration::ZERO };
                sleep(busy - streaming + round_trip).await;
                let body = stream::once(async move {
                    sleep(streaming).await;
                    Ok::<_, Infallible>(Frame::data(Bytes::new()))
                });
                Ok::<_, Infallible>(head.body(StreamBody::new(body)).unwrap())
            }
        });

        let lists = if self.is_bulk { self.clients } else { 1 };
        let list = |first| (first..self.calls).step_by(lists).map(|it| self.call(it)).collect();
        let lists: Vec<Arc<Mutex<VecDeque<_>>>> =
            (0..lists).map(|first| Arc::new(Mutex::new(list(first)))).collect();
        let clients: Vec<_> = (0..self.clients as u32)
            .zip(lists.iter().cycle())
            .map(|(nth, calls)| (self.client(), calls, nth * self.lateness))
            .collect();
        let workers =
            if self.is_bulk { 2 * self.concurrency * self.clients } else { self.concurrency };
        let workers = clients.iter().cycle().take(workers).map(|&(ref client, calls, lateness)| {
            let (service, calls) =
                (RetryLayer::new(client.clone()).layer(service.clone()), Arc::clone(calls));
            tokio::spawn(async move {
                if !lateness.is_zero() {
                    sleep(lateness).await;
                }
                let (mut served, next_call) = (0, || calls.lock().unwrap().pop_front());
                while let Some(call) = next_call() {
                    let answer = service.clone().oneshot(request(call, quirk)).await;
                    if let Some(response) = answer.ok().filter(|it| it.status() == 200) {
                        served += usize::from(response.collect().await.is_ok());
                    }
                }
                served
            })
        });
        join_all(workers).await.into_iter().map(Result::unwrap).sum()
    }

    fn client(&self) -> Client {
        let (client, policy) = (Client::builder(), Policy::standard().into_builder());
        let client = if self.is_bulk { client.concurrency(self.concurrency) } else { client };
        let declared =
            |rate: String| policy.clone().rates([rate.parse().unwrap()]).build().unwrap();
        let client = match (self.quirk, self.limit) {
            (Quirk::Declared, Limit::Bucket(rate, _)) => {
                client.policy(declared(format!("{rate}/s")))
            }
            _ if let Some(vendor) = self.vendor => {
                client.policies(Policies::built_in().always(vendor).unwrap())
            }
            (Quirk::Queues(timeout), _) => client.policy(policy.timeout(timeout).build().unwrap()),
            _ => match self.retries {
                Some(retries) => client.policy(policy.retries(retries).build().unwrap()),
                None => client,
            },
        };
        client.build().unwrap()
    }
}

fn request(call: Call, quirk: Quirk) -> Request<Call> {
    let branch = if call.is_limited { "search" } else { "items" };
    let request = Request::get(format!("/{branch}/{}", call.number));
    let request = match quirk {
        Quirk::StatesTokens(_) => request.extension(Cost(call.cost.into())),
        _ => request,
    };
    request.body(call).unwrap()
}

/// Every timer that falls in a standstill fires at its end. They take a fifth of the time.
async fn stand_still_now_and_then(longest: Duration) {
    loop {
        sleep(longest.mul_f64(4.0 * fastrand::f64())).await;
        advance(longest.mul_f64(fastrand::f64())).await;
    }
}
