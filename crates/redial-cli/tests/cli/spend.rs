//! What a job of `send` costs, the caps on that, and how it shows its progress.

use std::fs;
use std::io::{BufRead, BufReader};

use redial_testkit::{Reply, Server, eventually};
use serde_json::json;
use tempfile::tempdir;

use crate::send::{rows, send, to_file};
use crate::{Run, Runs};

/// Rows whose most is 20 tokens in and 180 out.
fn job(count: usize) -> String {
    let body = json!({ "max_tokens": 180 });
    rows((0..count).map(|id| json!({ "custom_id": id, "url": "/chat/completions", "body": body })))
}

/// An answer that has taken 100 tokens.
fn answer() -> Reply {
    Reply::ok(r#"{"choices":[1],"usage":{"prompt_tokens":10,"completion_tokens":90}}"#)
}

#[test]
fn a_cap_holds_over_all_resumes_and_a_higher_one_goes_on() {
    let (server, folder) = (Server::start([answer()]), tempdir().unwrap());
    let run = |flags: &str| {
        let flags: Vec<_> = flags.split(' ').chain(["--resume"]).collect();
        let run = to_file(&server, folder.path(), &job(20), &flags);
        assert_eq!(run.records().len(), 20);
        (run.code, server.hit_count())
    };
    assert_eq!(run("--max-tokens 1000"), (75, 9));
    assert_eq!(run("--max-tokens 1000"), (75, 9));
    assert_eq!(run("--max-cost 1.5 --price 1000/1000"), (75, 14));
    assert_eq!(run("--max-tokens 2100"), (0, 20));
}

#[test]
fn calls_at_once_do_not_pass_it_and_a_doubtful_attempt_counts_as_its_most() {
    let full = Reply::ok(r#"{"choices":[1],"usage":{"prompt_tokens":20,"completion_tokens":180}}"#);
    for (reply, expected) in [(full, 5), (Reply::ok("{}"), 5), (Reply::status(400), 20)] {
        let server = Server::start([reply]);
        send(&server, &["-i", "-", "-c", "50", "--max-tokens", "1000"])
            .run_with(job(20).as_bytes());
        assert_eq!(server.hit_count(), expected);
    }
    let server = Server::start([Reply::close()]);
    let mut command =
        send(&server, &["-i", "-", "-c", "1", "--resend", "always", "--retries", "9"]);
    command.args(["--max-tokens", "600", "--no-gate"]).run_with(job(20).as_bytes());
    assert_eq!(server.hit_count(), 3);
}

#[test]
fn a_row_with_no_maximum_is_warned_of_and_stops_the_job_once_it_has_passed_the_cap() {
    let server = Server::start([answer()]);
    let input = rows(vec![json!({ "url": "/", "body": {} }); 9]);
    let run =
        send(&server, &["-i", "-", "-c", "1", "--max-tokens", "250"]).run_with(input.as_bytes());
    assert_eq!((run.code, server.hit_count()), (75, 3));
    assert!(
        run.stderr.contains("no maximum") && run.stderr.contains("so far: 300 tokens"),
        "{run:?}"
    );
}

#[test]
fn a_kill_leaves_the_results_so_far_and_what_was_in_flight_counts() {
    let server = Server::start([answer(), answer(), Reply::hang(), answer()]);
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("in.jsonl"), job(20)).unwrap();
    let flags = ["--max-tokens", "1000", "--resume"];
    let mut command = send(&server, &["-i", "in.jsonl", "-o", "out.jsonl", "-c", "1"]);
    let mut child = command.args(&flags[..2]).current_dir(&folder).spawn().unwrap();
    eventually("the third is in flight", || server.hit_count() == 3);
    let line = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(line.contains("2 of 20 done") && line.contains("left, 200 tokens"), "{line}");
    child.kill().unwrap();
    let partial = folder.path().join("out.jsonl.partial");
    let so_far = Run { stdout: fs::read_to_string(&partial).unwrap(), ..Run::of(child) };
    assert_eq!(so_far.records().len(), 2);

    let resumed = to_file(&server, folder.path(), &job(20), &flags);
    assert!(resumed.stderr.contains("so far: 900 tokens") && !partial.exists(), "{resumed:?}");
    assert_eq!(server.hit_count(), 8);
}

#[test]
fn a_log_has_a_line_for_only_the_first_retries() {
    let server =
        Server::answering(|hit| if hit.index % 2 == 0 { Reply::status(503) } else { answer() });
    let run = send(&server, &["-i", "-", "-c", "1", "--no-gate"]).run_with(job(8).as_bytes());
    assert_eq!((run.code, run.stderr.matches("; retry 1").count()), (0, 5), "{run:?}");
}

#[test]
fn a_dry_run_estimates_tokens_dollars_and_time() {
    let server = Server::start([answer()]);
    let mut command =
        send(&server, &["-i", "-", "--dry-run", "--price", "1000/100", "--rate", "10/m"]);
    let run = command.run_with(job(100).as_bytes());
    for part in ["500 in, and up to 18000 out", "$0.5000 in, and up to $1.80 out", "about 10m"] {
        assert!(run.stderr.contains(part), "{run:?}");
    }
    let unbounded = command.run_with(br#"{"url":"/chat/completions","body":{"model":"m"}}"#);
    assert!(!unbounded.stderr.contains("up to"), "{unbounded:?}");
    assert_eq!(server.hit_count(), 0);
}
