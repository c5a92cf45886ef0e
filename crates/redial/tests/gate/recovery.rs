//! What the gate concludes from a recovery, and what it must not.

use std::time::Duration;

use redial::Client;
use redial_testkit::Limit;

use crate::api::{Api, pass, retry_after};
use crate::scenario::{Quirk, Scenario};

#[test]
fn a_distant_limit_with_no_burst_is_found_with_few_refusals_and_kept_up() {
    for round_trip in (60..100).step_by(5).map(Duration::from_millis) {
        let score = Scenario { round_trip, ..Scenario::new(Limit::Bucket(50.0, 1), 429, 50) }.run();
        assert!(score.meets(1.0, 1.2, 1.5), "{round_trip:?}: {score:?}");
    }
}

#[test]
fn a_probe_after_a_pause_does_not_collide_with_a_steady_client_again() {
    let time = |seed| {
        let scenario = Scenario::new(Limit::Bucket(20.0, 1), 429, 50);
        Scenario { seed, retry_after: true, foreign_rate: 6.0, calls: 200, ..scenario }.run().time
    };
    let mean = (1..=20).map(time).sum::<f64>() / 20.0;
    assert!(mean < 4.0, "{mean}");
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
