//! The benchmark's workloads and their kin, with the targets that they are held to.

use std::time::Duration;

use redial_testkit::Limit;

use crate::scenario::{Quirk, Scenario};

fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[track_caller]
fn holds(scenario: Scenario, served: f64, requests_per_call: f64, time: f64) {
    for (seed, round_trip_ms) in [(1, 0), (2, 1), (3, 3)] {
        let round_trip = Duration::from_millis(round_trip_ms);
        let score = Scenario { seed, round_trip, ..scenario.clone() }.run();
        assert!(score.meets(served, requests_per_call, time), "seed {seed}: {score:?}");
    }
}

#[test]
fn slots() {
    holds(Scenario::new(Limit::Slots(10), 429, 200), 1.0, 1.05, 1.08);
}

#[test]
fn stated_slots() {
    let scenario =
        Scenario { quirk: Quirk::StatesSlots, ..Scenario::new(Limit::Slots(10), 429, 200) };
    holds(scenario, 1.0, 1.05, 1.05);
}

#[test]
fn bucket() {
    holds(Scenario::new(Limit::Bucket(50.0, 10), 429, 20), 1.0, 1.09, 1.09);
}

#[test]
fn window() {
    let scenario = Scenario::new(Limit::Window(100, secs(2)), 429, 20);
    holds(Scenario { retry_after: true, ..scenario }, 1.0, 1.05, 1.08);
}

#[test]
fn outage() {
    holds(Scenario::new(Limit::Outage(secs(0), secs(8)), 503, 200), 1.0, 1.09, 1.08);
}

#[test]
fn outage_in_mid_run() {
    holds(Scenario::new(Limit::Outage(secs(1), secs(21)), 503, 200), 1.0, 1.2, 1.2);
}

#[test]
fn a_low_rate_with_quick_answers() {
    holds(Scenario::new(Limit::Bucket(2.0, 1), 429, 2), 1.0, 1.2, 1.25);
}

#[test]
fn every_tenth_request_failing_is_no_limit() {
    holds(Scenario::new(Limit::Flaky(10), 503, 500), 0.995, 1.12, 1.8);
}

#[test]
fn failures_at_any_pace_are_no_limit() {
    for (status, noise, served, time) in
        [(503, 0.1, 0.997, 2.0), (503, 0.3, 0.96, 3.0), (429, 0.12, 0.995, 3.0)]
    {
        let scenario =
            Scenario { noise, calls: 5000, ..Scenario::new(Limit::Slots(999), status, 500) };
        holds(scenario, served, 1.5, time);
    }
}

#[test]
fn finding_a_limit_after_a_burst_is_not_taken_for_failures_at_any_pace() {
    for seed in 1..40 {
        let (round_trip, quirk) =
            (Duration::from_millis(seed % 8), Quirk::LateTimers(Duration::from_millis(seed)));
        let limit = Scenario::new(Limit::Bucket(50.0, 10), 503, 1);
        let score = Scenario { seed, round_trip, quirk, calls: 300, ..limit }.run();
        assert!(score.served == 1.0 && score.requests_per_call <= 1.3, "seed {seed}: {score:?}");
    }
}
