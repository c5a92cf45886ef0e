use redial_policy::{Decision, HintForm, Policy, Progress, Stop};

use crate::{answer, wait_ms};

/// The wait in milliseconds with no jitter, or `None` if the headers hold no usable hint.
fn hinted(policy: &Policy, lines: &[(&'static str, &str)]) -> Option<u128> {
    let outcome = answer(policy, 429, lines);
    outcome.hint.map(|_| wait_ms(policy, &outcome, 0, 0.0))
}

fn standard(lines: &[(&'static str, &str)]) -> Option<u128> {
    hinted(&Policy::standard(), lines)
}

#[test]
fn zenrows_takes_whole_seconds_within_its_limits_and_adds_no_jitter() {
    let policy = Policy::zenrows();
    for (text, ms) in [("5", 5000), ("0", 250), (" 7 ", 7000), ("99999", 30_000)] {
        let outcome = answer(&policy, 429, &[("retry-after", text)]);
        assert_eq!(wait_ms(&policy, &outcome, 0, 1.0), ms, "{text:?}");
    }
}

#[test]
fn zenrows_reads_no_other_form() {
    for line in [
        ("retry-after", "1.5"),
        ("retry-after", "Wed, 21 Oct 2026 07:28:00 GMT"),
        ("retry-after-ms", "900"),
        ("ratelimit", "\"a\";r=0;t=9"),
        ("x-ratelimit-reset", "9"),
    ] {
        assert_eq!(hinted(&Policy::zenrows(), &[line]), None, "{line:?}");
    }
}

#[test]
fn junk_is_no_hint() {
    for text in ["NaN", "inf", "-1", "+1", "1e3", "0x10", "abc", "", ".", "1.", ".5", "1 2", "５"]
    {
        for policy in [Policy::standard(), Policy::zenrows()] {
            assert_eq!(hinted(&policy, &[("retry-after", text)]), None, "{text:?}");
        }
    }
}

#[test]
fn fractions_and_milliseconds_are_read() {
    assert_eq!(standard(&[("retry-after", "1.5")]), Some(1500));
    assert_eq!(standard(&[("retry-after-ms", "1250")]), Some(1250));
}

#[test]
fn the_longer_of_two_valid_values_wins() {
    assert_eq!(standard(&[("retry-after", "2"), ("retry-after", "7")]), Some(7000));
    assert_eq!(standard(&[("retry-after", "7"), ("retry-after", "junk")]), Some(7000));
    assert_eq!(standard(&[("retry-after", "1"), ("retry-after-ms", "1400")]), Some(1400));
}

#[test]
fn an_exact_wait_refines_the_retry_after_that_it_was_rounded_to() {
    assert_eq!(standard(&[("retry-after", "2"), ("x-retry-in", "1.25s")]), Some(1250));
    assert_eq!(standard(&[("retry-after", "5"), ("x-retry-in", "1.25s")]), Some(5000));
}

#[test]
fn all_three_date_forms_are_read() {
    for text in [
        "Sun, 06 Nov 1994 08:49:40 GMT",
        "Sunday, 06-Nov-94 08:49:40 GMT",
        "Sun Nov  6 08:49:40 1994",
    ] {
        assert_eq!(standard(&[("retry-after", text)]), Some(3000), "{text}");
    }
}

#[test]
fn a_leap_second_is_a_date() {
    assert_eq!(standard(&[("retry-after", "Sun, 06 Nov 1994 08:49:60 GMT")]), Some(23_000));
}

#[test]
fn a_date_counts_from_the_servers_clock() {
    for hour in ["07", "09"] {
        let date = format!("Sun, 06 Nov 1994 {hour}:49:37 GMT");
        let retry_after = format!("Sun, 06 Nov 1994 {hour}:49:40 GMT");
        assert_eq!(standard(&[("date", &date), ("retry-after", &retry_after)]), Some(3000));
    }
}

#[test]
fn zero_and_a_past_date_get_the_floor() {
    assert_eq!(standard(&[("retry-after", "0")]), Some(250));
    assert_eq!(standard(&[("retry-after", "Thu, 01 Jan 1970 00:00:00 GMT")]), Some(250));
}

#[test]
fn a_spent_quota_is_waited_for_in_every_draft() {
    let spent_and_not = "\"burst\";r=0;t=4;pk=:YQ==:, \"daily\";r=900;t=80";
    assert_eq!(standard(&[("ratelimit", spent_and_not)]), Some(4000));
    assert_eq!(standard(&[("ratelimit", "a;r=0;t=4"), ("ratelimit", "b;r=0;t=6")]), Some(6000));
    assert_eq!(standard(&[("ratelimit", "limit=9, remaining=0, reset=5")]), Some(5000));
    assert_eq!(standard(&[("ratelimit-remaining", "0"), ("ratelimit-reset", "6")]), Some(6000));
}

#[test]
fn a_quota_that_is_malformed_or_not_spent_is_no_hint() {
    assert_eq!(standard(&[("ratelimit", "\"a\";r=3;t=4")]), None);
    assert_eq!(standard(&[("ratelimit", "\"a\";r=0;t=-4")]), None);
    assert_eq!(standard(&[("ratelimit", "\"a;r=0;t=4")]), None);
    assert_eq!(standard(&[("x-ratelimit-remaining", "12"), ("x-ratelimit-reset", "60")]), None);
}

#[test]
fn x_ratelimit_reset_is_a_delay_or_a_unix_time() {
    let date = ("date", "Sun, 09 Sep 2001 01:46:40 GMT");
    for reset in ["8", "1000000008", "1000000008000"] {
        assert_eq!(standard(&[date, ("x-ratelimit-reset", reset)]), Some(8000), "{reset}");
    }
}

#[test]
fn retry_after_comes_before_a_quota() {
    assert_eq!(standard(&[("retry-after", "2"), ("ratelimit", "a;r=0;t=40")]), Some(2000));
}

#[test]
fn jitter_adds_up_to_a_tenth() {
    for policy in [Policy::standard(), Policy::sparql()] {
        let outcome = answer(&policy, 503, &[("retry-after", "10")]);
        assert_eq!(wait_ms(&policy, &outcome, 0, 0.0), 10_000);
        assert_eq!(wait_ms(&policy, &outcome, 0, 1.0), 11_000);
    }
}

#[test]
fn the_maximum_wait_does_not_shorten_a_hint() {
    assert_eq!(standard(&[("retry-after", "80")]), Some(80_000));
}

#[test]
fn a_long_hint_is_clamped_or_ends_the_call() {
    let endless = "9".repeat(400);
    let decide = |policy: Policy| {
        policy.decide(&answer(&policy, 429, &[("retry-after", &endless)]), &Progress::new(), 1.0)
    };
    let strict = Policy::zenrows().into_builder().give_up_on_long_hint(true).build().unwrap();

    assert_eq!(hinted(&Policy::sparql(), &[("retry-after", &endless)]), Some(300_000));
    assert_eq!(decide(Policy::standard()), Decision::Stop(Stop::BudgetSpent));
    assert_eq!(decide(strict), Decision::Stop(Stop::HintTooLong));
}

#[test]
fn forms_can_be_switched_on_and_off() {
    let builder = Policy::zenrows().into_builder();
    let policy = builder
        .hint_form(HintForm::Date, true)
        .hint_form(HintForm::Seconds, false)
        .build()
        .unwrap();
    assert_eq!(hinted(&policy, &[("retry-after", "Sun, 06 Nov 1994 08:49:40 GMT")]), Some(3000));
    assert_eq!(hinted(&policy, &[("retry-after", "3")]), None);
}
