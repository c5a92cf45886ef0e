use std::time::Duration;

use http::{Method, StatusCode};
use redial_policy::{Cause, Decision, Fate, Outcome, Policy, Progress, Stop, Verdict};

use crate::{answer, headers, now, wait_ms};

/// Every preset, with a retry to spend.
fn presets() -> [Policy; 4] {
    [Policy::standard(), Policy::zenrows(), Policy::mcp(), Policy::sparql()]
        .map(|preset| preset.into_builder().retries(1).build().unwrap())
}

fn stop(policy: &Policy, outcome: &Outcome, idempotent: bool) -> Option<Stop> {
    let mut progress = Progress::new();
    progress.idempotent = idempotent;
    match policy.decide(outcome, &progress, 0.5) {
        Decision::Retry(_) => None,
        Decision::Stop(stop) => Some(stop),
    }
}

#[test]
fn statuses_have_the_fate_that_the_preset_gives_them() {
    let fates = |status| presets().map(|policy| answer(&policy, status, &[]).fate);
    for status in [429, 503] {
        assert_eq!(fates(status), [Fate::Refused; 4]);
    }
    for status in [502, 504] {
        assert_eq!(
            fates(status),
            [Fate::MaybeServed, Fate::Refused, Fate::Refused, Fate::MaybeServed]
        );
    }
    for status in (200..600).filter(|status| ![429, 502, 503, 504].contains(status)) {
        let means_more_to_standard = matches!(status, 403 | 408 | 425 | 520..=526 | 529);
        for policy in presets().iter().skip(means_more_to_standard.into()) {
            let outcome = answer(policy, status, &[("retry-after", "1")]);
            assert_eq!(stop(policy, &outcome, true), Some(Stop::Served), "{status}");
        }
    }
}

#[test]
fn what_was_not_done_is_retried_even_for_a_post() {
    use Cause::*;
    for cause in [Dns, ConnectionRefused, Unreachable, ConnectTimeout, Connect, StreamRefused] {
        for policy in presets() {
            assert_eq!(stop(&policy, &Outcome::failed(cause), false), None, "{cause}");
        }
    }
}

#[test]
fn a_timeout_a_cancel_and_a_bad_certificate_are_never_retried() {
    for (cause, fate, why) in [
        (Cause::Timeout, Fate::MaybeServed, Stop::Timeout),
        (Cause::Cancelled, Fate::MaybeServed, Stop::Cancelled),
        (Cause::Tls, Fate::NotSent, Stop::Permanent),
    ] {
        let outcome = Outcome::failed(cause);
        assert_eq!(outcome.fate, fate);
        assert_eq!(presets().map(|policy| stop(&policy, &outcome, true)), [Some(why); 4]);
    }
}

#[test]
fn a_drop_is_resent_only_where_the_preset_finds_it_safe() {
    let dropped = Outcome::failed(Cause::Dropped);
    let no = Some(Stop::UnsafeToResend);
    assert_eq!(presets().map(|policy| stop(&policy, &dropped, true)), [None, None, no, None]);
    assert_eq!(presets().map(|policy| stop(&policy, &dropped, false)), [no, no, no, None]);
}

#[test]
fn only_a_query_is_repeated_after_a_cut_body() {
    let stops = presets().map(|policy| {
        stop(&policy, &policy.judge(StatusCode::OK, &headers(&[]), Verdict::Cut, now()), true)
    });
    let served = Some(Stop::Served);
    assert_eq!(stops, [served, served, served, None]);
}

#[test]
fn zenrows_does_not_trust_an_idempotency_key() {
    let keyed = headers(&[("idempotency-key", "k1")]);
    assert!(Policy::standard().is_idempotent(&Method::POST, &keyed));
    assert!(!Policy::zenrows().is_idempotent(&Method::POST, &keyed));
    assert!(!Policy::standard().is_idempotent(&Method::POST, &headers(&[("idempotency-key", "")])));
    assert!(Policy::zenrows().is_idempotent(&Method::PUT, &headers(&[])));
}

#[test]
fn trust_in_an_idempotency_key_is_a_setting() {
    let keyed = headers(&[("idempotency-key", "k1")]);
    for (preset, trust) in [(Policy::zenrows(), true), (Policy::standard(), false)] {
        let policy = preset.into_builder().trust_idempotency_key(trust).build().unwrap();
        assert_eq!(policy.is_idempotent(&Method::POST, &keyed), trust);
    }
}

#[test]
fn back_off_is_full_jitter_under_a_doubling_ceiling() {
    let policy = Policy::zenrows().into_builder().retries(u32::MAX).build().unwrap();
    let outcome = answer(&policy, 503, &[]);
    for (retry, waits) in [
        (0, [250, 625, 1000]),
        (1, [250, 1125, 2000]),
        (2, [250, 2125, 4000]),
        (5, [250, 15_125, 30_000]),
        (9, [250, 15_125, 30_000]),
        (u32::MAX - 1, [250, 15_125, 30_000]),
    ] {
        assert_eq!([0.0, 0.5, 1.0].map(|random| wait_ms(&policy, &outcome, retry, random)), waits);
    }
}

#[test]
fn a_maximum_wait_under_the_floor_gives_the_floor() {
    let builder = Policy::standard().into_builder();
    let policy = builder.max_wait(Duration::from_millis(10)).build().unwrap();
    assert_eq!(wait_ms(&policy, &answer(&policy, 503, &[]), 1, 1.0), 250);
}

#[test]
fn a_wait_may_end_exactly_on_the_budget() {
    let policy = Policy::zenrows();
    let outcome = answer(&policy, 503, &[("retry-after", "5")]);
    let mut progress = Progress::new();
    progress.elapsed = Duration::from_secs(85);
    assert!(matches!(policy.decide(&outcome, &progress, 0.0), Decision::Retry(_)));
    progress.elapsed += Duration::from_nanos(1);
    assert_eq!(policy.decide(&outcome, &progress, 0.0), Decision::Stop(Stop::BudgetSpent));
}
