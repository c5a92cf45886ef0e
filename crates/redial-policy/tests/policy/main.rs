//! The policy's rules, with no clock and no socket.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod conformance;
mod decisions;
mod files;
mod gate;
mod hints;
mod judgements;
mod properties;
mod rates;
mod settings;
mod vendors;

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use redial_policy::{Decision, Outcome, Policy, Progress, Verdict};

/// Sun, 06 Nov 1994 08:49:37 GMT
fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(784_111_777)
}

fn headers(lines: &[(&'static str, &str)]) -> HeaderMap {
    let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).unwrap();
    lines.iter().map(|(name, text)| (HeaderName::from_static(name), value(text))).collect()
}

fn answer(policy: &Policy, status: u16, lines: &[(&'static str, &str)]) -> Outcome {
    policy.judge(StatusCode::from_u16(status).unwrap(), &headers(lines), Verdict::ByStatus, now())
}

fn wait_ms(policy: &Policy, outcome: &Outcome, retries: u32, random: f64) -> u128 {
    let mut progress = Progress::new();
    progress.retries = retries;
    match policy.decide(outcome, &progress, random) {
        Decision::Retry(wait) => wait.duration.as_millis(),
        Decision::Stop(stop) => panic!("stopped: {stop}"),
    }
}
