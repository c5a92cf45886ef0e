//! Limits that the gate has not seen, drawn at random.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use redial_testkit::Limit;

use crate::simulation::{Scenario, Score};

/// Spread evenly over orders of magnitude.
fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.f64())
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

/// Only those in which the workers could send more than the server takes.
fn scenarios(count: usize) -> impl Iterator<Item = Scenario> {
    (1..)
        .map(draw)
        .filter(|scenario| {
            let unlimited =
                Scenario { limit: Limit::Slots(u32::MAX), later_limit: None, ..scenario.clone() };
            scenario.ideal_time() > unlimited.ideal_time().mul_f64(1.02)
        })
        .take(count)
}

fn groups(scenario: &Scenario) -> [&'static str; 3] {
    let kind = match (scenario.limit, scenario.retry_after) {
        (Limit::Slots(_), false) => "slots",
        (Limit::Slots(_), true) => "slots, with Retry-After",
        (Limit::Bucket(..), false) => "token bucket",
        (Limit::Bucket(..), true) => "token bucket, with Retry-After",
        (_, false) => "window",
        (_, true) => "window, with Retry-After",
    };
    let twist = match (scenario.clients, scenario.later_limit) {
        (2, _) => "with a second client",
        (_, Some(_)) => "with a limit that halves or doubles",
        _ => "with a steady limit",
    };
    ["all", kind, twist]
}

fn mean(scores: &[Score]) -> Score {
    let mean = |part: fn(&Score) -> f64| scores.iter().map(part).sum::<f64>() / scores.len() as f64;
    Score {
        served: mean(|it| it.served),
        requests_per_call: mean(|it| it.requests_per_call),
        time: mean(|it| it.time.max(1.0)),
    }
}

fn meets_aim(score: &Score) -> bool {
    score.served >= 0.999 && score.requests_per_call <= 1.2 && score.time <= 1.25
}

#[test]
fn a_slice_of_the_sweep_stays_near_the_aim() {
    let quick = scenarios(60).filter(|scenario| scenario.calls <= 3000);
    let score = mean(&quick.map(|scenario| scenario.run()).collect::<Vec<_>>());
    // It holds rivals that starve each other, so the share served falls short as docs/gate.md says.
    assert!(score.served >= 0.99 && meets_aim(&Score { served: 1.0, ..score }), "{score:?}");
}

#[test]
#[ignore = "a measurement, which bench/run prints"]
fn the_whole_sweep() {
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for scenario in scenarios(1000) {
        let score = scenario.run();
        if !meets_aim(&score) {
            println!("short: {score:.3?} {scenario:?}");
        }
        for group in groups(&scenario) {
            by_group.entry(group).or_default().push(score);
        }
    }
    println!("| Limit | Runs | Served | Requests a call | Time | Runs that meet all three aims |");
    println!("|---|---|---|---|---|---|");
    for (group, scores) in by_group {
        let (Score { served, requests_per_call, time }, runs) = (mean(&scores), scores.len());
        let met = scores.iter().filter(|score| meets_aim(score)).count() * 100 / runs;
        println!(
            "| {group} | {runs} | {:.2} % | {requests_per_call:.2} | {time:.2} | {met} % |",
            served * 100.0
        );
    }
}
