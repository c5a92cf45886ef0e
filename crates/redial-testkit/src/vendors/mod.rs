//! Imitations of real APIs, after their documentation. Their limits are scaled down to seconds.

mod anthropic;
mod discord;
mod github;
mod openai;
mod zenrows;

use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

pub use self::anthropic::Anthropic;
pub use self::discord::Discord;
pub use self::github::GitHub;
pub use self::openai::OpenAi;
pub use self::zenrows::ZenRowsJobs;
use crate::{Hit, Reply};

/// An API with limits of its own.
pub trait Vendor: Send {
    /// Its answer to a request.
    fn answer(&mut self, hit: &Hit) -> Billed;
}

/// An answer, and whether the work was done.
#[derive(Clone, Debug)]
pub enum Billed {
    /// It was.
    Yes(Reply),
    /// It was not.
    No(Reply),
}

/// The imitation with this name, at its usual limits.
pub fn named(name: &str) -> Option<Box<dyn Vendor>> {
    Some(match name {
        "openai" => Box::new(OpenAi::new(50, 6000)),
        // For a limiter in front of it to be the only one.
        "openai-roomy" => Box::new(OpenAi::new(100_000, 100_000_000)),
        "anthropic" => Box::new(Anthropic::new(50, 0.1)),
        "github" => Box::new(GitHub::new(100, Duration::from_secs(2), 20)),
        "discord" => Box::new(Discord::new(Duration::from_secs(1))),
        "zenrows-jobs" => Box::new(ZenRowsJobs::default()),
        "zenrows-jobs-flaky" => Box::new(ZenRowsJobs::flaky()),
        _ => return None,
    })
}

/// A bucket that fills from empty in one second.
#[derive(Clone, Copy, Debug)]
struct Bucket {
    size: f64,
    /// When it is full again.
    full_at: Instant,
}

impl Bucket {
    fn new(size: u32, now: Instant) -> Self {
        Self { size: size.into(), full_at: now }
    }

    fn until_full(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now)
    }

    fn remaining(&self, now: Instant) -> u32 {
        (self.size * (1.0 - self.until_full(now).as_secs_f64()) + 1e-6) as u32
    }

    /// How long until it has `amount`, unless it has it now.
    fn shortfall(&self, amount: u32, now: Instant) -> Option<Duration> {
        let after = self.until_full(now) + Duration::from_secs_f64(f64::from(amount) / self.size);
        after.checked_sub(Duration::from_secs(1)).filter(|wait| wait.as_micros() > 1)
    }

    fn take(&mut self, amount: u32, now: Instant) {
        self.full_at =
            self.full_at.max(now) + Duration::from_secs_f64(f64::from(amount) / self.size);
    }
}

/// A window that opens with its first request.
#[derive(Clone, Copy, Debug)]
struct Window {
    remaining: u32,
    ends: SystemTime,
}

impl Window {
    /// Takes a request, if there is room for one.
    fn take(window: &mut Option<Self>, limit: u32, ends: SystemTime) -> (bool, Self) {
        window.take_if(|window| window.ends <= SystemTime::now());
        let window = window.get_or_insert(Self { remaining: limit, ends });
        let has_room = window.remaining > 0;
        window.remaining -= u32::from(has_room);
        (has_room, *window)
    }

    fn unix_reset(&self) -> Duration {
        self.ends.duration_since(SystemTime::UNIX_EPOCH).unwrap()
    }
}

fn json(status: u16, body: &Value) -> Reply {
    Reply::status(status).header("content-type", "application/json").body(body.to_string())
}

/// Server-sent events. Those that have a `type` are named by it.
fn events(events: &[Value], end: &str) -> Reply {
    let event = |data: &Value| {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n"));
        format!("{}data: {data}\n\n", name.unwrap_or_default())
    };
    Reply::ok(events.iter().map(event).collect::<String>() + end)
        .header("content-type", "text/event-stream")
}
