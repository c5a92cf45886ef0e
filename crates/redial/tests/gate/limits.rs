//! Limits that are declared or stated are kept exactly, whatever the order on the way.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use redial::{Client, Cost, Policies, Policy, RetryLayer, Stop};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::api::{Api, all_served, pass, retry_after};

/// Takes a request of some tokens at a time in seconds, or does not, and gives its answer's headers.
type Limiter = dyn FnMut(f64, u64) -> (bool, Vec<(&'static str, String)>) + Send;

struct Score {
    refused: usize,
    seconds: f64,
}

/// Requests overtake each other by up to `jitter_ms` on their way there, and answers by far more.
async fn run(
    client: Client,
    workers: usize,
    jitter_ms: u64,
    costs: Vec<u64>,
    limiter: Box<Limiter>,
) -> Score {
    let (start, server) =
        (Instant::now(), Arc::new(Mutex::new((limiter, Rng::with_seed(workers as u64), 0))));
    let shared = server.clone();
    let service = RetryLayer::new(client).layer(service_fn(move |request: Request<String>| {
        let server = shared.clone();
        async move {
            let pause = |ms| sleep(Duration::from_millis(server.lock().unwrap().1.u64(1..=ms)));
            pause(jitter_ms).await;
            let body: serde_json::Value = serde_json::from_str(request.body()).unwrap();
            let (taken, headers) = server.lock().unwrap().0(
                start.elapsed().as_secs_f64(),
                body["max_tokens"].as_u64().unwrap(),
            );
            server.lock().unwrap().2 += usize::from(!taken);
            pause(if taken { 300 } else { 1 }).await;
            let response = headers
                .into_iter()
                .fold(Response::builder(), |it, (name, value)| it.header(name, value));
            Ok::<_, Infallible>(
                response.status(if taken { 200 } else { 429 }).body(String::new()).unwrap(),
            )
        }
    }));
    let call = |cost| service.clone().oneshot(Request::new(format!(r#"{{"max_tokens":{cost}}}"#)));
    // No limit can be known before the first answer.
    call(1).await.unwrap();
    let statuses =
        stream::iter(costs).map(call).buffer_unordered(workers).map(|it| it.unwrap().status());
    assert!(statuses.all(async |status| status == 200).await);
    Score { refused: server.lock().unwrap().2, seconds: start.elapsed().as_secs_f64() }
}

#[tokio::test(start_paused = true)]
async fn a_stated_quota_is_used_up_and_never_overshot() {
    for workers in [5, 20, 100, 400] {
        let (mut window, mut used) = (0, 0);
        let limiter = move |now: f64, _| {
            used = if std::mem::replace(&mut window, now as u64 / 10) == window {
                used + 1
            } else {
                1
            };
            let (remaining, reset) = (40_u32.saturating_sub(used), (10.0 - now % 10.0).ceil());
            (
                used <= 40,
                vec![
                    ("x-ratelimit-remaining", remaining.to_string()),
                    ("x-ratelimit-reset", reset.to_string()),
                ],
            )
        };
        let score = run(Client::new(), workers, 40, vec![1; 399], Box::new(limiter)).await;
        assert!(
            score.refused == 0 && score.seconds < 94.0,
            "{workers}: {} in {}",
            score.refused,
            score.seconds
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_bucket_of_tokens_is_kept_with_small_and_large_calls() {
    for workers in [5, 50] {
        let (size, mut level, mut last) = (6000.0_f64, 6000.0_f64, 0.0);
        let limiter = move |now: f64, tokens| {
            level = size.min(level + (now - std::mem::replace(&mut last, now)) * size / 6.0);
            let taken = level >= tokens as f64;
            level -= if taken { tokens as f64 } else { 0.0 };
            let headers = vec![
                ("x-ratelimit-limit-tokens", size.to_string()),
                ("x-ratelimit-remaining-tokens", level.floor().to_string()),
                ("x-ratelimit-reset-tokens", format!("{:.0}ms", (size - level.floor()).ceil())),
            ];
            (taken, headers)
        };
        let costs: Vec<u64> =
            (0..500).map(|call| if call % 50 == 7 { 5000 } else { 200 }).collect();
        let ideal = (costs.iter().sum::<u64>() as f64 - size) / 1000.0;
        let client = Client::builder().policies(Policies::built_in().always("openai").unwrap());
        let score = run(client.build().unwrap(), workers, 10, costs, Box::new(limiter)).await;
        assert!(
            score.refused <= 5 && score.seconds < 1.1 * ideal,
            "{workers}: {} in {} of {ideal}",
            score.refused,
            score.seconds
        );
    }
}

#[tokio::test(start_paused = true)]
async fn declared_rates_hold_in_every_window_that_the_server_sees() {
    let standard = || Policy::standard().into_builder();
    for (policy, limit, counts_tokens) in [
        (standard().rates(["3/s".parse().unwrap()]), 3, false),
        (standard().token_rates(["1000/s".parse().unwrap()]).retries(0), 1000, true),
    ] {
        let mut seen = Vec::new();
        let limiter = move |now: f64, tokens| {
            seen.push((now, if counts_tokens { tokens } else { 1 }));
            (
                seen.iter().filter(|it| now - it.0 <= 1.0).map(|it| it.1).sum::<u64>() <= limit,
                vec![],
            )
        };
        let client = Client::builder().policy(policy.build().unwrap()).build().unwrap();
        let score = run(client, 20, 25, vec![325; 299], Box::new(limiter)).await;
        assert!(
            score.refused == 0 && score.seconds < 105.0,
            "{} in {}",
            score.refused,
            score.seconds
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_can_never_fit_fails_at_once() {
    let stated = || {
        Some((
            "x-ratelimit-limit-tokens",
            "500\nx-ratelimit-remaining-tokens: 400\nx-ratelimit-reset-tokens: 9s".into(),
        ))
    };
    let policy = Policy::standard().into_builder().token_rates(["1000/m".parse().unwrap()]);
    let api = Api::new(move |_, _, _| (200, stated(), 1))
        .with(Client::builder().policy(policy.build().unwrap()));
    for (cost, stop) in [(1001, Stop::Permanent), (100, Stop::Served), (501, Stop::Permanent)] {
        assert_eq!(api.send(Request::get("/").extension(Cost(cost))).await.unwrap().stop(), stop);
    }
    assert_eq!((api.hits().len(), api.now()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_is_no_longer_stated_is_no_longer_kept() {
    let spent = || Some(("x-ratelimit-remaining", "0\nx-ratelimit-reset: 5".into()));
    let api = Api::new(move |hit, _, _| (200, spent().filter(|_| hit == 0), 1));
    api.calls("/", 1).await;
    assert!(all_served(&api.calls("/", 20).await) && api.now() < 6000, "{:?}", api.hits());
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_years_is_tested_now_and_then_and_ends_when_the_server_is_back() {
    let api = Api::new(|hit, _, _| if hit < 2 { retry_after(999_999_999) } else { (200, None, 1) });
    for hits in [1, 2] {
        api.calls("/", 1).await;
        assert_eq!((api.calls("/", 5).await[0].stop(), api.hits().len()), (Stop::GateShut, hits));
        pass(901_000).await;
    }
    api.calls("/", 1).await;
    assert!(all_served(&api.calls("/", 20).await));
}

#[tokio::test(start_paused = true)]
async fn one_late_failure_does_not_lengthen_a_later_stall() {
    let stall_after = async |lateness| {
        let api = Api::new(move |hit, _, now| match now {
            _ if hit == 0 => (504, None, lateness),
            50_000..50_300 => (503, None, 1),
            _ => (200, None, 100),
        });
        api.calls("/", 2).await;
        pass(50_000 - api.now()).await;
        assert!(all_served(&api.calls("/", 50).await));
        api.now() - 50_000
    };
    let (prompt, late) = (stall_after(1).await, stall_after(40_000).await);
    assert!(late < prompt + 2000, "{late} against {prompt}");
}
