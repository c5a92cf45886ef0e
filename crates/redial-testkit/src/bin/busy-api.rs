//! A limited API on loopback, for `interop/` and `bench/`.
//!
//! `busy-api WORKLOAD` prints its URL and serves until stdin closes. Its clock starts at the first
//! request. `/log` gives a line for each request so far: its time, its status and its call, which is
//! the `x-call` header or else the target. A workload may also be the name of a vendor, whose
//! refusals are all logged as 429. It bills a call with `x-drop: head` or `x-drop: body` and drops it there.

#![allow(clippy::unwrap_used, reason = "a test server that cannot work should fail the test")]

use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use redial_testkit::vendors::{self, Billed, Vendor};
use redial_testkit::{Hit, Limit, Limiter, Reply, Server};

struct Api {
    workload: String,
    vendor: Option<Box<dyn Vendor>>,
    limiter: Limiter,
    work: Duration,
    start: Option<Instant>,
    /// When each request in progress ends.
    ends: VecDeque<Duration>,
    refusals: HashMap<String, u32>,
    log: String,
}

impl Api {
    fn new(workload: String) -> Self {
        let (seconds, vendor) = (Duration::from_secs, vendors::named(&workload));
        let (limit, work_ms) = match workload.as_str() {
            "slots" | "stated-slots" => (Limit::Slots(10), 200),
            "bucket" => (Limit::Bucket(50.0, 10), 20),
            "window" => (Limit::Window(100, seconds(2)), 20),
            "outage" => (Limit::Outage(seconds(0), seconds(8)), 200),
            "flaky" => (Limit::Flaky(10), 500),
            "steady" => (Limit::Slots(u32::MAX), 200),
            "chaos" => (Limit::Slots(u32::MAX), 0),
            "hang" => (Limit::Slots(u32::MAX), 3_600_000),
            _ if vendor.is_some() => (Limit::Slots(u32::MAX), 0),
            other => panic!("there is no workload {other:?}"),
        };
        let (start, ends, refusals, log) = Default::default();
        Self {
            workload,
            vendor,
            limiter: Limiter::new(limit),
            work: Duration::from_millis(work_ms),
            start,
            ends,
            refusals,
            log,
        }
    }

    fn answer(&mut self, hit: &Hit) -> Reply {
        if hit.path() == "/log" {
            return Reply::ok(&self.log);
        }
        let now = hit.at - *self.start.get_or_insert(hit.at);
        while self.ends.pop_front_if(|end| *end <= now).is_some() {
            self.limiter.finish();
        }
        let call = hit.header("x-call").unwrap_or(&hit.target);
        let (status, reply) = match self.limiter.admit(now) {
            _ if let Some(vendor) = &mut self.vendor => match vendor.answer(hit) {
                Billed::Yes(reply) => match hit.header("x-drop") {
                    Some("head") => (200, Reply::close()),
                    Some(_) => (200, reply.cut_after(10)),
                    None => (200, reply),
                },
                Billed::No(reply) => (429, reply),
            },
            Ok(()) => {
                self.ends.push_back(now + self.work);
                self.success()
            }
            Err(wait) => self.refusal(call, wait),
        };
        writeln!(self.log, "{:.4} {status} {call}", now.as_secs_f64()).unwrap();
        if self.workload == "stated-slots" {
            reply.header("concurrency-limit", "10")
        } else {
            reply
        }
    }

    fn success(&self) -> (u16, Reply) {
        let delay = Duration::from_millis(fastrand::u64(..100));
        match fastrand::u8(..100) {
            _ if self.workload != "chaos" => (200, Reply::ok("{}").after(self.work)),
            0..3 => (429, Reply::status(429)),
            3..8 => (503, Reply::status(503).after(delay)),
            8..12 => (0, Reply::reset().after(delay)),
            12..15 => (200, Reply::ok([b'x'; 5000]).cut_after(100)),
            15..18 => (0, Reply::hang()),
            _ => (200, Reply::ok([b'x'; 5000]).after(delay)),
        }
    }

    fn refusal(&mut self, call: &str, wait: Duration) -> (u16, Reply) {
        // AWS's clients know throttling by this body.
        let throttled = Reply::status(429).body(r#"{"__type":"ThrottlingException"}"#);
        let times = self.refusals.entry(call.to_owned()).or_default();
        *times += 1;
        match self.limiter.limit {
            Limit::Flaky(_) if *times > 2 => (200, Reply::ok("{}").after(self.work)),
            Limit::Flaky(_) | Limit::Outage(..) => (503, Reply::status(503)),
            Limit::Window(..) => {
                (429, throttled.retry_after(wait.as_secs_f64().ceil().to_string()))
            }
            _ => (429, throttled),
        }
    }
}

fn main() {
    let api = Mutex::new(Api::new(std::env::args().nth(1).expect("name a workload")));
    let server = Server::answering(move |hit| api.lock().unwrap().answer(hit));
    println!("{}", server.url(""));
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
}
