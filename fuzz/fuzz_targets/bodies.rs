//! Under every built-in policy, any body gives a wait within the budget, a scope and a cost.

#![no_main]

use std::sync::LazyLock;
use std::time::SystemTime;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use redial_policy::{Answer, Decision, Policies, Progress, Verdict};

static POLICIES: LazyLock<Policies> = LazyLock::new(Policies::built_in);

/// Puts the text where policies look for a wait.
const FRAMES: [(&str, &str); 5] = [
    ("", ""),
    (r#"{"retry_after":"#, "}"),
    (r#"{"error":{"message":"try again in "#, r#""}}"#),
    (r#"{"error":{"details":[{"retryDelay":""#, r#""}]}}"#),
    (
        r#"{"errors":[{"extensions":{"code":"THROTTLED"}}],"extensions":{"cost":{"requestedQueryCost":"#,
        r#","throttleStatus":{"currentlyAvailable":0,"restoreRate":1e-9}}}}"#,
    ),
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let url = "http://a/graphql".parse().unwrap();
    for (start, end) in FRAMES {
        let body = [start.as_bytes(), data, end.as_bytes()].concat();
        for policy in POLICIES.names().map(|(name, _)| POLICIES.get(name).unwrap()) {
            policy.estimate(&url, &headers, &body);
            policy.gate_by().iter().for_each(|part| drop(part.of(&url, &headers, &body)));
            for status in [StatusCode::OK, StatusCode::TOO_MANY_REQUESTS] {
                let mut answer = Answer::new(status, &headers, SystemTime::now());
                (answer.body, answer.path) = (&body, url.path());
                let outcome = policy.judge_answer(&answer, Verdict::ByStatus);
                if let Decision::Retry(wait) = policy.decide(&outcome, &Progress::new(), 1.0) {
                    assert!(!wait.duration.is_zero() && wait.duration <= policy.budget());
                }
            }
        }
    }
});
