use std::time::Duration;

use redial_policy::{Policy, PolicyBuilder};

fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn presets_have_their_documented_counts_and_times() {
    let cells = |policy: Policy| {
        let timeouts = policy.timeouts();
        (policy.retries(), policy.budget(), timeouts.headers, timeouts.whole, timeouts.idle)
    };
    assert_eq!(cells(Policy::standard()), (2, secs(90), secs(60), None, Some(secs(60))));
    assert_eq!(cells(Policy::zenrows()), (2, secs(90), secs(190), Some(secs(190)), None));
    assert_eq!(cells(Policy::mcp()), (0, secs(50), secs(190), Some(secs(190)), None));
    assert_eq!(cells(Policy::sparql()), (3, secs(900), secs(300), Some(secs(300)), Some(secs(60))));
}

#[test]
fn a_bad_setting_is_named_with_its_value() {
    let error = |change: fn(PolicyBuilder) -> PolicyBuilder| {
        change(Policy::standard().into_builder()).build().unwrap_err().to_string()
    };
    assert_eq!(
        error(|it| it.budget(Duration::ZERO)),
        "the budget is 0ns, but must be above zero and at most a year"
    );
    assert!(error(|it| it.max_wait(Duration::ZERO)).starts_with("the maximum wait is 0ns"));
    assert!(error(|it| it.timeout(Duration::MAX)).starts_with("the timeout is 1844"));
    assert!(error(|it| it.hint_jitter(f64::NAN)).starts_with("the hint jitter is NaN"));
    assert!(error(|it| it.refusals([429, 200])).starts_with("a refusal status is 200"));
    assert!(error(|it| it.max_hint(Some(secs(1) / 10))).starts_with("the longest hint is 100ms"));
}

#[test]
fn connecting_times_out_before_the_attempt_does() {
    let policy = Policy::standard().into_builder().timeout(secs(1)).build().unwrap();
    assert!(policy.timeouts().connect < secs(1));
}
