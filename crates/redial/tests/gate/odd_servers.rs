//! Servers that once made the gate stick, crawl or hold the wrong calls.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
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
        let last_search = Mutex::new(None);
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
    let calls = Mutex::new(0..3000);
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

#[tokio::test(start_paused = true)]
async fn a_server_that_is_slow_with_no_queue_keeps_its_concurrency() {
    let served = async |gate| {
        let policy = Policy::standard().into_builder().gate(gate).timeout(Duration::from_secs(3));
        let takes =
            |hit, now| if (9000..13_000).contains(&now) { 5000 } else { 1600 + hit * 7919 % 1550 };
        let api = Api::new(move |hit, _, now| (200, None, takes(hit as u64, now)))
            .with(Client::builder().policy(policy.build().unwrap()));
        let worker = async |_| {
            let mut served = 0;
            while api.now() < 120_000 {
                served += usize::from(all_served(&api.calls("/", 1).await));
            }
            served
        };
        join_all((0..20).map(worker)).await.into_iter().sum::<usize>()
    };
    let (gated, ungated) = (served(true).await, served(false).await);
    assert!(gated * 100 >= ungated * 85, "{gated} of {ungated}");
}

#[tokio::test(start_paused = true)]
async fn a_few_early_urls_that_always_ask_for_a_pause_leave_no_crawl_behind() {
    let is_bad = |uri: &str| ["/items/3", "/items/8"].contains(&uri);
    let api = Api::new(move |_, uri, _| if is_bad(uri) { retry_after(1) } else { (200, None, 20) });
    let calls = Mutex::new(0..1000);
    let worker = async |_| {
        while let Some(call) = { calls.lock().unwrap().next() } {
            api.calls(&format!("/items/{call}"), 1).await;
        }
    };
    join_all((0..5).map(worker)).await;
    let (second_half, at_full_speed) = (api.now() - api.hits()[500], 500 / 5 * 20);
    assert!(second_half < 2 * at_full_speed, "{second_half}");
}

#[tokio::test(start_paused = true)]
async fn a_failure_elsewhere_does_not_end_a_branchs_pause() {
    let failures = AtomicU64::new(0);
    let searches = Arc::new(Mutex::new(Vec::new()));
    let seen = searches.clone();
    let api = Api::new(move |_, uri, now| match uri {
        "/search" => {
            seen.lock().unwrap().push(now);
            retry_after(if now < 5000 { 1 } else { 20 })
        }
        _ if now > 15_000 && failures.fetch_add(1, Relaxed) == 0 => (503, None, 1),
        _ => (200, None, 100),
    });
    let worker = async |uri| {
        while api.now() < 24_000 {
            api.calls(uri, 1).await;
            pass(1).await;
        }
    };
    join_all(["/search", "/free"].repeat(5).into_iter().map(worker)).await;
    let searches = searches.lock().unwrap();
    assert!(!searches.iter().any(|at| (15_000..25_000).contains(at)), "{searches:?}");
}
