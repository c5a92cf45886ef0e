//! Scenarios drawn at random from a seed.

use std::time::Duration;

use fastrand::Rng;
use redial_testkit::Limit;

use crate::scenario::{Quirk, Scenario};
use crate::server::Server;

/// Turns a steady textbook scenario into one of a kind, unless its limit does not suit that.
type Twist = fn(Scenario, &mut Rng) -> Option<Scenario>;

/// The kinds of server that the textbook leaves out.
pub(crate) const KINDS: [(&str, Twist); 17] = [
    ("declared rate", |it, _| {
        let Limit::Bucket(rate, burst) = it.limit else { return None };
        let limit = Limit::Bucket(rate.floor(), burst.max(2 + (rate / 200.0) as u32));
        Some(Scenario { limit, quirk: Quirk::Declared, ..it })
    }),
    ("stated quota of requests", |it, _| {
        matches!(it.limit, Limit::Window(..))
            .then_some(Scenario { quirk: Quirk::StatesQuota, ..it })
    }),
    ("stated quota of tokens", |it, rng| {
        let Limit::Bucket(rate, _) = it.limit else { return None };
        // Calls cost 100 to 2,000 tokens, and about 400 on average.
        let limit =
            Limit::Bucket(400.0 * rate, (400.0 * rate * between(rng, 1.0, 10.0)).max(4e3) as u32);
        Some(Scenario {
            limit,
            quirk: Quirk::StatesTokens(2000),
            vendor: Some("openai"),
            status: 429,
            ..it
        })
    }),
    ("long streams", |it, _| {
        (it.mean_work >= Duration::from_secs(1)).then_some(Scenario { quirk: Quirk::Streams, ..it })
    }),
    ("late refusals", |it, rng| {
        Some(Scenario { quirk: Quirk::LateRefusals(seconds(rng, 0.1, 2.0)), ..it })
    }),
    ("refusals that count", |it, _| {
        matches!(it.limit, Limit::Bucket(..))
            .then_some(Scenario { quirk: Quirk::RefusalsCount, ..it })
    }),
    ("a penalty after a refusal", |it, rng| {
        Some(Scenario { quirk: Quirk::Penalty(seconds(rng, 0.5, 5.0)), ..it })
    }),
    ("two limits at once", |it, rng| {
        let Limit::Window(quota, length) = it.limit else { return None };
        let rate = f64::from(quota) / length.as_secs_f64() * between(rng, 1.2, 5.0);
        let slots = (rate * it.mean_work.as_secs_f64()).ceil() as u32;
        let second =
            if rng.bool() { Limit::Slots(slots) } else { Limit::Bucket(rate, 2 + rate as u32 / 4) };
        Some(Scenario { quirk: Quirk::SecondLimit(second), ..it })
    }),
    ("a limit on one route", |it, rng| {
        Some(Scenario { quirk: Quirk::ByRoute(between(rng, 0.1, 0.7)), ..it })
    }),
    ("a limit by cost", |it, _| {
        let Limit::Bucket(rate, burst) = it.limit else { return None };
        Some(Scenario {
            limit: Limit::Bucket(3.0 * rate, 10 + 3 * burst),
            quirk: Quirk::Costs(10),
            ..it
        })
    }),
    ("a queue and no refusals", |it, rng| {
        let timeout = it.mean_work.mul_f64(between(rng, 4.0, 30.0)) + 2 * it.round_trip;
        let quirk = Quirk::Queues(timeout);
        matches!(it.limit, Limit::Slots(_)).then_some(Scenario { quirk, heavy_tail: false, ..it })
    }),
    ("URLs that are always refused", |it, rng| {
        Some(Scenario { quirk: Quirk::AlwaysRefused(between(rng, 0.002, 0.03)), ..it })
    }),
    ("URLs that are always refused, with 8 retries", |it, rng| {
        let quirk = Quirk::AlwaysRefused(between(rng, 0.002, 0.03));
        Some(Scenario { quirk, vendor: Some("openai"), status: 429, ..it })
    }),
    ("a count of 2 retries that the user gave", |it, _| Some(Scenario { retries: Some(2), ..it })),
    ("a sliding window", |it, rng| {
        let Limit::Window(quota, length) = it.limit else { return None };
        let sliding = if rng.bool() { Limit::SlidingLog } else { Limit::SlidingCounter };
        Some(Scenario { limit: sliding(quota, length), ..it })
    }),
    ("late timers", |it, rng| {
        Some(Scenario { quirk: Quirk::LateTimers(seconds(rng, 0.005, 0.05)), ..it })
    }),
    ("two to four rivals", |it, rng| {
        let clients = rng.usize(3..=5);
        (it.concurrency >= clients).then_some(Scenario { clients, ..it })
    }),
];

