use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Billed, Bucket, Vendor, events, json};
use crate::Hit;

const WORK: Duration = Duration::from_millis(100);

/// Chat completions, with a bucket of requests and one of tokens for each model. A request counts
/// a token for each four bytes, and its `max_tokens`. The key `sk-spent` has no credit.
#[derive(Debug)]
pub struct OpenAi {
    limits: [u32; 2],
    models: HashMap<String, [Bucket; 2]>,
}

impl OpenAi {
    /// With so many requests and tokens a second.
    pub fn new(requests: u32, tokens: u32) -> Self {
        Self { limits: [requests, tokens], models: HashMap::new() }
    }
}

impl Vendor for OpenAi {
    fn answer(&mut self, hit: &Hit) -> Billed {
        let error = |kind: &str, code: &str, message: String| {
            json(
                429,
                &json!({ "error": { "message": message, "type": kind, "param": null, "code": code } }),
            )
        };
        if hit.header("authorization") == Some("Bearer sk-spent") {
            return Billed::No(error(
                "insufficient_quota",
                "insufficient_quota",
                "No credit is left.".into(),
            ));
        }
        let request: Value = serde_json::from_slice(&hit.body).unwrap_or_default();
        let model = request["model"].as_str().unwrap_or_default();
        let tokens =
            hit.body.len() as u32 / 4 + request["max_tokens"].as_u64().unwrap_or(16) as u32;
        let new = || self.limits.map(|limit| Bucket::new(limit, hit.at));
        let buckets = self.models.entry(model.into()).or_insert_with(new);

        let waits = (buckets[0].shortfall(1, hit.at), buckets[1].shortfall(tokens, hit.at));
        let refusal = |unit: &str, wait: Duration| {
            let message = format!(
                "Rate limit reached for {model} on {unit}. Please try again in {}ms.",
                wait.as_millis() + 1
            );
            error(unit, "rate_limit_exceeded", message)
        };
        let mut reply = match waits {
            (Some(wait), _) => refusal("requests", wait)
                .header("retry-after-ms", (wait.as_millis() + 1).to_string()),
            // Often there are only the quota's headers.
            (_, Some(wait)) => refusal("tokens", wait),
            (None, None) => {
                buckets[0].take(1, hit.at);
                buckets[1].take(tokens, hit.at);
                completion(&request, tokens).after(WORK)
            }
        };
        for ((unit, bucket), limit) in ["requests", "tokens"].iter().zip(buckets).zip(self.limits) {
            reply = reply
                .header(&format!("x-ratelimit-limit-{unit}"), limit.to_string())
                .header(
                    &format!("x-ratelimit-remaining-{unit}"),
                    bucket.remaining(hit.at).to_string(),
                )
                .header(
                    &format!("x-ratelimit-reset-{unit}"),
                    format!("{}ms", bucket.until_full(hit.at).as_millis()),
                );
        }
        if waits == (None, None) { Billed::Yes(reply) } else { Billed::No(reply) }
    }
}

fn completion(request: &Value, tokens: u32) -> crate::Reply {
    let with = |object: &str, choice: Value| json!({ "id": "chatcmpl-1", "object": object, "created": 0, "model": request["model"], "choices": [choice] });
    if request["stream"] == true {
        let chunk = |text| {
            with("chat.completion.chunk", json!({ "index": 0, "delta": { "content": text } }))
        };
        return events(&["Hel", "lo"].map(chunk), "data: [DONE]\n\n");
    }
    let message = json!({ "role": "assistant", "content": "Hello" });
    let mut body =
        with("chat.completion", json!({ "index": 0, "message": message, "finish_reason": "stop" }));
    body["usage"] =
        json!({ "prompt_tokens": tokens - 1, "completion_tokens": 1, "total_tokens": tokens });
    json(200, &body)
}
