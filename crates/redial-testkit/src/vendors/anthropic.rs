use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Billed, Bucket, Vendor, events, json};
use crate::{Hit, Reply};

const WORK: Duration = Duration::from_millis(100);

/// Messages, with a bucket of requests for each model. Some requests find it overloaded.
#[derive(Debug)]
pub struct Anthropic {
    requests: u32,
    overloaded: f64,
    random: Rng,
    models: HashMap<String, Bucket>,
}

impl Anthropic {
    /// With so many requests a second, and this share of 529s.
    pub fn new(requests: u32, overloaded: f64) -> Self {
        Self { requests, overloaded, random: Rng::with_seed(1), models: HashMap::new() }
    }
}

impl Vendor for Anthropic {
    fn answer(&mut self, hit: &Hit) -> Billed {
        let error = |status, kind: &str| {
            let body = json!({ "type": "error", "error": { "type": kind, "message": "Not now." } });
            json(status, &body).header("x-should-retry", "true")
        };
        if self.random.f64() < self.overloaded {
            return Billed::No(error(529, "overloaded_error"));
        }
        let request: Value = serde_json::from_slice(&hit.body).unwrap_or_default();
        let model = request["model"].as_str().unwrap_or_default();
        let bucket = self.models.entry(model.into()).or_insert(Bucket::new(self.requests, hit.at));

        let wait = bucket.shortfall(1, hit.at);
        let reply = match wait {
            Some(wait) => {
                error(429, "rate_limit_error").retry_after(wait.as_secs_f64().ceil().to_string())
            }
            None => {
                bucket.take(1, hit.at);
                message(&request).after(WORK)
            }
        };
        // Its times are whole seconds, so they are rounded up.
        let full = SystemTime::now() + bucket.until_full(hit.at) + Duration::from_millis(999);
        let reply = reply
            .header("anthropic-ratelimit-requests-limit", self.requests.to_string())
            .header("anthropic-ratelimit-requests-remaining", bucket.remaining(hit.at).to_string())
            .header(
                "anthropic-ratelimit-requests-reset",
                humantime::format_rfc3339_seconds(full).to_string(),
            );
        if wait.is_none() { Billed::Yes(reply) } else { Billed::No(reply) }
    }
}

fn message(request: &Value) -> Reply {
    let (text, usage) = (
        |text| json!({ "type": "text", "text": text }),
        json!({ "input_tokens": 9, "output_tokens": 1 }),
    );
    let with = |content: Value| json!({ "id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": content, "usage": usage });
    if request["stream"] != true {
        return json(200, &with(json!([text("Hello")])));
    }
    let stream = [
        json!({ "type": "message_start", "message": with(json!([])) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": text("") }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "Hello" } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    events(&stream, "")
}
