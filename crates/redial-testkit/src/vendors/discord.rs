use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{Billed, Vendor, Window, json};
use crate::Hit;

const IN_A_CHANNEL: u32 = 5;
const A_SECOND: u32 = 50;

/// Messages, with one bucket that is counted apart for each channel, and a limit over all of them.
#[derive(Debug)]
pub struct Discord {
    window: Duration,
    channels: HashMap<String, Option<Window>>,
    global: Option<Window>,
}

impl Discord {
    /// With five messages to a channel in each `window`.
    pub fn new(window: Duration) -> Self {
        Self { window, channels: HashMap::new(), global: None }
    }
}

impl Vendor for Discord {
    fn answer(&mut self, hit: &Hit) -> Billed {
        let now = SystemTime::now();
        let left = |window: Window| {
            window.ends.duration_since(now).unwrap_or_default().as_secs_f64() + 0.001
        };
        let refusal = |window, scope| {
            let body = json!({ "message": "You are being rate limited.", "retry_after": left(window), "global": scope == "global" });
            json(429, &body)
                .retry_after(left(window).ceil().to_string())
                .header("x-ratelimit-scope", scope)
        };
        if let (false, global) =
            Window::take(&mut self.global, A_SECOND, now + Duration::from_secs(1))
        {
            return Billed::No(refusal(global, "global").header("x-ratelimit-global", "true"));
        }

        let channel =
            hit.path().split('/').skip_while(|it| *it != "channels").nth(1).unwrap_or_default();
        let (has_room, window) = Window::take(
            self.channels.entry(channel.into()).or_default(),
            IN_A_CHANNEL,
            now + self.window,
        );
        let reply =
            if has_room { json(200, &json!({ "id": hit.index })) } else { refusal(window, "user") };
        let reply = reply
            .header("x-ratelimit-limit", IN_A_CHANNEL.to_string())
            .header("x-ratelimit-remaining", window.remaining.to_string())
            .header("x-ratelimit-reset", format!("{:.3}", window.unix_reset().as_secs_f64()))
            .header("x-ratelimit-reset-after", format!("{:.3}", left(window)))
            .header("x-ratelimit-bucket", "abcd1234");
        if has_room { Billed::Yes(reply) } else { Billed::No(reply) }
    }
}
