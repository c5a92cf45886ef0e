//! No long wait is silent, none is endless, and what is shown of a limit is true.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use redial::{Client, ClientBuilder, Cost, Policies, Policy, Stop};
use redial_testkit::{Limit, Limiter};
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::api::{Api, all_served, pass, retry_after};

fn listening(client: ClientBuilder) -> (ClientBuilder, Arc<Mutex<Vec<String>>>) {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    (client.on_warning(move |line| heard.lock().unwrap().push(line.to_owned())), warnings)
}

fn at_rate(rate: &str) -> ClientBuilder {
    let policy = Policy::standard().into_builder().rates([rate.parse().unwrap()]);
    Client::builder().policy(policy.build().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_gets_one_line_with_its_cause_and_a_moving_queue_none() {
    let open = || Api::new(|_, _, _| (200, None, 1));
    let paused = Api::new(|hit, _, _| if hit == 0 { retry_after(30) } else { (200, None, 1) });
    let down = Api::new(|_, _, now| (if now < 20_000 { 503 } else { 200 }, None, 1));
    for (api, client, words) in [
        (down, Client::builder(), vec!["while single ones try it"]),
        (paused, Client::builder(), vec!["takes no calls for"]),
        (open(), at_rate("2/m"), vec!["to keep to the declared rate"]),
        (open(), at_rate("1/s"), vec![]),
    ] {
        let (client, warnings) = listening(client);
        assert!(all_served(&api.with(client).calls("/", 18).await));
        let warnings = warnings.lock().unwrap();
        let is_told = warnings.iter().zip(&words).all(|(line, words)| line.contains(words));
        assert!(is_told && warnings.len() == words.len(), "{warnings:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_that_are_spent_for_a_day_fail_calls_at_once_and_are_tested_now_and_then() {
    for limit in ["", "\nx-ratelimit-limit-tokens: 24000"] {
        let spent = format!("0\nx-ratelimit-reset-tokens: 24h{limit}");
        let api = Api::new(move |_, _, _| {
            (200, Some(("x-ratelimit-remaining-tokens", spent.clone())), 1)
        })
        .with(Client::builder().policies(Policies::built_in().always("openai").unwrap()));
        let call = async || api.send(Request::get("/").extension(Cost(1000))).await.unwrap();
        call().await;
        let shut = call().await;
        assert_eq!((shut.stop(), api.now()), (Stop::GateShut, 1));
        assert!(shut.retry_after().unwrap() > Duration::from_mins(59));
        pass(901_000).await;
        assert_eq!([call().await.stop(), call().await.stop()], [Stop::Served, Stop::GateShut]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_that_is_shown_is_the_rate_that_the_server_takes() {
    let window = Limit::Window(40, Duration::from_secs(2));
    let limits = [Limit::Bucket(20.0, 1), Limit::Bucket(20.0, 20), window];
    for (limit, is_hinted) in limits.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (limiter, start) = (Mutex::new(Limiter::new(limit)), tokio::time::Instant::now());
        let api = Api::new(move |_, _, _| match limiter.lock().unwrap().admit(start.elapsed()) {
            Ok(()) => (200, None, 20),
            Err(wait) if is_hinted => retry_after(wait.as_secs() + 1),
            Err(_) => (429, None, 1),
        });
        let calls: Vec<_> = (0..600).map(|_| api.call("/")).collect();
        pass(8000).await;
        for _ in 0..15 {
            let shown = api.client.stats().gates[0].rate;
            assert!(shown.is_some_and(|it| (13.0..27.0).contains(&it)), "{limit:?} {shown:?}");
            pass(1000).await;
        }
        join_all(calls).await;
    }
}

#[test]
fn a_call_goes_though_the_runtime_of_the_call_before_it_is_no_longer_driven() {
    let runtime = || Builder::new_current_thread().enable_time().build().unwrap();
    let (first, second) = (runtime(), runtime());
    let api = first.block_on(async { Api::new(|_, _, _| (200, None, 1)).with(at_rate("4/s")) });
    first.block_on(async {
        api.calls("/", 1).await;
        let cancelled = api.call("/");
        pass(10).await;
        cancelled.abort();
        pass(1).await;
    });
    let call = async { timeout(Duration::from_secs(30), api.calls("/", 1)).await };
    assert!(all_served(&second.block_on(call).unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_and_says_why_when_unread_answers_hold_every_slot_but_not_behind_slow_ones() {
    use http_body_util::{BodyExt, StreamBody};
    use tower::{Layer, ServiceExt, service_fn};

    for (concurrency, stated, is_read) in [(4, "9", false), (9, "4", false), (4, "9", true)] {
        let (client, warnings) = listening(Client::builder().concurrency(concurrency));
        let service = service_fn(move |_: Request<()>| async move {
            let silence =
                futures_util::stream::pending::<std::io::Result<http_body::Frame<redial::Bytes>>>();
            http::Response::builder()
                .header("concurrency-limit", stated)
                .body(StreamBody::new(silence))
        });
        let service = redial::RetryLayer::new(client.build().unwrap()).layer(service);
        let call = || service.clone().oneshot(Request::new(()));
        let mut unread = Vec::new();
        for _ in 0..4 {
            match call().await.unwrap() {
                answer if is_read => drop(tokio::spawn(answer.collect())),
                answer => unread.push(answer),
            }
        }
        assert_eq!(timeout(Duration::from_secs(20), call()).await.is_err(), is_read);
        let is_told = warnings.lock().unwrap().iter().any(|it| it.contains("not being read"));
        assert_eq!(is_told, !is_read);
    }
}
