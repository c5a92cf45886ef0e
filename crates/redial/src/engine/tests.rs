//! The loop in virtual time, on an exchange that needs no socket.

use std::sync::{LazyLock, Mutex};

use http::{Method, Version};
use http_body_util::{BodyExt, Empty};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::time::sleep;

use super::*;
use crate::{Client, Fate, HintForm, Url};

static URL: LazyLock<Url> = LazyLock::new(|| "http://api.test".parse().unwrap());

/// Always gives the same answer, and notes when it was asked.
struct Fixed {
    status: u16,
    retry_after: Vec<u8>,
    takes: Duration,
    sent: Vec<Instant>,
}

impl Fixed {
    fn new(status: u16, retry_after: &str, takes: Duration) -> Self {
        Self { status, retry_after: retry_after.into(), takes, sent: Vec::new() }
    }
}

impl Exchange for Fixed {
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure> {
        self.sent.push(now);
        sleep(self.takes).await;
        let mut headers = HeaderMap::new();
        headers.insert("number", self.sent.len().into());
        if let Ok(value) = http::HeaderValue::from_bytes(&self.retry_after) {
            headers.insert("retry-after", value);
        }
        let body = Streaming::new(Box::pin(Empty::new().map_err(Into::into)), 0);
        Ok(Response::new(
            self.status.try_into().unwrap(),
            Version::HTTP_11,
            headers,
            URL.clone(),
            body,
        ))
    }

    async fn is_replayable(&mut self) -> bool {
        true
    }
}

fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn client(preset: Policy, retries: u32) -> Client {
    Client::builder()
        .policy(preset.into_builder().retries(retries).build().unwrap())
        .build()
        .unwrap()
}

fn target<'a>(call: &Call<'a>) -> Target<'a> {
    Target::new(
        call.engine.policies.fallback(),
        &Method::GET,
        &URL,
        &HeaderMap::new(),
        &[],
        &Default::default(),
    )
}

/// The number of the response that came back, and the report.
async fn finish(mut call: Call<'_>, server: &mut Fixed) -> (Result<usize, Cause>, Report) {
    let answer = call.run(&target(&call), server).await;
    (
        answer
            .map(|(response, _)| response.header("number").unwrap().parse().unwrap())
            .map_err(|failure| failure.cause),
        call.report,
    )
}

async fn call(client: &Client, server: &mut Fixed) -> (Result<usize, Cause>, Report) {
    finish(Call::new(&client.0.engine, Hooks::new()), server).await
}

