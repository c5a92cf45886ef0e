//! The client against real sockets, where a fate depends on one.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod adapters;
mod bodies;
mod cancelling;
mod downloads;
mod exact;
mod fates;
mod framing;
mod public;
mod redirects;
mod secrets;
mod vendors;

use std::time::Duration;

use redial::{Client, ClientBuilder, Fate, Policy, PolicyBuilder, Report};

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// The preset with two retries and back-offs too short to slow a test down.
fn quick(preset: Policy) -> PolicyBuilder {
    preset.into_builder().retries(2).min_wait(ms(20)).max_wait(ms(20))
}

fn builder(policy: PolicyBuilder) -> ClientBuilder {
    let builder = Client::builder().policy(policy.build().unwrap()).system_proxy(false);
    builder.root_certificates(redial_testkit::root_certificate())
}

fn client() -> Client {
    builder(quick(Policy::standard())).build().unwrap()
}

fn fates(report: &Report) -> Vec<Fate> {
    report.attempts().iter().map(|attempt| attempt.fate).collect()
}

/// Lets the runtime go on closing connections while it waits.
async fn eventually(what: &str, condition: impl FnMut() -> bool) {
    tokio::task::block_in_place(|| redial_testkit::eventually(what, condition));
}
