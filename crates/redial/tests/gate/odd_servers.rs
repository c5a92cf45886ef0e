//! Servers that once made the gate stick, crawl or hold the wrong calls.

use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use redial::{Client, Policy, RetryLayer};
use redial_testkit::Limit;
use tower::{Layer, ServiceExt, service_fn};

use crate::api::{Api, all_served, pass, retry_after};
use crate::scenario::{Quirk, Scenario};

#[tokio::test(start_paused = true)]
async fn a_long_stream_in_the_only_known_slot_holds_nobody_for_long() {
    let api = Api::new(|hit, _, _| match hit {
        0 => (200, None, 1500),
        1 | 2 => retry_after(1),
        _ => (200, None, 1),
    });
    api.call("/short");
    pass(5).await;
    let stream =
        service_fn(async |_: Request<()>| http::Response::builder().body(String::from("data")));
    api.call("/events").await.unwrap();
    // Its body is never read, so it stays in flight.
    let _open = RetryLayer::new(api.client.clone()).layer(stream).oneshot(Request::new(())).await;
    assert_eq!(api.client.stats().gates[0].slots, Some(1));
    let start = api.now();
    assert!(
        all_served(&api.calls("/ping", 1).await) && api.now() - start < 5000,
        "{:?}",
        api.hits()
    );
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_one_branch_leaves_the_others_nearly_alone() {
    let free_calls = async |gate| {
        let last_search = std::sync::Mutex::new(None);
        let api = Api::new(move |_, uri, now| {
            let mut last = last_search.lock().unwrap();
            match uri {
                "/search" if last.is_some_and(|last| now < last + 1000) => return retry_after(1),
                "/search" => *last = Some(now),
                _ => {}
            }
            (200, None, 100)
        })
        .with(
            Client::builder().policy(Policy::standard().into_builder().gate(gate).build().unwrap()),
        );
        let worker = async |uri| {
            let mut served = 0;
            while api.now() < 30_000 {
                served += usize::from(all_served(&api.calls(uri, 1).await) && uri == "/free");
            }
            served
        };
        join_all(["/search", "/free"].repeat(5).into_iter().map(worker))
            .await
            .into_iter()
            .sum::<usize>()
    };
    let (gated, ungated) = (free_calls(true).await, free_calls(false).await);
    assert!(gated * 10 >= ungated * 7, "{gated} of {ungated}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_everything_is_hardly_ever_taken_for_one_branchs() {
    let api = Api::new(|hit, _, _| if hit % 23 == 22 { retry_after(1) } else { (200, None, 1) });
    let worker = async |first: usize| {
        for call in first..first + 200 {
            api.calls(["/a", "/b", "/c"][call % 3], 1).await;
        }
    };
    join_all((0..4).map(worker)).await;
    let hits = api.hits();
    let is_ignored =
        |refused: &&u64| hits.iter().any(|hit| (*refused + 2..*refused + 1000).contains(hit));
    assert!(hits.iter().skip(22).step_by(23).filter(is_ignored).count() <= 2);
}

#[test]
fn timeouts_cut_the_concurrency_of_a_server_that_only_queues() {
    let quirk = Quirk::Queues(Duration::from_secs(3));
    let score =
        Scenario { quirk, concurrency: 100, ..Scenario::new(Limit::Slots(4), 503, 200) }.run();
    assert!(score.served > 0.7 && score.time < 1.2, "{score:?}");
}

#[tokio::test(start_paused = true)]
async fn urls_that_hang_are_no_reason_to_cut_it() {
    let api = Api::new(|_, uri, _| (200, None, if uri == "/hangs" { 100_000 } else { 100 }));
    join_all([api.calls("/good", 10), api.calls("/hangs", 10)]).await;
    let start = api.now();
    assert!(all_served(&api.calls("/good", 50).await) && api.now() - start < 110);
}

#[tokio::test(start_paused = true)]
async fn urls_that_always_ask_for_a_pause_cost_little_more_than_their_pauses() {
    let api =
        Api::new(|_, uri, _| if uri.ends_with("77") { retry_after(1) } else { (200, None, 20) });
    let calls = std::sync::Mutex::new(0..3000);
    let worker = async |_| {
        while let Some(call) = { calls.lock().unwrap().next() } {
            api.calls(&format!("/items/{call}"), 1).await;
        }
    };
    join_all((0..20).map(worker)).await;
    let pauses = 30 * 3 * 1000;
    assert!(api.now() < pauses * 3 / 2, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_over_soon_after_its_end() {
    let api = Api::new(|_, _, now| if now < 300 { (503, None, 1) } else { (200, None, 100) });
    assert!(all_served(&api.calls("/", 50).await) && api.now() < 2000, "{:?}", api.hits());
}
