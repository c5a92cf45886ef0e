//! One test for each promise of the gate.

use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use redial::{CancellationToken, Client, Fate, Hooks, Policy, Stop};

use crate::api::{Api, all_served, pass, retry_after};

#[tokio::test(start_paused = true)]
async fn a_hint_pauses_every_sibling_and_they_are_released_gradually() {
    let api = Api::new(|hit, _, _| if hit == 0 { retry_after(3) } else { (200, None, 100) });
    api.call("/");
    pass(10).await;
    assert!(all_served(&api.calls("/", 20).await));

    let hits = api.hits();
    assert!((3001..3050).contains(&hits[1]), "{hits:?}");
    assert!(hits[1..].is_sorted_by(|one, next| one < next) && hits[20] - hits[1] > 100, "{hits:?}");
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_refusals_is_one_step() {
    let mut ends = Vec::new();
    for refused in [3, 8] {
        let api = Api::new(
            move |hit, _, _| if hit < refused { (429, None, 50) } else { (200, None, 50) },
        );
        api.calls("/", refused).await;
        let start = api.now();
        assert!(all_served(&api.calls("/", 100).await));
        ends.push(api.now() - start);
    }
    assert!(ends[1] < 1000 && ends[1] <= ends[0] * 11 / 10, "{ends:?}");
}

#[tokio::test(start_paused = true)]
async fn stated_limits_are_obeyed_before_any_refusal() {
    let api = Api::new(|_, _, _| (200, Some(("concurrency-limit", "3".into())), 100));
    api.calls("/", 1).await;
    api.calls("/", 7).await;
    assert_eq!(api.hits(), [0, 100, 100, 100, 200, 200, 200, 300]);

    let api = Api::new(|hit, _, _| {
        (200, Some(("ratelimit", format!("default;r={};t=5", 3 - hit % 4))), 10)
    });
    api.calls("/", 1).await;
    api.calls("/", 6).await;
    assert_eq!(api.hits().iter().map(|ms| ms / 1000).collect::<Vec<_>>(), [0, 0, 0, 0, 5, 5, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_alone_is_never_held() {
    let api = Api::new(|_, _, _| (503, None, 1));
    for _ in 0..100 {
        let report = api.call("/").await.unwrap();
        assert_eq!((report.attempts().len(), report.stop()), (3, Stop::RetriesSpent));
        assert!(report.attempts().iter().all(|it| it.held <= Duration::from_millis(1)));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_retries_or_no_gate_nothing_is_held() {
    let standard = || Policy::standard().into_builder();
    for policy in [standard().retries(0), standard().gate(false)] {
        let api = Api::new(|hit, _, _| if hit == 0 { retry_after(3) } else { (200, None, 100) })
            .with(Client::builder().policy(policy.build().unwrap()));
        api.call("/");
        pass(10).await;
        api.calls("/", 100).await;
        assert_eq!(api.hits()[1..], [10; 100]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_url_that_always_refuses_is_no_limit() {
    let api = Api::new(|_, uri, _| if uri == "/bad" { (503, None, 1) } else { (200, None, 100) });
    for _ in 0..50 {
        api.call("/bad");
        let reports = api.calls("/good", 12).await;
        assert!(reports.iter().all(|it| it.attempts()[0].held < Duration::from_millis(20)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_gate_shut_for_a_whole_budget_fails_calls_at_once_and_goes_on_probing() {
    let api = Api::new(|_, _, now| if now < 100_000 { (503, None, 1) } else { (200, None, 1) });
    let reports = api.calls("/", 300).await;
    assert!(api.now() < 91_000 && api.hits().len() < 100, "{:?}", api.hits());
    let unsent =
        reports.iter().filter(|it| it.attempts().is_empty() && it.stop() == Stop::GateShut);
    assert!(unsent.count() > 200);

    pass(20_000).await;
    assert!(all_served(&api.calls("/", 50).await));
}

#[tokio::test(start_paused = true)]
async fn a_pause_longer_than_the_budget_fails_calls_at_once() {
    let api = Api::new(|_, _, _| retry_after(3600));
    api.calls("/", 1).await;
    let report = api.call("/").await.unwrap();
    assert_eq!((report.fate(), report.stop(), api.now()), (Fate::NotSent, Stop::GateShut, 1));
}

#[tokio::test(start_paused = true)]
async fn each_origin_and_credential_has_a_gate_of_its_own() {
    let api = Api::new(|hit, _, _| if hit == 0 { retry_after(30) } else { (200, None, 1) });
    let with_key = |key| Request::get("http://a.test/").header("authorization", key);
    api.send(with_key("one"));
    pass(10).await;
    for other in
        [with_key("two"), Request::get("http://a.test/?apikey=3"), Request::get("http://b.test/")]
    {
        api.send(other).await.unwrap();
    }
    assert!(api.now() < 20);
    api.send(with_key("one")).await.unwrap();
    assert!(api.now() > 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_credential_in_the_query_is_known_however_it_is_encoded() {
    let api = Api::new(|hit, _, _| if hit == 0 { retry_after(30) } else { (200, None, 1) });
    api.call("/?api%5Fkey=a+b");
    pass(10).await;
    api.call("/?api%5Fkey=other").await.unwrap();
    assert!(api.now() < 20);
    api.call("/?api_key=a%20b").await.unwrap();
    assert!(api.now() > 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_slow_origin_does_not_gather_the_clients_slots() {
    let api = Api::new(|_, uri, _| (200, None, if uri.contains("slow") { 10_000 } else { 10 }))
        .with(Client::builder().concurrency(4));
    let both = ["http://slow.test/", "http://quick.test/"].repeat(100);
    let calls: Vec<_> = both.into_iter().map(|uri| api.call(uri)).collect();
    join_all(calls.into_iter().skip(1).step_by(2)).await;
    assert!(api.now() < 1100, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn waiting_at_the_gate_can_be_cancelled_and_leaves_nothing_behind() {
    let api = Api::new(|hit, _, _| if hit == 0 { retry_after(3) } else { (200, None, 1) });
    let (token, first) = (CancellationToken::new(), api.call("/"));
    pass(10).await;
    let cancelled = api.send(Request::get("/").extension(Hooks::new().cancel_on(token.clone())));
    let dropped = api.call("/");
    pass(10).await;
    assert_eq!(api.client.stats().gates[0].waiting, 2);
    token.cancel();
    dropped.abort();

    let report = cancelled.await.unwrap();
    assert_eq!((report.stop(), report.fate(), api.now()), (Stop::Cancelled, Fate::NotSent, 20));
    first.await.unwrap();
    assert_eq!((api.hits().len(), api.client.stats().gates.len()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn winding_down_lets_attempts_finish_and_starts_none() {
    let token = CancellationToken::new();
    let api = Api::new(|hit, _, _| if hit == 0 { (200, None, 500) } else { retry_after(3) })
        .with(Client::builder().wind_down_on(token.clone()));
    let (running, asleep) = (api.call("/"), api.call("/"));
    pass(10).await;
    let held = api.call("/");
    pass(10).await;
    token.cancel();

    let ends = join_all([running, asleep, held]).await.into_iter().map(Result::unwrap);
    let ends: Vec<_> = ends.map(|report| (report.fate(), report.stop())).collect();
    let stop = Stop::WindingDown;
    assert_eq!(ends, [(Fate::Served, Stop::Served), (Fate::Refused, stop), (Fate::NotSent, stop)]);
    assert_eq!((api.hits().len(), api.now()), (2, 500));
}

#[tokio::test(start_paused = true)]
async fn under_mcp_the_time_held_before_the_first_attempt_counts_against_the_budget() {
    let policy = Policy::mcp().into_builder().retries(5).build().unwrap();
    let api = Api::new(|_, _, _| retry_after(30)).with(Client::builder().policy(policy));
    let first = api.call("/");
    pass(10).await;
    first.abort();
    let report = api.call("/").await.unwrap();
    assert_eq!(
        (report.attempts().len(), report.stop(), api.now() / 1000),
        (1, Stop::BudgetSpent, 30)
    );
}

#[tokio::test(start_paused = true)]
async fn urls_that_always_fail_do_not_keep_the_end_of_a_run_waiting() {
    let api = Api::new(|_, uri, _| if uri == "/bad" { (503, None, 1) } else { (200, None, 5) });
    let mut bad = Vec::new();
    for _ in 0..30 {
        api.calls("/good", 19).await;
        bad.push(api.call("/bad"));
    }
    join_all(bad).await;
    assert!(api.now() < 6000, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn a_new_gate_lets_hundreds_go_within_a_fifth_of_a_second() {
    let api = Api::new(|_, _, _| (200, None, 1000));
    assert!(all_served(&api.calls("/", 300).await) && api.now() < 1200, "{}", api.now());
}
