//! Any rate, part or `redial.toml` is refused, or gives policies that can pace and judge a call.

#![no_main]

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use redial_policy::{Answer, Pacer, Part, Policies, Policy, Progress, Rate, Verdict};

fn exercise(policy: &Policy, text: &str) {
    let (mut pacer, headers) = (Pacer::new(policy), HeaderMap::new());
    for tokens in [0, 1, u64::MAX] {
        pacer.sent(pacer.due(tokens).min(Duration::from_secs(1 << 32)), tokens, 1);
    }
    for status in [StatusCode::OK, StatusCode::TOO_MANY_REQUESTS] {
        let mut answer = Answer::new(status, &headers, SystemTime::UNIX_EPOCH);
        (answer.body, answer.path) = (text.as_bytes(), text);
        policy.decide(&policy.judge_answer(&answer, Verdict::ByStatus), &Progress::new(), 1.0);
    }
    policy.timeouts();
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let url = "http://a/b/c?d=e".parse().unwrap();
    if let Ok(rate) = text.parse::<Rate>() {
        assert_eq!(rate.to_string().parse::<Rate>().ok(), Some(rate));
        exercise(&Policy::standard().with_rate(rate), text);
    }
    if let Ok(part) = text.parse::<Part>() {
        part.of(&url, &HeaderMap::new(), br#"{"a":[{"b":1}]}"#);
    }
    for start in ["", "[policy.a]\n", "[[policy.a.rule]]\nfate = 'refused'\n"] {
        let Ok(policies) = Policies::from_toml(&[start, text].concat()) else { continue };
        let (own, _) = policies.names().next().unwrap();
        exercise(policies.get(own).unwrap(), text);
        exercise(policies.choose(&url), text);
    }
});
