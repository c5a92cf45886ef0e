//! Runs of `send` that meet signals, kills, a full disk and edits of their input, in seeded order.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use redial_testkit::{Reply, Server, eventually};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::send::{rows, send};
use crate::{Run, limited, signal};

const ROWS: usize = 40;
const MISHAPS: [&str; 6] = ["INT", "TERM", "KILL", "full disk", "shuffle", "edit"];

/// Every fifth request is refused. The others are billed, and answered slowly with their own body.
fn is_billed(index: usize) -> bool {
    index % 5 != 4
}

fn bill(server: &Server) -> BTreeMap<String, usize> {
    let mut bill = BTreeMap::new();
    for hit in server.hits().iter().filter(|hit| is_billed(hit.index)) {
        let body: Value = serde_json::from_slice(&hit.body).unwrap();
        *bill.entry(body["text"].to_string()).or_default() += 1;
    }
    bill
}

fn answers_in(results: &str) -> impl Iterator<Item = String> {
    let results = results.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    results.filter(|it| it["ok"] == true).map(|it| it["response"]["body"]["text"].to_string())
}

fn run_into(mishap: &str, server: &Server, folder: &Path, rng: &mut Rng) -> Run {
    let mut command =
        send(server, &["-i", "in", "-o", "out", "--resume", "--no-gate", "--retries", "9"]);
    command.current_dir(folder);
    let blocks = fs::metadata(folder.join("out.journal")).map_or(0, |it| it.len() / 512);
    let mut child = match mishap {
        "full disk" => limited(&format!("ulimit -f {}", blocks + rng.u64(1..6)), &command).spawn(),
        _ => command.spawn(),
    }
    .unwrap();
    if MISHAPS[..3].contains(&mishap) {
        let then = server.hit_count() + rng.usize(1..10);
        let mut has_ended = false;
        eventually("some are in flight", || {
            has_ended = child.try_wait().unwrap().is_some();
            has_ended || server.hit_count() >= then
        });
        if !has_ended {
            signal(&child, mishap);
        }
    }
    Run::of(child)
}

fn check(seed: u64) {
    let server = Server::answering(move |hit| match is_billed(hit.index) {
        true => Reply::ok(&hit.body)
            .after(Duration::from_millis(Rng::with_seed(seed + hit.index as u64).u64(50..400))),
        false => Reply::status(429),
    });
    let row =
        |id| json!({ "custom_id": id, "url": "/", "body": { "text": id, "temperature": 1.0 } });
    let (folder, mut rng) = (tempdir().unwrap(), Rng::with_seed(seed));
    let mut input: Vec<_> = (0..ROWS).map(row).collect();
    let (mut printed, mut excused, mut story) = (BTreeSet::new(), BTreeSet::new(), Vec::new());

    for _run in 0..5 {
        let mishap = MISHAPS[rng.usize(..MISHAPS.len())];
        story.push(mishap);
        match mishap {
            "shuffle" => rng.shuffle(&mut input),
            "edit" => {
                input.iter_mut().for_each(|row| row["body"]["temperature"] = rng.u8(1..3).into())
            }
            _ => {
                fs::write(folder.path().join("in"), rows(input.clone())).unwrap();
                let before = bill(&server);
                printed
                    .extend(answers_in(&run_into(mishap, &server, folder.path(), &mut rng).stdout));
                if mishap == "KILL" {
                    eventually("the server has read all", || server.open_connections() == 0);
                    excused.extend(bill(&server).into_keys().filter(|it| !before.contains_key(it)));
                }
            }
        }
    }
    fs::write(folder.path().join("in"), rows(input)).unwrap();
    run_into("none", &server, folder.path(), &mut rng);

    let results = fs::read_to_string(folder.path().join("out")).unwrap();
    assert_eq!(results.lines().count(), ROWS, "seed {seed}: {story:?}");
    let kept: BTreeSet<_> = answers_in(&results).chain(printed).chain(excused).collect();
    for (text, times) in bill(&server) {
        assert!(
            times == 1 && kept.contains(&text),
            "seed {seed}: {story:?}: {text} was billed {times} times"
        );
    }
}

#[test]
fn nothing_is_billed_twice_and_only_a_kill_loses_an_answer() {
    std::thread::scope(|scope| {
        for seed in 0..12 {
            scope.spawn(move || check(seed));
        }
    });
}
