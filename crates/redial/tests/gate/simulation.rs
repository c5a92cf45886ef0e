//! The real loop and gate against a modelled server, in virtual time.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use http::{Request, Response};
use redial::{Client, RetryLayer};
use redial_testkit::{Limit, Limiter};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) seed: u64,
    pub(crate) limit: Limit,
    /// The limit once half of the calls have been served.
    pub(crate) later_limit: Option<Limit>,
    pub(crate) status: u16,
    pub(crate) retry_after: bool,
    pub(crate) states_slots: bool,
    /// The share of requests that are refused at random.
    pub(crate) noise: f64,
    pub(crate) mean_work: Duration,
    /// Whether the time of work is Pareto-distributed, or always the same.
    pub(crate) heavy_tail: bool,
    pub(crate) round_trip: Duration,
    pub(crate) calls: usize,
    /// Workers that each make one call after another.
    pub(crate) concurrency: usize,
    /// How many clients share the workers. Each has a gate of its own.
    pub(crate) clients: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub(crate) served: f64,
    pub(crate) requests_per_call: f64,
    /// From the first request to the last, over the same for a client that knows the server.
    pub(crate) time: f64,
}

struct Server {
    scenario: Scenario,
    limiter: Limiter,
    start: Instant,
    served: usize,
    requests: usize,
    last_request: Duration,
}

impl Scenario {
    pub(crate) fn new(limit: Limit, status: u16, work_ms: u64) -> Self {
        Self {
            seed: 1,
            limit,
            later_limit: None,
            status,
            retry_after: false,
            states_slots: false,
            noise: 0.0,
            mean_work: Duration::from_millis(work_ms),
            heavy_tail: false,
            round_trip: Duration::ZERO,
            calls: 500,
            concurrency: 50,
            clients: 1,
        }
    }

    pub(crate) fn run(&self) -> Score {
        fastrand::seed(self.seed);
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let server = Arc::new(Mutex::new(Server::new(self)));
            let clients: Vec<_> = (0..self.clients).map(|_| Client::new()).collect();
            let left = Arc::new(Mutex::new(0..self.calls));
            let workers = clients.iter().cycle().take(self.concurrency).map(|client| {
                let (server, left) = (server.clone(), left.clone());
                let service = service_fn(move |_: Request<()>| answer(server.clone()));
                let service = RetryLayer::new(client.clone()).layer(service);
                tokio::spawn(async move {
                    while left.lock().unwrap().next().is_some() {
                        drop(service.clone().oneshot(Request::new(())).await);
                    }
                })
            });
            join_all(workers).await.into_iter().for_each(Result::unwrap);

            let server = server.lock().unwrap();
            Score {
                served: server.served as f64 / self.calls as f64,
                requests_per_call: server.requests as f64 / self.calls as f64,
                time: server.last_request.div_duration_f64(self.ideal_time()),
            }
        })
    }

    /// When the last request goes if each goes at the first moment that the server would take it.
    pub(crate) fn ideal_time(&self) -> Duration {
        use std::cmp::Reverse;
        type Times = std::collections::BinaryHeap<Reverse<Duration>>;
        let mut server = Server::new(self);
        let mut workers: Times = vec![Reverse(Duration::ZERO); self.concurrency].into();
        let (mut working, mut now) = (Times::new(), Duration::ZERO);
        while server.served < self.calls {
            now = now.max(workers.pop().unwrap().0);
            let work = loop {
                while working.peek().is_some_and(|end| end.0 <= now) {
                    working.pop();
                    server.limiter.finish();
                }
                match (server.admit(now), server.limiter.limit) {
                    (Ok(work), _) => break work,
                    (Err(_), Limit::Slots(_)) => now = working.peek().unwrap().0,
                    (Err(wait), _) => now += wait + Duration::from_nanos(1),
                }
            };
            // A slot is of no use to a client until it has heard that the slot is free.
            working.push(Reverse(now + work + self.round_trip));
            workers.push(Reverse(now + work + self.round_trip));
        }
        now
    }
}

impl Server {
    fn new(scenario: &Scenario) -> Self {
        let (scenario, limiter) = (scenario.clone(), Limiter::new(scenario.limit));
        Self {
            scenario,
            limiter,
            start: Instant::now(),
            served: 0,
            requests: 0,
            last_request: Duration::ZERO,
        }
    }

    /// How long the work takes, or how long the client should stay away.
    fn admit(&mut self, now: Duration) -> Result<Duration, Duration> {
        let Scenario { seed, later_limit, calls, mean_work, heavy_tail, .. } = self.scenario;
        if let Some(limit) = later_limit.filter(|_| self.served >= calls / 2) {
            self.limiter.limit = limit;
        }
        self.limiter.admit(now)?;
        self.served += 1;
        let random = fastrand::Rng::with_seed(seed << 32 | self.served as u64).f64();
        let work =
            if heavy_tail { mean_work.mul_f64(0.5 / random.max(1e-6).sqrt()) } else { mean_work };
        Ok(Duration::from_millis(work.as_millis().clamp(1, 55_000) as u64))
    }

    fn receive(&mut self) -> (Response<String>, Option<Duration>) {
        self.last_request = self.start.elapsed();
        self.requests += 1;
        let mut response = Response::builder();
        if let (Limit::Slots(slots), true) = (self.limiter.limit, self.scenario.states_slots) {
            response = response.header("concurrency-limit", slots);
        }
        if fastrand::f64() < self.scenario.noise {
            return (response.status(self.scenario.status).body(String::new()).unwrap(), None);
        }
        let admitted = self.admit(self.last_request);
        if let Err(wait) = admitted {
            response = response.status(self.scenario.status);
            if self.scenario.retry_after {
                response =
                    response.header("retry-after", wait.as_secs_f64().ceil().max(1.0) as u64);
            }
        }
        (response.body(String::new()).unwrap(), admitted.ok())
    }
}

async fn answer(server: Arc<Mutex<Server>>) -> Result<Response<String>, Infallible> {
    let round_trip = server.lock().unwrap().scenario.round_trip;
    let (response, work) = server.lock().unwrap().receive();
    if let Some(work) = work {
        sleep(work).await;
        server.lock().unwrap().limiter.finish();
    }
    sleep(round_trip).await;
    Ok(response)
}
