//! ZenRows' Batch, Crawl, preparation and usage, under `/v1`.
//!
//! A word in a URL scripts its job. A job ends at its first poll, but with `slow` at its second and
//! with `endless` never. With `poor` it runs out of credits. A task with `broken` fails in its first
//! run, one with `rejected` is not accepted, and one with `pdf` is binary. `/requests` lists what
//! was asked so far.

mod batch;
mod crawl;
mod domains;

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Billed, Vendor, json};
use crate::{Hit, Reply};

const TIME: &str = "2026-01-01T00:00:00Z";
const MOST_ACTIVE_JOBS: usize = 3;

/// The jobs of one account.
#[derive(Debug, Default)]
pub struct ZenRowsJobs {
    batches: batch::Batches,
    crawls: crawl::Crawls,
    domains: domains::Domains,
    /// For each idempotency key, its request and the answer.
    replays: HashMap<String, (String, Vec<u8>, Reply)>,
    /// How often each request has come, if it is flaky.
    tries: Option<HashMap<String, u32>>,
    requests: Vec<Value>,
}

impl ZenRowsJobs {
    /// One that does each request's work and drops its connection, then answers it with a 503,
    /// and from then on works.
    pub fn flaky() -> Self {
        Self { tries: Some(HashMap::new()), ..Self::default() }
    }

    fn once_for_each_key(&mut self, hit: &Hit) -> Reply {
        let Some(key) = hit.header("idempotency-key") else { return self.route(hit) };
        match self.replays.get(key) {
            Some((target, body, reply)) if (target, body) == (&hit.target, &hit.body) => {
                reply.clone()
            }
            Some(_) => problem(409, "idempotency_key_conflict"),
            None => {
                let reply = self.route(hit);
                if reply.status < 300 {
                    self.replays
                        .insert(key.into(), (hit.target.clone(), hit.body.clone(), reply.clone()));
                }
                reply
            }
        }
    }

    fn route(&mut self, hit: &Hit) -> Reply {
        let path: Vec<_> = hit.path().split('/').skip(1).collect();
        let is_full = self.batches.active() + self.crawls.active() >= MOST_ACTIVE_JOBS;
        match (hit.method.as_str(), &path[..]) {
            _ if hit.header("x-api-key").is_none_or(|key| key == "bad") => {
                problem(401, "unauthenticated")
            }
            ("POST", ["v1", "jobs"]) if is_full => problem(429, "quota_exceeded"),
            ("POST", ["v1", "crawls"]) if is_full => {
                problem(429, "too_many_crawls").retry_after("30")
            }
            (method, ["v1", "jobs", rest @ ..]) => self.batches.answer(method, rest, hit),
            (method, ["v1", "crawls", rest @ ..]) => self.crawls.answer(method, rest, hit),
            (method, ["v1", "extract", "prepared-domains", rest @ ..]) => {
                self.domains.answer(method, rest, hit)
            }
            ("GET", ["v1", "subscriptions", "self", "details"]) => {
                json(200, &json!({ "period_ends_at": TIME, "api_key": { "caps": [] } }))
            }
            _ => problem(404, "not_found"),
        }
    }
}

impl Vendor for ZenRowsJobs {
    fn answer(&mut self, hit: &Hit) -> Billed {
        if hit.path() == "/requests" {
            return Billed::Yes(json(200, &json!(self.requests)));
        }
        let headers: HashMap<_, _> = hit.headers.iter().cloned().collect();
        let request = json!({ "method": hit.method, "target": hit.target, "headers": headers, "body": body_of(hit) });
        self.requests.push(request);
        let name = format!("{} {}", hit.method, hit.target);
        let tries =
            self.tries.as_mut().map(|all| *all.entry(name).and_modify(|it| *it += 1).or_insert(1));
        match tries {
            Some(1) => {
                let _ = self.once_for_each_key(hit);
                Billed::Yes(Reply::close())
            }
            Some(2) => Billed::No(problem(503, "unavailable")),
            _ => Billed::Yes(self.once_for_each_key(hit)),
        }
    }
}

/// How many polls a job of these URLs is still running for.
fn polls_of(urls: &str) -> u32 {
    if urls.contains("endless") { u32::MAX } else { urls.contains("slow").into() }
}

/// A page and the cursor after it. Pages hold two items, none, one and three, in turn.
fn uneven_page(items: Vec<Value>, hit: &Hit) -> (Vec<Value>, Option<String>) {
    let sizes = || [2, 0, 1, 3].into_iter().cycle();
    let number = cursor_of(hit);
    let (start, end): (usize, usize) = (sizes().take(number).sum(), sizes().take(number + 1).sum());
    let next = (end < items.len()).then(|| (number + 1).to_string());
    (items.into_iter().take(end).skip(start).collect(), next)
}

fn cursor_of(hit: &Hit) -> usize {
    hit.param("cursor").and_then(|it| it.parse().ok()).unwrap_or(0)
}

fn number_in(id: &str, prefix: &str) -> Option<usize> {
    id.strip_prefix(prefix)?.parse().ok()
}

fn body_of(hit: &Hit) -> Value {
    serde_json::from_slice(&hit.body).unwrap_or_default()
}

fn problem_body(status: u16, code: &str) -> Value {
    let (kind, title) =
        (format!("https://docs.zenrows.com/problems/{code}"), code.replace('_', " "));
    json!({ "type": kind, "title": title, "status": status, "code": code })
}

fn problem(status: u16, code: &str) -> Reply {
    let body = problem_body(status, code).to_string();
    Reply::status(status).header("content-type", "application/problem+json").body(body)
}
