//! Any response headers give a wait within bounds, and a gate that can still decide.

#![no_main]

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue, StatusCode};
use redial_policy::{Decision, Gate, Policy, Progress, Queue, Rank, Verdict};

const NAMES: [&str; 19] = [
    "retry-after",
    "retry-after-ms",
    "date",
    "ratelimit",
    "ratelimit-remaining",
    "ratelimit-reset",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "concurrency-limit",
    "ratelimit-policy",
    "x-ratelimit-limit",
    "x-ratelimit-reset-after",
    "x-ratelimit-limit-requests",
    "x-ratelimit-remaining-requests",
    "x-ratelimit-reset-requests",
    "x-rate-limit-limit",
    "x-rate-limit-interval",
    "x-shopify-shop-api-call-limit",
    "x-should-retry",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut headers = HeaderMap::new();
    for (name, value) in data.split(|byte| *byte == b'\n').filter_map(<[u8]>::split_first) {
        if let Ok(value) = HeaderValue::from_bytes(value) {
            headers.append(NAMES[usize::from(*name) % NAMES.len()], value);
        }
    }
    let (policy, now, mut gate) = (Policy::standard(), SystemTime::now(), Gate::new());
    let mut queue = Queue::default();
    queue.first = true;
    for (second, status) in
        (0..).zip([StatusCode::OK, StatusCode::TOO_MANY_REQUESTS, StatusCode::OK])
    {
        let (outcome, at) =
            (policy.judge(status, &headers, Verdict::ByStatus, now), Duration::from_secs(second));
        if let Decision::Retry(wait) = policy.decide(&outcome, &Progress::new(), 1.0) {
            assert!((Duration::from_millis(250)..=policy.budget()).contains(&wait.duration));
        }
        let ticket = gate.sent(at, Rank::First);
        gate.answered(at, &ticket, &policy.signal(&outcome, &headers, now));
        gate.ended(true);
        gate.next(at, queue, policy.budget());
        gate.pause(at);
    }
});
