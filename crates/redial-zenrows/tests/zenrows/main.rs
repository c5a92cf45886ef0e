//! The ZenRows client against a scripted API.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod extract;
mod jobs;
mod requests;
mod retries;

use std::time::Duration;

use redial::{Client, Policy};
use redial_testkit::Server;
use redial_zenrows::{ZenRows, ZenRowsBuilder};

const PAGE: &str = "https://example.com/a?b=1&c=two words#part";

fn builder(base_url: &str) -> ZenRowsBuilder {
    let short = Duration::from_millis(10);
    let policy = Policy::zenrows().into_builder().min_wait(short).max_wait(short).build().unwrap();
    let builder = ZenRows::builder(" CANARY\n").base_url(base_url).policy(policy);
    let jobs = Policy::zenrows_jobs().into_builder().min_wait(short).max_wait(short);
    builder.jobs_policy(jobs.build().unwrap()).engine(Client::builder().system_proxy(false))
}

fn zenrows(server: &Server) -> ZenRows {
    builder(&server.url("/v1/")).build().unwrap()
}

/// The query of one hit as `name=value` words, without the page and the key.
fn options(server: &Server, hit: usize) -> String {
    let params = server.hits()[hit].params().into_iter();
    let options = params.filter(|(name, _)| name != "url" && name != "apikey");
    options.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}
