//! A key that is dead, banned or expired stops its own rows of `send`, and a later run sends them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use redial_testkit::{Hit, Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::paid_answers::{answer, chats, count};
use crate::send::{chat, rows, send, to_file};
use crate::{Runs, bulk, list};

/// Serves ten requests, and then gives `refusal` to those that it `concerns`, until it is mended.
fn running_out(refusal: Reply, concerns: fn(&Hit) -> bool) -> (Server, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let seen = is_mended.clone();
    let server = Server::answering(move |hit| {
        match hit.index >= 10 && concerns(hit) && !seen.load(SeqCst) {
            true => refusal.clone(),
            false => answer(),
        }
    });
    (server, is_mended)
}

#[test]
fn a_dead_key_or_a_ban_stops_the_run_and_plain_resume_goes_on() {
    let no_credit =
        Reply::status(400).body(r#"{"error":{"message":"Your credit balance is too low"}}"#);
    let refusals = [401, 402, 403].map(|status| (Reply::status(status), "standard"));
    for (refusal, policy) in
        refusals.into_iter().chain(["anthropic", "standard"].map(|it| (no_credit.clone(), it)))
    {
        let ((server, is_mended), folder) = (running_out(refusal, |_| true), tempdir().unwrap());
        let run =
            || to_file(&server, folder.path(), &chats(200), &["--resume", "--policy", policy]);
        let stopped = run();
        assert!(
            stopped.code == 1
                && server.hit_count() <= 30
                && stopped.stderr.contains("--resume goes on"),
            "{}",
            stopped.stderr
        );
        run();
        is_mended.store(true, SeqCst);
        let before = server.hit_count();
        let last = run();
        assert_eq!(
            (last.code, count(&last, "ok", true), server.hit_count() - before),
            (0, 200, 190)
        );
    }
}

#[test]
fn one_models_or_keys_trouble_stops_only_its_own_rows() {
    let spent = Reply::status(429).body(r#"{"error":{"code":"insufficient_quota"}}"#);
    for (refusal, policy) in
        [(spent.clone(), "openai"), (spent, "standard"), (Reply::status(401), "openai")]
    {
        for (field, value) in
            [("body", json!({ "model": "spent" })), ("headers", json!({ "x-api-key": "spent" }))]
        {
            let (server, _) = running_out(refusal.clone(), |hit| {
                format!("{hit:?}{}", String::from_utf8_lossy(&hit.body)).contains("spent")
            });
            let mut input: Vec<_> = (0..100).map(|id| chat(&id.to_string(), "x")).collect();
            input[..50].iter_mut().for_each(|row| row[field] = value.clone());
            let run = send(&server, &["-i", "-", "--policy", policy, "-c", "1"])
                .run_with(rows(input).as_bytes());
            assert!(count(&run, "ok", true) == 60 && server.hit_count() < 70, "{}", run.stderr);
        }
    }
}

#[test]
fn a_few_denials_among_good_answers_stop_nothing() {
    let server = Server::answering(|hit| Reply::status([200, 401, 403, 403, 200][hit.index % 5]));
    let folder = tempdir().unwrap();
    for _run in 0..2 {
        let run = to_file(&server, folder.path(), &chats(100), &["--resume"]);
        assert_eq!((count(&run, "ok", true), server.hit_count()), (40, 100));
    }
}

#[test]
fn a_file_of_headers_is_read_again_after_a_401() {
    for is_send in [true, false] {
        let folder = tempdir().unwrap();
        let key = folder.path().join("key");
        fs::write(&key, "Authorization: old").unwrap();
        let server = Server::answering(move |hit| {
            let is_expired = hit.index >= 10 && hit.header("authorization") == Some("old");
            if hit.index == 10 {
                fs::write(&key, "Authorization: new").unwrap();
            }
            Reply::status(if is_expired { 401 } else { 200 })
        });
        let (mut command, input) = match is_send {
            true => (send(&server, &["-i", "-"]), chats(50).into_bytes()),
            false => (bulk(&[]), list(&server, &["/"; 50])),
        };
        let run = command.args(["-H", "@key"]).current_dir(&folder).run_with(&input);
        assert_eq!((run.code, count(&run, "ok", true)), (0, 50), "{}", run.stderr);
    }
}

#[test]
fn a_row_that_has_stopped_one_run_does_not_stop_the_next() {
    let server = Server::answering(|hit| match hit.body.ends_with(br#""3"}"#) {
        true => Reply::status(402),
        false => answer(),
    });
    let folder = tempdir().unwrap();
    let run = || to_file(&server, folder.path(), &chats(20), &["--resume", "--policy", "openai"]);
    let runs = [run(), run(), run()].map(|run| (count(&run, "ok", true), run.records().len()));
    assert_eq!(runs, [(3, 20), (19, 20), (19, 20)]);
}

#[test]
fn a_token_that_expires_for_the_last_row_needs_only_plain_resume() {
    let ((server, is_mended), folder) =
        (running_out(Reply::status(401), |_| true), tempdir().unwrap());
    let run = || to_file(&server, folder.path(), &chats(11), &["--resume"]).code;
    assert_eq!(run(), 1);
    is_mended.store(true, SeqCst);
    assert_eq!((run(), server.hit_count()), (0, 12));
}
