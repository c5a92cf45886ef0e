//! A refusal costs only whoever is at fault: the call, its route, or the gate.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use redial::{Client, Fate, Policies, Policy, Report, Stop};
use redial_testkit::{Limit, Limiter};

use crate::api::{Answer, Api, all_served, pass, retry_after};

type Refusal = fn() -> Answer;

fn maintenance(status: u16) -> Answer {
    (status, Some(("retry-after", "3600".into())), 1)
}

/// Makes the calls with so many workers, and gives each one's report and the time at which it ended.
async fn bulk(api: &Api, workers: usize, uris: Vec<String>) -> Vec<(Report, u64)> {
    let (uris, ends) = (Mutex::new(uris.into_iter()), Mutex::new(Vec::new()));
    let worker = async |_| {
        while let Some(uri) = { uris.lock().unwrap().next() } {
            let report = api.call(&uri).await.unwrap();
            ends.lock().unwrap().push((report, api.now()));
        }
    };
    join_all((0..workers).map(worker)).await;
    ends.into_inner().unwrap()
}

fn items(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("/items/{number}")).collect()
}

fn last_served(ends: &[(Report, u64)]) -> u64 {
    ends.iter().filter(|(it, _)| it.fate() == Fate::Served).map(|(_, at)| *at).max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_long_pause_for_one_route_holds_no_other() {
    for (status, maint) in [(503, "/maint"), (429, "/maint"), (503, "/items/7")] {
        let api = Api::new(
            move |_, uri, _| if uri == maint { maintenance(status) } else { (200, None, 1) },
        );
        api.calls(maint, 3).await;
        assert!(all_served(&api.calls("/items/8", 20).await) && api.now() < 100, "{}", api.now());
        let held = api.call(maint).await.unwrap();
        assert_eq!((held.stop(), held.retry_after().unwrap().as_secs()), (Stop::GateShut, 3599));
        assert_eq!(api.hits().len(), 23);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_waiting_when_one_route_asks_for_a_long_pause_are_served() {
    let api =
        Api::new(|_, uri, _| if uri.ends_with("77") { maintenance(503) } else { (200, None, 20) })
            .with(Client::builder().concurrency(5));
    let ends = bulk(&api, 30, items(1000)).await;
    assert_eq!(ends.iter().filter(|(it, _)| it.fate() == Fate::Served).count(), 990);
    assert!(api.now() < 5500, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn three_requests_find_out_that_a_long_pause_is_for_every_route() {
    let by_path = Policy::standard().into_builder().gate_by(["path:2".parse().unwrap()]);
    for (policy, workers) in [(Policy::standard(), 50), (by_path.build().unwrap(), 1)] {
        let api = Api::new(|_, _, _| maintenance(503)).with(Client::builder().policy(policy));
        api.calls("/first", 1).await;
        bulk(&api, workers, items(200)).await;
        assert_eq!(api.hits().len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn urls_that_are_always_refused_hardly_slow_the_others_and_end_soon_after_them() {
    let refusals: [Refusal; 3] = [|| (429, None, 1), || (503, None, 1), || retry_after(1)];
    for (vendor, attempts, tail) in [("standard", 3, 3500), ("openai", 9, 10_000)] {
        for (kind, refusal) in refusals.into_iter().enumerate() {
            // A bare 503 may be that URL's own outage, so its back-off grows as usual.
            let tail = if (vendor, kind) == ("openai", 1) { 130_000 } else { tail };
            let api = Api::new(
                move |_, uri, _| if uri.ends_with("77") { refusal() } else { (200, None, 100) },
            );
            let policies = Policies::built_in().always(vendor).unwrap();
            let api = api.with(Client::builder().policies(policies).concurrency(20));
            let ends = bulk(&api, 56, items(1000)).await;

            let bad: Vec<_> = ends.iter().filter(|(it, _)| it.fate() != Fate::Served).collect();
            let tries: usize = bad.iter().map(|(it, _)| it.attempts().len()).sum();
            let (good, end) = (last_served(&ends), api.now());
            let case = format!("{vendor} {kind}: {tries} tries, {good} ms, {end} ms");
            assert!(bad.len() == 10 && tries <= 10 * (attempts + 1), "{case}");
            assert!(good < if kind == 2 { 8500 } else { 6000 } && end < good + tail, "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_a_rare_route_leaves_the_others_nearly_alone() {
    let last_search = Mutex::new(None);
    let api = Api::new(move |_, uri, now| {
        let mut last = last_search.lock().unwrap();
        match uri {
            "/search" if last.is_some_and(|last| now < last + 500) => return retry_after(1),
            "/search" => *last = Some(now),
            _ => {}
        }
        (200, None, 50)
    })
    .with(Client::builder().concurrency(20));
    let mut uris = items(1000);
    uris.iter_mut().step_by(25).for_each(|uri| *uri = "/search".into());
    bulk(&api, 56, uris).await;
    let (free_done, at_full_speed) = (api.hits()[950], 1000 / 20 * 50);
    assert!(free_done < 2 * at_full_speed, "{free_done}");
}

/// Serves one call in each `gap`, and refuses four in ten of those too, as a rival would cause.
fn contended(gap: u64) -> Api {
    let last = Mutex::new(None);
    Api::new(move |hit, _, now| {
        let mut last = last.lock().unwrap();
        let is_unlucky = hit > 0 && fastrand::Rng::with_seed(hit as u64).f64() < 0.4;
        if is_unlucky || last.is_some_and(|last| now < last + gap) {
            return (429, None, 1);
        }
        *last = Some(now);
        (200, None, 10)
    })
}

#[tokio::test(start_paused = true)]
async fn refusals_that_the_gate_provokes_spend_no_retry_unless_the_user_has_given_a_count() {
    let api = contended(20);
    let ends = bulk(&api, 20, items(300)).await;
    let lost = ends.iter().filter(|(it, _)| it.fate() != Fate::Served).count();
    assert!(lost <= 1 && ends.iter().any(|(it, _)| it.attempts().len() > 3), "{lost}");

    let standard = || Policy::standard().into_builder();
    let given = [standard().retries(2), standard().budget(Duration::from_secs(90))];
    for policy in given.map(|it| it.build().unwrap()).into_iter().chain([Policy::zenrows()]) {
        let api = contended(20).with(Client::builder().policy(policy));
        let ends = bulk(&api, 20, items(300)).await;
        assert_eq!(ends.iter().map(|(it, _)| it.attempts().len()).max(), Some(3));
    }
}

#[tokio::test(start_paused = true)]
async fn the_queue_spends_no_budget_while_the_server_is_serving() {
    let busy_until = Mutex::new(0);
    let api = Api::new(move |_, _, now| {
        let mut busy_until = busy_until.lock().unwrap();
        if now < *busy_until {
            return (429, None, 1);
        }
        *busy_until = now + 20_000;
        (200, None, 20_000)
    });
    assert!(all_served(&api.calls("/", 16).await));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_served_nothing_gets_no_extra_attempts() {
    let api = Api::new(|_, _, _| (429, None, 1));
    assert!(api.calls("/", 10).await.iter().all(|it| it.attempts().len() <= 3));
}

#[tokio::test(start_paused = true)]
async fn a_starved_gate_loses_nothing_and_is_soon_back_at_full_speed() {
    let limiter = Mutex::new(Limiter::new(Limit::Bucket(100.0, 10)));
    let api = Api::new(move |_, _, now| {
        let is_starved = (3000..200_000).contains(&now);
        let is_taken =
            !is_starved && limiter.lock().unwrap().admit(Duration::from_millis(now)).is_ok();
        if is_taken { (200, None, 100) } else { (429, None, 1) }
    });
    let ends = bulk(&api, 20, items(1000)).await;
    assert!(ends.iter().all(|(it, _)| it.fate() == Fate::Served));
    assert!(api.now() < 215_000 && api.hits().len() < 1200, "{} {}", api.now(), api.hits().len());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_refuses_for_ever_is_given_up_in_the_end() {
    let api = Api::new(|hit, _, _| (if hit == 0 { 200 } else { 429 }, None, 1));
    bulk(&api, 20, items(10_000)).await;
    assert!(api.now() < 16 * 60_000 && api.hits().len() < 400, "{}", api.now());
    pass(5000).await;
    assert!(!api.call("/").await.unwrap().attempts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_block_of_refused_urls_at_the_end_of_a_run_is_not_taken_for_starvation() {
    let api = Api::new(|hit, _, _| (if hit < 90 { 200 } else { 429 }, None, 5));
    bulk(&api, 20, items(100)).await;
    assert!(api.now() < 100_000 && api.hits().len() < 135, "{} {}", api.now(), api.hits().len());
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_a_server_with_a_known_limit_is_given_up_after_one_budget() {
    let limiter = Mutex::new(Limiter::new(Limit::Bucket(100.0, 10)));
    let api = Api::new(move |_, _, now| match now {
        3000.. => (503, None, 1),
        _ if limiter.lock().unwrap().admit(Duration::from_millis(now)).is_ok() => (200, None, 100),
        _ => (429, None, 1),
    });
    bulk(&api, 20, items(1000)).await;
    assert!(api.now() < 100_000, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn a_block_of_refused_urls_in_mid_run_holds_the_others_only_briefly() {
    let refusals: [(Refusal, u64); 3] =
        [(|| (429, None, 1), 14_000), (|| (503, None, 1), 14_000), (|| retry_after(1), 35_000)];
    for ((refusal, limit), size) in refusals.into_iter().flat_map(|it| [(it, 10), (it, 20)]) {
        let is_bad = move |uri: &str| (50..50 + size).contains(&uri[7..].parse().unwrap());
        let api = Api::new(move |_, uri, _| if is_bad(uri) { refusal() } else { (200, None, 50) })
            .with(Client::builder().concurrency(5));
        let ends = bulk(&api, 26, items(400)).await;
        let served = ends.iter().filter(|(it, _)| it.fate() == Fate::Served).count();
        let case = format!("{size} of {:?}: {} ms", refusal(), last_served(&ends));
        assert!(served == 400 - size && last_served(&ends) < limit, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_row_that_always_asks_for_a_long_pause_holds_the_others_at_most_twice() {
    let api = Api::new(|_, uri, _| if uri == "/?20" { retry_after(10) } else { (200, None, 100) });
    let policies = Policies::built_in().always("openai").unwrap();
    let api = api.with(Client::builder().policies(policies).concurrency(5));
    let ends = bulk(&api, 26, (0..200).map(|row| format!("/?{row}")).collect()).await;
    assert!(last_served(&ends) < 27_000, "{}", last_served(&ends));
}

#[tokio::test(start_paused = true)]
async fn neighbours_in_flight_do_not_show_that_a_long_pause_is_for_every_route() {
    let is_bad = |uri: &str| ["/items/20", "/items/21", "/items/22"].contains(&uri);
    let api =
        Api::new(move |_, uri, _| if is_bad(uri) { maintenance(503) } else { (200, None, 20) })
            .with(Client::builder().concurrency(5));
    let ends = bulk(&api, 26, items(200)).await;
    assert_eq!(ends.iter().filter(|(it, _)| it.fate() == Fate::Served).count(), 197);
}

/// Takes 20 a second, and refuses besides whatever `is_refused` says of a URI and a time.
fn limited(is_refused: impl Fn(&str, u64) -> bool + Send + Sync + 'static) -> Api {
    let limiter = Mutex::new(Limiter::new(Limit::Bucket(20.0, 10)));
    Api::new(move |_, uri, now| {
        let admit = || limiter.lock().unwrap().admit(Duration::from_millis(now)).is_ok();
        if !is_refused(uri, now) && admit() { (200, None, 50) } else { (429, None, 1) }
    })
}

#[tokio::test(start_paused = true)]
async fn bad_urls_at_the_end_of_a_limited_run_are_given_up_after_about_one_budget() {
    let api = limited(|uri, _| uri[7..].parse::<u32>().unwrap() >= 195);
    bulk(&api, 26, items(200)).await;
    assert!(api.now() < 120_000, "{}", api.now());
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_answers_429_is_not_remembered_as_a_window() {
    for start in (4000..16_000).step_by(1000) {
        let api = limited(move |_, now| (start..start + 30_000).contains(&now));
        let ends = bulk(&api, 36, items(500)).await;
        assert!(ends.iter().all(|(it, _)| it.fate() == Fate::Served));
        assert!(api.now() < 60_000, "from {start}: {}", api.now());
    }
}
