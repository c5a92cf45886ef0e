use std::fs;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use redial_testkit::{Hit, Reply, Server};
use tempfile::tempdir;

use super::{CRASHED, at_every_point, run};
use crate::redial;

const ROWS: usize = 6;
const BATCH: usize = 2;

const JOBS: [&str; 4] = [
    "--out all.nt --select rows.rq --batch-size 2",
    "--out all.ttl --select rows.rq --batch-size 2 --deduplicate --sync",
    "--out all.nt --sync",
    "--out all.ttl",
];

fn triple(row: usize) -> String {
    format!("<a:{row}> <a:p> <a:o> .\n")
}

/// `answered` gets the rows of each answer that is sent whole.
fn answer(seed: u64, hit: &Hit, answered: &Mutex<Vec<usize>>) -> Reply {
    let query = String::from_utf8_lossy(&hit.body);
    if query.contains("SELECT") {
        let rows = (0..ROWS).filter(|_| !query.contains(&format!("OFFSET+{ROWS}")));
        let rows: Vec<_> =
            rows.map(|row| format!(r#"{{"s":{{"type":"uri","value":"a:{row}"}}}}"#)).collect();
        return Reply::ok(format!(r#"{{"results":{{"bindings":[{}]}}}}"#, rows.join(",")));
    }
    let is_asked =
        |row: &usize| !query.contains("VALUES") || query.contains(&format!("a%3A{row}%3E"));
    let rows: Vec<_> = (0..ROWS).filter(is_asked).collect();
    let whole = Reply::ok(rows.iter().copied().map(triple).collect::<String>());
    match Rng::with_seed(seed << 16 | hit.index as u64).u8(0..8) {
        0 => Reply::status(503),
        1 => Reply::close(),
        2 => whole.cut_after(triple(0).len()),
        _ => {
            answered.lock().unwrap().extend(rows);
            whole
        }
    }
}

fn check(seed: u64, point: u32) -> bool {
    let (folder, answered) = (tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let shared = answered.clone();
    let server = Server::answering(move |hit| answer(seed, hit, &shared));
    fs::write(folder.path().join("rows.rq"), "SELECT ?s { ?s ?p ?o }").unwrap();
    let job = JOBS[seed as usize % JOBS.len()];
    let go = |crash_at| {
        let args = format!("construct -q - {job} -c 1 --resume --retries 9 --retry-max-wait 1ms");
        let mut command = redial(&args.split(' ').collect::<Vec<_>>());
        command.args(["--endpoint", &server.url("/")]).current_dir(&folder);
        run(&mut command, "CONSTRUCT WHERE { ?s ?p ?o }", crash_at)
    };

    let first = go(Some(point));
    let has_crashed = first.code == CRASHED;
    let (out, expected) =
        (folder.path().join(job.split(' ').nth(1).unwrap()), (0..ROWS).map(triple));
    let (expected, early) = (expected.collect::<String>(), fs::read_to_string(&out).ok());
    let last = if has_crashed { go(None) } else { first };

    let context = format!("seed {seed} ({job}), point {point}: {last:?}");
    assert_eq!(last.code, 0, "{context}");
    assert_eq!(fs::read_to_string(&out).unwrap(), expected, "{context}");
    assert!(early.as_ref().is_none_or(|early| *early == expected), "it appeared early: {context}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "something is left: {context}");
    let in_flight = if job.contains("--select") { BATCH } else { ROWS };
    let may_repeat = if early.is_some() { 0 } else { in_flight };
    assert!(answered.lock().unwrap().len() <= ROWS + may_repeat, "{answered:?}, {context}");
    has_crashed
}

#[test]
fn a_harvest_ends_exact_and_asks_again_only_for_what_was_in_flight() {
    at_every_point(8, check);
}