/// Spread evenly over orders of magnitude.
pub(crate) fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
}

pub(crate) fn seconds(rng: &mut Rng, low: f64, high: f64) -> Duration {
    Duration::from_millis((between(rng, low, high) * 1e3) as u64)
}

/// Slots, a bucket or a window, which may halve, double or be shared with a second client.
pub(crate) fn textbook(first_seed: u64) -> impl Iterator<Item = Scenario> {
    (first_seed..).map(draw).filter(is_limited)
}

pub(crate) fn of_kind(twist: Twist, first_seed: u64) -> impl Iterator<Item = Scenario> {
    let steady = |seed| Scenario { later_limit: None, clients: 1, ..draw(seed) };
    (first_seed..)
        .filter_map(move |seed| twist(steady(seed), &mut Rng::with_seed(!seed)))
        .filter(is_limited)
}

/// Whether the workers could send more than the server takes.
fn is_limited(scenario: &Scenario) -> bool {
    let (limit, quirk) = (Limit::Slots(u32::MAX), Quirk::None);
    let unlimited = Scenario { limit, later_limit: None, quirk, ..scenario.clone() };
    Server::ideal_time(scenario) > Server::ideal_time(&unlimited).mul_f64(1.02)
}

fn draw(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed);
    let (kind, rate) = (rng.u8(0..3), between(rng, 1.0, 2000.0));
    let (slots, burst) =
        (between(rng, 1.0, 401.0), between(rng, 1.0 + rate / 100.0, rate + 1.0) as u32);
    let window = Duration::from_secs(between(rng, 1.0, 61.0) as u64);
    let limit = |scale: f64| match kind {
        0 => Limit::Slots((slots * scale).max(1.0) as u32),
        1 => Limit::Bucket(rate * scale, burst),
        _ => Limit::Window((rate * scale * window.as_secs_f64()).max(1.0) as u32, window),
    };
    let twist = rng.u8(0..6);
    let work_ms = between(rng, 1.0, 30_000.0) as u64;
    let concurrency = between(rng, 2.0, 501.0) as usize;
    // Long enough to be mostly steady: 20 seconds or five windows at the limit.
    let seconds = if kind == 2 { (5.0 * window.as_secs_f64()).max(20.0) } else { 20.0 };
    let allowed = if kind == 0 { slots * 1000.0 / work_ms as f64 } else { rate };
    let per_second = allowed.min(concurrency as f64 * 1000.0 / work_ms as f64);
    Scenario {
        seed,
        later_limit: [0.5, 2.0].get(usize::from(twist)).map(|scale| limit(*scale)),
        clients: if twist == 2 { 2 } else { 1 },
        retry_after: rng.bool(),
        heavy_tail: rng.bool(),
        round_trip: Duration::from_millis(between(rng, 1.0, 100.0) as u64),
        calls: ((per_second * seconds) as usize).clamp(500.max(10 * concurrency), 40_000),
        concurrency,
        ..Scenario::new(limit(1.0), if rng.bool() { 429 } else { 503 }, work_ms)
    }
}
