use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::{Billed, Vendor, Window, json};
use crate::{Hit, Reply};

const WORK: Duration = Duration::from_millis(50);

/// How long the secondary limit turns every request away, once it has been passed.
const PENALTY: Duration = Duration::from_secs(1);

/// How many pages a repository's issues have, with one on each.
const PAGES: u32 = 10;

/// REST and GraphQL, with a quota each for `core`, `search` and `graphql`, and a secondary limit on
/// requests at once.
#[derive(Debug)]
pub struct GitHub {
    quota: u32,
    window: Duration,
    at_once: usize,
    resources: HashMap<&'static str, Option<Window>>,
    /// When each request in progress ends.
    working: VecDeque<Instant>,
    penalty_ends: Option<Instant>,
}

impl GitHub {
    /// With this quota for each resource in each window, and so many requests at once.
    pub fn new(quota: u32, window: Duration, at_once: usize) -> Self {
        let (resources, working, penalty_ends) = Default::default();
        Self { quota, window, at_once, resources, working, penalty_ends }
    }
}

impl Vendor for GitHub {
    fn answer(&mut self, hit: &Hit) -> Billed {
        let resource = match hit.path().split('/').nth(1) {
            Some("graphql") => "graphql",
            Some("search") => "search",
            _ => "core",
        };
        while self.working.pop_front_if(|end| *end <= hit.at).is_some() {}
        self.penalty_ends.take_if(|end| *end <= hit.at);
        if self.working.len() >= self.at_once {
            self.penalty_ends.get_or_insert(hit.at + PENALTY);
        }

        // Resets are whole seconds.
        let ends =
            (SystemTime::now() + self.window).duration_since(SystemTime::UNIX_EPOCH).unwrap();
        let ends = SystemTime::UNIX_EPOCH + Duration::from_secs(ends.as_secs());
        let stored = self.resources.entry(resource).or_default();
        let counted = if self.penalty_ends.is_some() { &mut stored.clone() } else { stored };
        let (has_room, window) = Window::take(counted, self.quota, ends);

        let spent = "API rate limit exceeded for user ID 1.";
        let (reply, billed): (_, fn(_) -> _) = match resource {
            _ if self.penalty_ends.is_some() => {
                let body = json!({ "message": "You have exceeded a secondary rate limit." });
                (json(403, &body).retry_after(PENALTY.as_secs().to_string()), Billed::No)
            }
            _ if has_room => {
                self.working.push_back(hit.at + WORK);
                (page(hit).after(WORK), Billed::Yes)
            }
            "graphql" => (
                json(200, &json!({ "errors": [{ "type": "RATE_LIMITED", "message": spent }] })),
                Billed::No,
            ),
            _ => (json(403, &json!({ "message": spent })), Billed::No),
        };
        billed(
            reply
                .header("x-ratelimit-limit", self.quota.to_string())
                .header("x-ratelimit-remaining", window.remaining.to_string())
                .header("x-ratelimit-reset", window.unix_reset().as_secs().to_string())
                .header("x-ratelimit-resource", resource),
        )
    }
}

fn page(hit: &Hit) -> Reply {
    if !hit.path().ends_with("/issues") {
        return json(200, &json!({ "data": { "id": hit.index } }));
    }
    let number = hit.param("page").and_then(|page| page.parse().ok()).unwrap_or(1);
    let address = format!("http://{}{}", hit.header("host").unwrap_or_default(), hit.path());
    let reply = json(200, &json!([{ "number": number, "url": format!("{address}/{number}") }]));
    let next = format!(
        r#"<{address}?page={}>; rel="next", <{address}?page={PAGES}>; rel="last""#,
        number + 1
    );
    if number < PAGES { reply.header("link", next) } else { reply }
}
