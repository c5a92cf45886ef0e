//! Runs the vectors that are published for ports to other languages.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderName, StatusCode};
use redial_policy::{Answer, Cause, Decision, Outcome, Policies, Policy, Progress, Verdict};
use serde_json::{Value, json};

fn headers(pairs: &Value) -> HeaderMap {
    let pairs: Vec<(String, String)> = serde_json::from_value(pairs.clone()).unwrap();
    pairs
        .iter()
        .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()))
        .collect()
}

fn policy(vector: &Value) -> Policy {
    let preset = match vector["preset"].as_str().unwrap() {
        "mcp" => Policy::mcp(),
        "sparql" => Policy::sparql(),
        other => Policies::built_in().get(other).unwrap().clone(),
    };
    let retries = vector["retries"].as_u64().map_or(preset.retries(), |it| it as u32);
    preset.into_builder().retries(retries).build().unwrap()
}

fn decide(vector: &Value) -> Value {
    use Cause::*;
    let (policy, number) = (policy(vector), |name: &str| vector[name].as_u64().unwrap());
    let causes = [
        Dns,
        ConnectionRefused,
        Unreachable,
        ConnectTimeout,
        Tls,
        StreamRefused,
        Dropped,
        Timeout,
        Cancelled,
        BodyCut,
    ];
    let method = vector["method"].as_str().unwrap().parse().unwrap();
    let idempotent = policy.is_idempotent(&method, &headers(&vector["request_headers"]));
    let outcome = causes
        .into_iter()
        .find(|it| vector["cause"] == it.as_str())
        .map(Outcome::failed)
        .unwrap_or_else(|| {
            let (status, now) = (
                StatusCode::from_u16(number("status") as u16).unwrap(),
                UNIX_EPOCH + Duration::from_secs(number("unix_time")),
            );
            let (headers, text) =
                (headers(&vector["headers"]), |name| vector[name].as_str().unwrap());
            let mut answer = Answer::new(status, &headers, now);
            (answer.body, answer.path) = (text("body").as_bytes(), text("path"));
            (answer.safe_method, answer.took) =
                (method.is_safe(), Duration::from_millis(number("took_ms")));
            policy.judge_answer(&answer, Verdict::ByStatus)
        });

    let mut progress = Progress::new();
    progress.retries = number("retried") as u32;
    progress.elapsed = Duration::from_millis(number("elapsed_ms"));
    progress.replayable = vector["replayable"] == true;
    progress.idempotent = idempotent;
    match policy.decide(&outcome, &progress, vector["random"].as_f64().unwrap()) {
        Decision::Retry(wait) => {
            json!({ "fate": outcome.fate.as_str(), "wait_ms": wait.duration.as_millis() })
        }
        Decision::Stop(stop) => json!({ "fate": outcome.fate.as_str(), "stop": stop.as_str() }),
    }
}

#[test]
fn every_vector_holds() {
    let file: Value =
        serde_json::from_str(include_str!("../../../../conformance/vectors.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert!(!vectors.is_empty());
    for given in vectors {
        let mut vector = file["defaults"].clone();
        vector.as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
        assert_eq!(decide(&vector), vector["expect"], "{given}");
    }
}
