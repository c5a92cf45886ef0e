//! What real APIs answer, after their documentation, and what each policy makes of it.
//!
//! An answer is written as `STATUS [PATH] | HEADER | HEADER | BODY`, and is to a `POST`.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderName};
use redial_policy::{
    Answer, Decision, Gate, Policies, Policy, Progress, Rank, Resend, Signal, Verdict,
};

/// 2027-01-15T08:00:00Z
const NOW: Duration = Duration::from_secs(1_800_000_000);

fn named(name: &str) -> Policy {
    Policies::built_in().get(name).unwrap().clone()
}

/// The fate, then the wait in milliseconds, `backoff` or the stop, and how far a rule says it reaches.
fn judge(policy: &Policy, written: &str, took: Duration) -> (String, Signal) {
    let (mut parts, mut headers, mut body) = (written.split(" | "), HeaderMap::new(), "");
    let first = parts.next().unwrap();
    for part in parts {
        match part
            .split_once(": ")
            .and_then(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value)))
        {
            Some((name, value)) => drop(headers.append(name, value.parse().unwrap())),
            None => body = part,
        }
    }
    headers.entry("content-type").or_insert("application/json".parse().unwrap());
    let mut answer = Answer::new(first[..3].parse().unwrap(), &headers, UNIX_EPOCH + NOW);
    (answer.path, answer.safe_method, answer.took) = (first[3..].trim(), false, took);
    if policy.wants_body(&answer) {
        answer.body = body.as_bytes();
    }
    let outcome = policy.judge_answer(&answer, Verdict::ByStatus);
    let next = match policy.decide(&outcome, &Progress::new(), 0.0) {
        Decision::Retry(wait) if wait.hint.is_none() => "backoff".into(),
        Decision::Retry(wait) => wait.duration.as_millis().to_string(),
        Decision::Stop(_) if outcome.for_good => "for-good".into(),
        Decision::Stop(stop) => stop.as_str().into(),
    };
    let covers = outcome.covers.map(|it| format!(" {it:?}")).unwrap_or_default();
    (format!("{} {next}{covers}", outcome.fate), policy.signal(&outcome, &headers, answer.now))
}

#[track_caller]
fn check(policy: &str, rows: &[(&str, &str)]) {
    for (answer, expected) in rows {
        assert_eq!(
            judge(&named(policy), answer, Duration::ZERO).0,
            *expected,
            "{policy}: {answer}"
        );
    }
}

/// A gate that has seen this answer to its first request.
fn gate_after(answer: &str) -> Gate {
    let mut gate = Gate::new();
    let ticket = gate.sent(Duration::ZERO, Rank::First);
    gate.answered(Duration::ZERO, &ticket, &judge(&Policy::standard(), answer, Duration::ZERO).1);
    gate
}

