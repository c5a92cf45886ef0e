use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redial_policy::{Decision, Policy, Progress, Verdict};

use crate::now;

const NAMES: [&str; 8] = [
    "retry-after",
    "retry-after-ms",
    "date",
    "ratelimit",
    "ratelimit-remaining",
    "ratelimit-reset",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

/// Random bytes alone would almost never get past the first check of a parser.
fn header_maps() -> impl Strategy<Value = HeaderMap> {
    let value = prop_oneof![
        any::<Vec<u8>>(),
        "[0-9]{1,25}(\\.[0-9]{0,12})?".prop_map(String::into_bytes),
        "[0-9]{1,2}".prop_map(String::into_bytes),
        "a;r=-?[0-9];t=-?[0-9]{1,16}".prop_map(String::into_bytes),
        "(Sun|Fri), [0-3][0-9] (Nov|Dec) [0-9]{4} 23:59:[0-6]0 GMT".prop_map(String::into_bytes),
    ];
    prop::collection::vec((prop::sample::select(&NAMES[..]), value), 0..5).prop_map(|lines| {
        let valid = |(name, bytes): (_, Vec<u8>)| {
            Some((HeaderName::from_static(name), HeaderValue::from_bytes(&bytes).ok()?))
        };
        lines.into_iter().filter_map(valid).collect()
    })
}

fn durations() -> impl Strategy<Value = Duration> {
    prop_oneof![
        30 => (1..5_000_u64).prop_map(Duration::from_millis),
        10 => (1..31_536_000_u64).prop_map(Duration::from_secs),
        1 => prop::sample::select(vec![Duration::ZERO, Duration::from_nanos(1), Duration::MAX]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(429),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_headers_and_settings_keep_a_call_within_its_bounds(
        answers in prop::collection::vec((header_maps(), any::<f64>(), 0..2_000_u64), 8),
        retries in 0..7_u32,
        [min, base, max, budget] in [durations(), durations(), durations(), durations()],
        max_hint in prop::option::of(durations()),
        jitter in 0.0..=1.0_f64,
    ) {
        let builder = Policy::standard().into_builder().retries(retries).budget(budget);
        let builder = builder.min_wait(min).base_wait(base).max_wait(max);
        let Ok(policy) = builder.max_hint(max_hint).hint_jitter(jitter).build() else {
            return Ok(());
        };

        let mut progress = Progress::new();
        for (headers, random, took_ms) in answers {
            progress.elapsed += Duration::from_millis(took_ms);
            let status = StatusCode::TOO_MANY_REQUESTS;
            let outcome = policy.judge(status, &headers, Verdict::ByStatus, now());
            let Decision::Retry(wait) = policy.decide(&outcome, &progress, random) else { break };

            let (floor, ceiling) = match outcome.hint {
                Some(hint) => {
                    let asked = hint.duration.min(max_hint.unwrap_or(Duration::MAX)).max(min);
                    (asked, asked.mul_f64(1.0 + jitter) + Duration::from_micros(1))
                }
                None => (min, max.max(min)),
            };
            prop_assert!((floor..=ceiling).contains(&wait.duration));
            progress.elapsed += wait.duration;
            progress.retries += 1;
            prop_assert!(progress.elapsed <= budget);
            prop_assert!(progress.retries <= retries);
        }
    }
}