#[tokio::test(start_paused = true)]
async fn the_budget_counts_attempts_and_waits_and_never_cuts_an_attempt() {
    for (preset, takes, hint, requests, ends_at) in [
        (Policy::mcp(), 0, "20", 3, 40),
        (Policy::mcp(), 45, "5", 2, 95),
        (Policy::mcp(), 45, "6", 1, 45),
        (Policy::zenrows(), 40, "5", 3, 130),
    ] {
        let started = Instant::now();
        let (last, report) =
            call(&client(preset, 10), &mut Fixed::new(503, hint, secs(takes))).await;
        assert_eq!((last, report.stop()), (Ok(requests), Stop::BudgetSpent));
        assert_eq!((started.elapsed(), report.elapsed()), (secs(ends_at), secs(ends_at)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_response_comes_back_with_no_wait_after_it() {
    let started = Instant::now();
    let (last, report) = call(&Client::new(), &mut Fixed::new(429, "0", Duration::ZERO)).await;

    assert_eq!((last, report.stop(), report.fate()), (Ok(3), Stop::RetriesSpent, Fate::Refused));
    let sources: Vec<_> =
        report.attempts().iter().map(|it| it.wait.map(|wait| wait.hint)).collect();
    assert_eq!(sources, [Some(Some(HintForm::Seconds)), Some(Some(HintForm::Seconds)), None]);
    assert!((500..=552).contains(&started.elapsed().as_millis()));
}

#[tokio::test(start_paused = true)]
async fn no_retries_means_one_request() {
    let (last, report) =
        call(&client(Policy::zenrows(), 0), &mut Fixed::new(503, "", secs(1))).await;
    assert_eq!((last, report.elapsed()), (Ok(1), secs(1)));
}

#[tokio::test(start_paused = true)]
async fn two_thousand_retries_stay_within_bounds() {
    let policy = Policy::standard().into_builder().budget(secs(100_000)).build().unwrap();
    let mut server = Fixed::new(503, "", Duration::ZERO);
    let (last, _) = call(&client(policy, 2000), &mut server).await;

    assert_eq!(last, Ok(2001));
    let bounds = Duration::from_millis(250)..=secs(30);
    assert!(server.sent.windows(2).all(|pair| bounds.contains(&(pair[1] - pair[0]))));
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_is_never_asked_for_again_under_any_preset() {
    let presets = [Policy::standard(), Policy::zenrows(), Policy::mcp(), Policy::sparql()];
    for (preset, limit) in presets.into_iter().zip([60, 190, 190, 300]) {
        let mut server = Fixed::new(200, "", secs(301));
        let (last, report) = call(&client(preset, 3), &mut server).await;
        assert_eq!((last, report.fate()), (Err(Cause::Timeout), Fate::MaybeServed));
        assert_eq!((server.sent.len(), report.elapsed()), (1, secs(limit)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_a_wait_or_an_attempt_at_once() {
    for (takes, fate) in [(0, Fate::Refused), (10, Fate::MaybeServed)] {
        let (client, token) = (Client::new(), CancellationToken::new());
        let mut server = Fixed::new(429, "3", secs(takes));
        let mut call = Call::new(&client.0.engine, Hooks::new());
        call.hooks.cancel = Some(token.clone());

        let started = Instant::now();
        let ((last, report), ()) = tokio::join!(finish(call, &mut server), async {
            sleep(Duration::from_millis(100)).await;
            token.cancel();
        });
        assert_eq!(
            (last, report.stop(), report.fate()),
            (Err(Cause::Cancelled), Stop::Cancelled, fate)
        );
        assert_eq!((server.sent.len(), started.elapsed()), (1, Duration::from_millis(100)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_cancelled_beforehand_sends_nothing() {
    let (client, mut server) = (Client::new(), Fixed::new(200, "", secs(1)));
    let mut call = Call::new(&client.0.engine, Hooks::new());
    call.hooks.cancel.insert(CancellationToken::new()).cancel();
    let (_, report) = finish(call, &mut server).await;
    assert_eq!(
        (server.sent.len(), report.fate(), report.stop()),
        (0, Fate::NotSent, Stop::Cancelled)
    );
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_has_its_own_retries_and_shares_the_budget_only_under_mcp() {
    for (preset, requests) in [(Policy::zenrows(), 3), (Policy::mcp(), 1)] {
        let client = client(preset, 2);
        let (_, earlier) = call(&client, &mut Fixed::new(403, "", secs(45))).await;
        let mut follow_up = Call::new(&client.0.engine, Hooks::new());
        follow_up.follow(earlier);
        let (last, report) = finish(follow_up, &mut Fixed::new(503, "30", Duration::ZERO)).await;
        assert_eq!((last, report.attempts().len()), (Ok(requests), 1 + requests));
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_holds_no_slot_and_a_retry_held_past_its_budget_returns_the_last_response() {
    let policy = Policy::standard().into_builder().budget(secs(10)).build().unwrap();
    let client = Client::builder().policy(policy).concurrency(1).build().unwrap();
    let (mut refused, mut slow) = (Fixed::new(503, "", secs(1)), Fixed::new(200, "", secs(50)));

    let started = Instant::now();
    let ((last, report), _) = tokio::join!(call(&client, &mut refused), call(&client, &mut slow));
    assert_eq!(slow.sent[0] - started, secs(1));
    assert_eq!((last, report.stop(), report.elapsed()), (Ok(1), Stop::BudgetSpent, secs(10)));
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_shown_to_the_observer_and_traced() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let seen = lines.clone();
    let builder = Client::builder().policy(Policy::zenrows());
    let client =
        builder.on_retry(move |it| seen.lock().unwrap().push(it.to_string())).build().unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    // A scoped subscriber would race with other tests over tracing's cache of disabled events.
    tracing::subscriber::set_global_default(subscriber).unwrap();

    call(&client, &mut Fixed::new(429, "17", Duration::ZERO)).await.0.unwrap();

    let line = |number| format!("got 429 (refused); retry {number} of 2 in 17000 ms (retry-after)");
    assert_eq!(*lines.lock().unwrap(), [line(1), line(2)]);
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains(r#"fate="refused" status=429 retry=2 wait_ms=17000"#), "{log}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(503),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_call_passes_its_retries_or_its_budget(
        preset in prop::sample::select(vec![Policy::standard(), Policy::mcp(), Policy::sparql()]),
        status in prop::sample::select(vec![200, 422, 429, 502, 503, 504]),
        retry_after in prop_oneof![any::<Vec<u8>>(), "[0-9.]{1,3}".prop_map(String::into_bytes)],
        (retries, budget, takes) in (0..8_u32, 1..120_u64, 0..20_u64),
    ) {
        let policy = preset.into_builder().budget(secs(budget)).build().unwrap();
        let mut server = Fixed { retry_after, ..Fixed::new(status, "", secs(takes)) };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let (_, report) = runtime.unwrap().block_on(call(&client(policy, retries), &mut server));

        prop_assert_eq!(report.attempts().len(), server.sent.len());
        prop_assert!(server.sent.len() <= retries as usize + 1);
        prop_assert!(server.sent[server.sent.len() - 1] - server.sent[0] <= secs(budget));
    }
}