#[test]
#[rustfmt::skip]
fn standard_knows_the_refusals_that_are_unambiguous() {
    check("standard", &[
        ("403 | retry-after: 60", "refused 60000"),
        ("403 | x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000020", "refused 20000"),
        (r#"403 | {"error":{"errors":[{"reason":"userRateLimitExceeded"}]}}"#, "refused backoff"),
        ("408", "refused backoff"),
        (r#"429 | retry-after: 1 | {"retry_after":850}"#, "refused 1000"),
        (r#"504 | content-type: application/problem+json | {"type":"a#temporary-reduced-capacity"}"#, "maybe-served unsafe-to-resend"),
        ("425", "refused backoff"),
        ("529", "refused backoff"),
        ("429 | retry-after: 30 | error code: 1015", "refused 30000"),
        (r#"400 | content-type: application/problem+json | {"type":"https://iana.org/assignments/http-problem-types#quota-exceeded"}"#, "refused backoff"),
        (r#"429 | {"error":{"code":"insufficient_quota"}}"#, "refused for-good"),
        (r#"429 | {"policyName":"DAILY"}"#, "refused for-good"),
        ("429 | retry-after: 1 | x-ratelimit-global: true | x-ratelimit-scope: global", "refused 1000 Account"),
        ("429 | retry-after: 1 | x-ratelimit-scope: shared", "refused 1000 Scope"),
        ("429 | retry-after: 2 | ratelimit-reason: jira-burst-based", "refused 2000 Route"),
        ("429 | retry-after: 2 | ratelimit-reason: jira-quota-tenant-based", "refused 2000"),
        ("429 | ratelimit-limit: 100;w=21600 | ratelimit-remaining: 0;w=21600", "refused budget-spent Route"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_only_looks_like_a_refusal_stays_served() {
    let rows = [
        "403",
        "403 | retry-after: soon",
        "403 | x-ratelimit-remaining: 4999 | x-ratelimit-reset: 1800000020",
        "403 | x-ratelimit-reset: 1800000020",
        "403 | x-ratelimit-remaining-tokens: 0 | x-ratelimit-reset-tokens: 0",
        "403 | content-type: text/html | error code: 1020",
        r#"403 | {"message":"Resource not accessible by integration"}"#,
        r#"403 | {"error":{"errors":[{"reason":"insufficientPermissions"}]}}"#,
        "401 | retry-after: 5",
        "404 | x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000020",
        r#"400 | {"__type":"ValidationException","message":"ThrottlingException is no table"}"#,
        r#"400 | {"type":"https://iana.org/assignments/http-problem-types#quota-exceeded"}"#,
        r#"400 | {"retry_after":5}"#,
        "202 | retry-after: 5",
        "301 | retry-after: 5",
        "200 | x-should-retry: true",
        r#"200 | {"ok":false,"error":"channel_not_found"}"#,
        r#"200 | {"error":{"code":"insufficient_quota"}}"#,
        r#"200 /graphql | x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000020 | {"data":{"id":1}}"#,
        r#"200 /graphql | {"data":{"id":1},"errors":[{"type":"RATE_LIMITED","extensions":{"code":"THROTTLED"}}]}"#,
        r#"200 /graphql | {"errors":[{"type":"NOT_FOUND","extensions":{"code":"MAX_COST_EXCEEDED"}}]}"#,
        r#"200 /graphql | {"errors":[{"type":"RATE_LIMITED"}],"data":{"cut"#,
        r#"200 /graphql | content-type: text/event-stream | {"errors":[{"type":"RATE_LIMITED"}]}"#,
        r#"200 /repos/a/b/contents/sample.json | {"errors":[{"type":"RATE_LIMITED"}]}"#,
        r#"200 | {"error":{"code":"maxlag"}}"#,
    ];
    for (policy, _) in Policies::built_in().names() {
        check(policy, &rows.map(|answer| (answer, "served served")));
    }
}

#[test]
#[rustfmt::skip]
fn standard_reads_every_spelling_of_a_wait() {
    check("standard", &[
        ("429 | retry-after: 1800000002", "refused 2000"),
        ("429 | retry-after: 1800000002500", "refused 2500"),
        ("429 | retry-after: 2.128", "refused 2128"),
        ("429 | retry-after: 45s", "refused 45000"),
        ("429 | retry-after: 2027-01-15T09:00:09+01:00", "refused 9000"),
        ("429 | x-ms-retry-after-ms: 1500", "refused 1500"),
        ("503 | x-amz-retry-after: 1500", "refused 1500"),
        (r#"429 | {"retry_after":64.57}"#, "refused 64570"),
        (r#"429 | retry-after: 65 | {"retry_after":64.57}"#, "refused 65000"),
        (r#"429 | {"ok":false,"parameters":{"retry_after":9}}"#, "refused 9000"),
        (r#"429 | [{"error":{"details":[{"links":[]},{"retryDelay":"17s"}]}}]"#, "refused 17000"),
        (r#"429 | {"retry_after":-1}"#, "refused backoff"),
        (r#"429 | {"retry_after":1e300}"#, "refused backoff"),
        (r#"429 | retry-after: 2 | {"error":"API rate limit exceeded","count":"4","limit":"3"}"#, "refused 2000"),
        ("429 | x-rate-limit-remaining: 0 | x-rate-limit-reset: 1800000030", "refused 30000"),
        ("429 | x-rate-limit-remaining: 847 | x-rate-limit-reset: 1800000030", "refused backoff"),
        ("429 | x-ratelimit-remaining: 0.0 | x-ratelimit-used: 100 | x-ratelimit-reset: 2", "refused 2000"),
        ("429 | x-ratelimit-remaining: 0 | x-ratelimit-reset: 2027-01-15T08:01Z", "refused 60000"),
        ("429 | x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000009.1 | x-ratelimit-reset-after: 1.5", "refused 1500"),
        ("429 | x-ratelimit-remaining-requests: 4999 | x-ratelimit-reset-requests: 12ms | x-ratelimit-remaining-tokens: 0 | x-ratelimit-reset-tokens: 1m2.5s", "refused 62500"),
        ("429 | x-ratelimit-limit-tokens: 160000 | x-ratelimit-remaining-tokens: 0 | x-ratelimit-reset-tokens: 6m0s", "refused 60000"),
        ("429 | x-ratelimit-remaining-tokens: 0 | x-ratelimit-reset-tokens: 7", "refused 7000"),
        ("429 | x-ratelimit-remaining-tokens: -1 | x-ratelimit-reset-tokens: 0", "refused backoff"),
        ("429 | anthropic-ratelimit-requests-remaining: 9 | anthropic-ratelimit-requests-reset: 2027-01-15T08:00:50Z | anthropic-ratelimit-output-tokens-remaining: 0 | anthropic-ratelimit-output-tokens-reset: 2027-01-15T08:00:08Z", "refused 8000"),
        ("429 | x-hubspot-ratelimit-max: 100 | x-hubspot-ratelimit-remaining: 0 | x-hubspot-ratelimit-interval-milliseconds: 10000 | x-hubspot-ratelimit-daily-remaining: 9", "refused 10000"),
        ("429 | x-rate-limit-limit: 5 | x-rate-limit-interval: 1s", "refused 1000"),
        (r#"429 | ratelimit: "burst";r=0 | ratelimit-policy: "day";q=9;w=86400, "burst";q=100;w=60"#, "refused 60000"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_quota_on_a_success_holds_the_next_request_for_as_long_as_it_must() {
    for (answer, milliseconds) in [
        ("200 | x-rate-limit-remaining: 0 | x-rate-limit-reset: 1800000030", 30_000),
        ("200 | x-rate-limit-remaining: 1 | x-rate-limit-reset: 1800000030", 0),
        ("200 | x-ratelimit-limit-requests: 500 | x-ratelimit-remaining-requests: 0 | x-ratelimit-reset-requests: 1m0s", 120),
        ("200 | x-ratelimit-limit-tokens: 500 | x-ratelimit-remaining-tokens: 0 | x-ratelimit-reset-tokens: 3s", 3000),
        ("200 | x-ratelimit-remaining-requests: 0 | x-ratelimit-reset-requests: 0", 0),
        ("200 | x-shopify-shop-api-call-limit: 40/40", 500),
        ("200 | x-shopify-shop-api-call-limit: 32/40", 0),
        ("200 | x-hubspot-ratelimit-remaining: 0 | x-hubspot-ratelimit-interval-milliseconds: 10000", 10_000),
        ("200 | x-rate-limit-limit: 5 | x-rate-limit-interval: 1s", 210),
        ("200 | ratelimit-limit: 100;w=21600 | ratelimit-remaining: 0;w=21600", 0),
        ("200 | x-ratelimit-limit: 3 | x-ratelimit-remaining: 0", 0),
        ("200 | age: 3000 | x-ratelimit-remaining: 0 | x-ratelimit-reset: 30", 0),
    ] {
        let held = gate_after(answer).pause(Duration::ZERO);
        assert_eq!((held.as_secs_f64() * 1000.0).round(), f64::from(milliseconds), "{answer}");
    }
    assert_eq!(gate_after("200 | x-concurrency-limit: 3").slots(), Some(3));
    assert_eq!(gate_after(r#"200 | ratelimit-policy: "a";q=4;qu="concurrent-requests""#).slots(), Some(4));
}

#[test]
#[rustfmt::skip]
fn a_gateway_may_hide_finished_work() {
    let envoy = |reason| format!("503 | upstream connect error or disconnect/reset before headers. {reason}");
    check("standard", &[
        (&envoy("reset reason: connection termination"), "maybe-served unsafe-to-resend"),
        (&envoy("retried and the latest reset reason: overflow"), "maybe-served unsafe-to-resend"),
        (&envoy("reset reason: overflow"), "refused backoff"),
        (&envoy("reset reason: remote connection failure"), "refused backoff"),
        ("502 | x-ratelimit-reset: 3000 | x-should-retry: true", "maybe-served backoff"),
        ("503 | no healthy upstream", "refused backoff"),
        ("503 | <title>503 Backend fetch failed</title>", "maybe-served unsafe-to-resend"),
        ("503 | proxy-status: edge; error=http_response_timeout", "maybe-served unsafe-to-resend"),
        ("520", "maybe-served unsafe-to-resend"),
        ("522", "maybe-served unsafe-to-resend"),
        ("524", "maybe-served unsafe-to-resend"),
        ("521", "refused backoff"),
        ("523", "refused backoff"),
        ("525", "refused backoff"),
        ("526", "refused backoff"),
    ]);
    let late = |policy, answer| judge(&named(policy), answer, Duration::from_secs(30)).0;
    assert_eq!(late("standard", "503 | retry-after: 1"), "maybe-served unsafe-to-resend");
    assert_eq!(late("standard", "429"), "refused backoff");
    assert_eq!(late("zenrows", "503"), "refused backoff");
    assert_eq!(late("gemini", r#"503 | {"error":{"status":"UNAVAILABLE"}}"#), "refused backoff Scope");
}

#[test]
#[rustfmt::skip]
fn the_server_may_overrule_whether_to_retry_but_not_the_fate() {
    check("standard", &[
        ("429 | x-should-retry: false", "refused permanent"),
        ("504 | x-should-retry: false", "maybe-served permanent"),
        ("504 | x-should-retry: true", "maybe-served backoff"),
        ("409 | stripe-should-retry: true | retry-after: 2", "served 2000"),
        ("500 | stripe-should-retry: false", "served served"),
    ]);
    let never = Policy::standard().into_builder().resend(Resend::Never).build().unwrap();
    assert_eq!(judge(&never, "504 | x-should-retry: true", Duration::ZERO).0, "maybe-served unsafe-to-resend");
}

#[test]
#[rustfmt::skip]
fn each_vendor_knows_its_own() {
    check("openai", &[
        (r#"429 | {"error":{"code":"rate_limit_exceeded","message":"Limit reached. Please try again in 1.2s. See the docs."}}"#, "refused 1200"),
        (r#"429 | {"error":{"code":"429","message":"Please retry after 6 seconds."}}"#, "refused 6000"),
        (r#"429 | retry-after: 1 | {"error":{"code":"credit_balance_exhausted"}}"#, "refused for-good"),
        (r#"402 | {"error":{"code":"project_spend_limit_exceeded"}}"#, "refused for-good"),
        (r#"429 | {"error":{"message":"Request too large for a model"}}"#, "refused permanent Route"),
        ("500", "served served"),
    ]);
    check("anthropic", &[
        (r#"529 | {"error":{"type":"overloaded_error"}}"#, "refused backoff"),
        (r#"429 | {"error":{"details":{"error_code":"enforced_spend_limit_reached"}}}"#, "refused for-good"),
        ("402", "refused for-good"),
    ]);
    check("gemini", &[
        (r#"429 | {"error":{"details":[{"violations":[{"quotaId":"RequestsPerMinute"}]},{"retryDelay":"17s"}]}}"#, "refused 17000"),
        (r#"429 | {"error":{"details":[{"violations":[{"quotaId":"RequestsPerDayPerModel"}]},{"retryDelay":"17s"}]}}"#, "refused for-good"),
    ]);
    check("github", &[
        (r#"403 | x-ratelimit-remaining: 4000 | {"message":"You have exceeded a secondary rate limit."}"#, "refused 60000 Account"),
        (r#"429 | retry-after: 7 | {"message":"You have exceeded a secondary rate limit."}"#, "refused 7000 Account"),
        (r#"200 /graphql | {"errors":[{"message":"You have exceeded a secondary rate limit."}]}"#, "refused 60000 Account"),
        (r#"200 /graphql | x-ratelimit-remaining: 0 | x-ratelimit-reset: 1800000020 | {"errors":[{"type":"RATE_LIMITED"}]}"#, "refused 20000"),
        (r#"200 /api/graphql | {"data":null,"errors":[{"type":"RATE_LIMIT"}]}"#, "refused 60000"),
    ]);
    check("stripe", &[
        ("429 | stripe-rate-limited-reason: global-rate", "refused backoff"),
        ("429 | stripe-rate-limited-reason: endpoint-concurrency", "refused backoff Route"),
        ("429", "refused backoff Route"),
        ("500", "maybe-served unsafe-to-resend"),
        ("500 | stripe-should-retry: false", "maybe-served permanent"),
    ]);
    check("shopify", &[
        ("429 | retry-after: 2.0", "refused 2000"),
        (r#"200 /admin/api/2026-10/graphql.json | {"errors":[{"extensions":{"code":"THROTTLED"}}],"extensions":{"cost":{"requestedQueryCost":202,"throttleStatus":{"currentlyAvailable":118,"restoreRate":50.0}}}}"#, "refused 1680 Route"),
        ("423", "refused for-good"),
    ]);
    check("wikimedia", &[
        (r#"200 | retry-after: 7 | x-database-lag: 7 | {"error":{"code":"maxlag"}}"#, "refused 7000"),
        ("200 | content-type: text/xml | mediawiki-api-error: maxlag", "refused 5000"),
    ]);
    check("aws", &[
        (r#"400 | {"__type":"com.amazonaws.dynamodb#ProvisionedThroughputExceededException"}"#, "refused backoff"),
        ("400 | x-amzn-errortype: ThrottlingException:http://internal/", "refused backoff"),
        ("400 | <ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>", "refused backoff"),
        ("503 | <Error><Code>SlowDown</Code></Error>", "refused backoff"),
        ("509", "refused backoff"),
    ]);
    check("slack", &[("429 | retry-after: 30", "refused 30000")]);
    check("discord", &[(r#"429 | x-ratelimit-scope: user | {"retry_after":0.3}"#, "refused 300 Scope")]);
}

#[test]
fn the_other_presets_read_none_of_this() {
    for policy in [Policy::zenrows(), Policy::sparql()] {
        for (answer, expected) in [
            ("403 | retry-after: 60", "served served"),
            ("529", "served served"),
            (r#"429 | x-should-retry: false | {"retry_after":9}"#, "refused backoff"),
            (
                "429 | x-rate-limit-reset: 9 | x-ratelimit-reset-after: 9 | x-ratelimit-reset: 9s",
                "refused backoff",
            ),
        ] {
            assert_eq!(judge(&policy, answer, Duration::ZERO).0, expected, "{answer}");
        }
    }
}

#[test]
fn a_wait_that_the_policy_supplies_grows() {
    let (policy, headers, mut progress) =
        (named("wikimedia"), crate::headers(&[("mediawiki-api-error", "maxlag")]), Progress::new());
    let outcome = policy.judge(http::StatusCode::OK, &headers, Verdict::ByStatus, crate::now());
    progress.retries = 2;
    assert!(
        matches!(policy.decide(&outcome, &progress, 0.0), Decision::Retry(wait) if wait.duration.as_secs() == 20)
    );
}

#[test]
fn a_503_whose_body_never_came_may_hide_finished_work() {
    let headers = HeaderMap::new();
    let mut answer = Answer::new(http::StatusCode::SERVICE_UNAVAILABLE, &headers, UNIX_EPOCH);
    answer.safe_method = false;
    let fates = [false, true].map(|lacks_body| {
        answer.lacks_body = lacks_body;
        Policy::standard().judge_answer(&answer, Verdict::ByStatus).fate.to_string()
    });
    assert_eq!(fates, ["refused", "maybe-served"]);
}

#[test]
fn a_refusal_that_forbids_a_retry_pauses_nobody() {
    let gate = gate_after("429 | x-should-retry: false | retry-after: 3000");
    assert_eq!(gate.pause(Duration::ZERO), Duration::ZERO);
}

#[test]
#[rustfmt::skip]
fn the_hosts_of_models() {
    let spent = "refused for-good";
    check("openai", &[
        (r#"429 | {"error":{"code":"organization_usage_limit_exceeded"}}"#, spent),
        (r#"429 | {"error":{"type":"insufficient_quota"}}"#, spent),
        (r#"500 | {"error":{"type":"server_error"}}"#, "maybe-served backoff"),
        (r#"500 | x-should-retry: false | {"error":{}}"#, "maybe-served permanent"),
        ("500 | <html>", "served served"),
    ]);
    check("anthropic", &[
        (r#"400 | {"error":{"message":"Your credit balance is too low to go on."}}"#, spent),
        (r#"400 | {"error":{"message":"You have reached your specified workspace API usage limits."}}"#, spent),
        (r#"400 | {"error":{"message":"max_tokens is required"}}"#, "served served"),
    ]);
    check("vertex", &[(r#"500 | {"error":{"status":"INTERNAL"}}"#, "refused backoff")]);
    check("bedrock", &[("408", "maybe-served unsafe-to-resend"), ("424", "served served")]);
    check("openrouter", &[
        ("402", spent),
        ("402 | retry-after: 2", "refused 2000"),
        (r#"200 | {"error":{"code":429}}"#, "refused backoff"),
        (r#"200 | {"error":{"code":502},"choices":[{}]}"#, "served served"),
    ]);
    check("deepseek", &[("402", spent)]);
    check("groq", &[
        ("498", "refused backoff"),
        (r#"429 | {"error":{"message":"Request too large for model m"}}"#, "refused permanent Route"),
    ]);
    check("mistral", &[
        ("429 | x-ratelimit-limit-req-minute: 2 | x-ratelimit-remaining-req-minute: 0", "refused 60000"),
        ("429 | x-ratelimit-limit-req-minute: 0 | x-ratelimit-remaining-req-minute: 0", spent),
    ]);
    check("litellm", &[
        ("408", "maybe-served unsafe-to-resend"),
        (r#"422 | {"error":{"type":"budget_exceeded"}}"#, spent),
    ]);
    let policies = Policies::built_in();
    for (host, name) in [
        ("a.cognitiveservices.azure.com", "openai"),
        ("a.services.ai.azure.com", "openai"),
        ("us-east5-aiplatform.googleapis.com", "vertex"),
        ("bedrock-runtime.us-east-1.amazonaws.com", "bedrock"),
        ("aws-external-anthropic.us-east-1.api.aws", "anthropic"),
        ("api.together.xyz", "together"),
    ] {
        assert!(*policies.choose(&format!("https://{host}").parse().unwrap()) == named(name), "{host}");
    }
}

#[test]
#[rustfmt::skip]
fn limits_that_other_apis_word_in_their_own_way() {
    check("aws", &[
        (r#"400 | {"__type":"LimitExceededException"}"#, "refused backoff"),
        ("500 | x-amzn-requestid: 1", "maybe-served backoff"),
    ]);
    check("salesforce", &[
        (r#"403 | [{"errorCode":"REQUEST_LIMIT_EXCEEDED","message":"TotalRequests Limit exceeded."}]"#, "refused for-good"),
        (r#"403 | [{"errorCode":"REQUEST_LIMIT_EXCEEDED","message":"Concurrent"}]"#, "refused backoff"),
    ]);
    check("airtable", &[("429", "refused 30000")]);
    check("standard", &[(r#"429 | ratelimit: "a";a=0;w=7"#, "refused 7000")]);
}

#[test]
fn a_late_408_may_hide_work_and_a_vendors_500_is_resent_twice_unless_that_is_forbidden() {
    let late = judge(&Policy::standard(), "408", Duration::from_secs(6)).0;
    assert_eq!(late, "maybe-served unsafe-to-resend");

    let headers = HeaderMap::new();
    let mut answer = Answer::new(500.try_into().unwrap(), &headers, UNIX_EPOCH);
    answer.body = br#"{"error":{}}"#;
    let is_resent = |resend, resends| {
        let policy = named("openai").into_builder().resend(resend).build().unwrap();
        let mut progress = Progress::new();
        progress.resends = resends;
        let outcome = policy.judge_answer(&answer, Verdict::ByStatus);
        matches!(policy.decide(&outcome, &progress, 0.0), Decision::Retry(_))
    };
    assert!(is_resent(Resend::Idempotent, 1) && is_resent(Resend::Regardless, 2));
    assert!(!is_resent(Resend::Idempotent, 2) && !is_resent(Resend::Never, 0));
}
