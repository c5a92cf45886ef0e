use std::collections::HashSet;
use std::fs;

use fastrand::Rng;
use redial_testkit::{Reply, Server};
use serde_json::Value;
use tempfile::tempdir;

use super::{CRASHED, at_every_point, run};
use crate::redial;

fn check(seed: u64, point: u32) -> bool {
    let server =
        Server::answering(move |hit| match Rng::with_seed(seed << 8 | hit.index as u64).u8(0..5) {
            0 => Reply::status(429).retry_after("0"),
            1 => Reply::close(),
            _ => Reply::ok(&hit.body),
        });
    let is_charged = |index: &usize| Rng::with_seed(seed << 8 | *index as u64).u8(0..5) > 0;
    let input = r#"{"custom_id":"a","url":"/","body":1}
        {"url":"/","body":2}
        {"custom_id":"c","url":"/","body":3}"#;
    let (folder, base) = (tempdir().unwrap(), server.url(""));
    let send = |crash_at| {
        let mut command =
            redial(&["send", "-i", "-", "--base-url", &base, "-o", "out", "--resume"]);
        run(command.current_dir(&folder), input, crash_at)
    };
    let has_crashed = send(Some(point)).code == CRASHED;
    send(None);

    let hits = server.hits();
    let charged: Vec<_> =
        (0..hits.len()).filter(is_charged).map(|index| &hits[index].body).collect();
    assert_eq!(
        charged.len(),
        charged.iter().collect::<HashSet<_>>().len(),
        "seed {seed}, point {point}"
    );
    let results = fs::read_to_string(folder.path().join("out")).unwrap();
    let mut results: Vec<Value> =
        results.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    results.sort_by_key(|result| result["line"].as_u64());
    assert!(results.iter().map(|it| &it["line"]).eq(&[1, 2, 3].map(Value::from)), "{results:?}");
    assert!(results.iter().all(|it| it["ok"] == false || it["response"]["body"] == it["line"]));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "only the results and their journal");
    has_crashed
}

#[test]
fn no_request_is_paid_for_twice_and_each_row_ends_with_one_line() {
    at_every_point(3, check);
}
