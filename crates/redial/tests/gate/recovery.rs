//! What the gate concludes from a recovery, and what it must not.

use std::sync::Mutex;
use std::time::Duration;

use redial::Client;
use redial_testkit::{Limit, Limiter};

use crate::api::{Api, all_served, pass, retry_after};
use crate::scenario::{Quirk, Scenario};
use crate::simulation::Score;

/// The mean of a `part` of the score over so many seeds.
fn mean(seeds: u64, scenario: &Scenario, part: fn(Score) -> f64) -> f64 {
    let run = |seed| part(Scenario { seed, ..scenario.clone() }.run());
    (1..=seeds).map(run).sum::<f64>() / seeds as f64
}

/// A bulk run beside a client that sends 6 requests a second.
fn beside_foreign(limit: Limit, work_ms: u64) -> Scenario {
    let (jitter, usual) = (Duration::from_millis(2), Scenario::new(limit, 429, work_ms));
    Scenario { jitter, foreign_rate: 6.0, is_bulk: true, calls: 300, ..usual }
}

#[test]
fn a_distant_limit_with_no_burst_is_found_with_few_refusals_and_kept_up() {
    for round_trip in (60..100).step_by(5).map(Duration::from_millis) {
        let score = Scenario { round_trip, ..Scenario::new(Limit::Bucket(50.0, 1), 429, 50) }.run();
        assert!(score.meets(1.0, 1.2, 1.5), "{round_trip:?}: {score:?}");
    }
}

#[test]
fn a_probe_after_a_pause_does_not_collide_with_a_steady_client_again() {
    let usual = Scenario::new(Limit::Bucket(20.0, 1), 429, 50);
    let scenario = Scenario { retry_after: true, foreign_rate: 6.0, calls: 200, ..usual };
    let time = mean(20, &scenario, |it| it.time);
    assert!(time < 4.0, "{time}");
}

#[test]
fn a_run_that_a_rival_has_crowded_out_of_a_block_does_not_crawl_once_it_is_alone() {
    for lateness in (400..3000).step_by(400).map(Duration::from_millis) {
        let score = Scenario {
            quirk: Quirk::Penalty(Duration::from_secs(10)),
            retry_after: true,
            is_bulk: true,
            clients: 2,
            lateness,
            ..Scenario::new(Limit::WindowFromFirst(64, Duration::from_secs(2)), 429, 50)
        }
        .run();
        assert!(score.meets(1.0, 1.1, 7.0), "{lateness:?}: {score:?}");
    }
}

#[test]
fn slots_that_a_foreign_client_shares_are_not_paced_by_their_first_refusal() {
    let (jitter, round_trip) = (Duration::from_millis(1), Duration::from_millis(1));
    let scenario = Scenario { jitter, round_trip, ..beside_foreign(Limit::Slots(4), 202) };
    let time = mean(40, &scenario, |it| it.time);
    assert!(time < 1.7, "{time}");
}

#[test]
fn slots_whose_refusals_ask_for_a_pause_are_not_taken_for_a_rate() {
    let (jitter, usual) = (Duration::from_millis(5), Scenario::new(Limit::Slots(4), 429, 300));
    let scenario = Scenario { jitter, retry_after: true, heavy_tail: true, calls: 200, ..usual };
    let time = mean(10, &scenario, |it| it.time);
    assert!(time < 1.4, "{time}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_has_risen_far_is_kept_up_once_it_is_found() {
    let limiter = Mutex::new(Limiter::new(Limit::Bucket(2.0, 3)));
    let api = Api::new(move |_, _, now| {
        let mut limiter = limiter.lock().unwrap();
        limiter.limit = Limit::Bucket(if now < 15_000 { 2.0 } else { 30.0 }, 3);
        let is_taken = limiter.admit(Duration::from_millis(now)).is_ok();
        if is_taken { (200, None, 20) } else { (429, None, 1) }
    });
    assert!(all_served(&api.calls("/", 800).await) && api.now() < 65_000, "{}", api.now());
}

#[test]
fn a_call_that_keeps_colliding_with_another_client_is_not_blamed() {
    let scenario = beside_foreign(Limit::Bucket(20.0, 1), 50);
    let runs_with_loss = mean(60, &scenario, |it| f64::from(it.served < 1.0));
    assert!(runs_with_loss < 0.02, "{runs_with_loss}");
}

#[test]
fn a_very_slow_limit_loses_none_of_the_opening_burst_and_is_not_overshot_for_long() {
    for (seed, rate) in (1..).zip([0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65]) {
        let score = Scenario { seed, ..Scenario::new(Limit::Bucket(rate, 1), 429, 2) }.run();
        assert!(score.meets(1.0, 1.6, 1.45), "{rate}: {score:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_begins_with_a_429_is_given_up_after_one_budget() {
    let api = Api::new(|hit, _, _| match hit {
        0..100 => (200, None, 20),
        100 => (429, None, 1),
        _ => (503, None, 1),
    })
    .with(Client::builder().concurrency(10));
    api.calls("/", 1000).await;
    assert!(api.now() < 100_000, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn a_near_server_can_refuse_before_the_whole_opening_burst_has_gone() {
    let api = Api::new(|_, _, _| retry_after(3));
    let _calls = [(); 50].map(|()| api.call("/"));
    pass(1000).await;
    assert!(api.hits().len() <= 10, "{:?}", api.hits());
}
