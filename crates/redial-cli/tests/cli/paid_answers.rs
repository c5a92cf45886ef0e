//! `send` keeps every answer that was paid for, and calls nothing else an answer.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use redial_testkit::{Reply, Server, eventually};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::send::{chat, rows, send, to_file};
use crate::{Run, Runs, bulk, limited, list, signal};

pub(crate) fn chats(count: usize) -> String {
    rows((0..count).map(|id| chat(&id.to_string(), &id.to_string())))
}

pub(crate) fn answer() -> Reply {
    Reply::ok(r#"{"choices":[{"finish_reason":"stop"}]}"#)
}

pub(crate) fn count(run: &Run, field: &str, value: impl Into<Value>) -> usize {
    let value = value.into();
    run.records().iter().filter(|record| record[field] == value).count()
}

pub(crate) fn results(folder: &Path) -> Run {
    Run {
        code: 0,
        stdout: fs::read_to_string(folder.join("out.jsonl")).unwrap(),
        stderr: String::new(),
    }
}

/// Starts a run of five calls at once, signals it when they are in, and reads what it says to that.
fn interrupted(server: &Server, folder: &Path, name: &str) -> Child {
    fs::write(folder.join("in.jsonl"), chats(20)).unwrap();
    let mut child = send(server, &["-i", "in.jsonl", "-o", "out.jsonl", "--no-gate"])
        .current_dir(folder)
        .spawn()
        .unwrap();
    eventually("five are in flight", || server.hit_count() == 5);
    signal(&child, name);
    let mut line = String::new();
    BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("waiting for the requests in flight (5)"), "{line}");
    child
}

#[test]
#[cfg(unix)]
fn a_signal_waits_for_what_is_in_flight_and_a_second_abandons_it() {
    std::thread::scope(|scope| {
        for name in ["INT", "TERM", "QUIT"] {
            scope.spawn(move || {
                let (server, folder) = (
                    Server::start([Reply::ok("{}").after(Duration::from_secs(4))]),
                    tempdir().unwrap(),
                );
                let run = Run::of(interrupted(&server, folder.path(), name));
                let results = results(folder.path());
                assert_eq!(
                    (run.code, count(&results, "ok", true), count(&results, "fate", "not-sent")),
                    (130, 5, 15)
                );
            });
        }
    });
    let (server, folder) = (Server::start([Reply::hang()]), tempdir().unwrap());
    let child = interrupted(&server, folder.path(), "INT");
    signal(&child, "INT");
    let run = Run::of(child);
    assert!(run.code == 130 && run.stderr.contains("abandoned in flight: 5"), "{run:?}");
    assert_eq!(count(&results(folder.path()), "fate", "maybe-served"), 5);
}

#[test]
#[cfg(unix)]
fn an_answer_that_the_disk_cannot_take_is_printed_and_counted_as_lost() {
    let server =
        Server::answering(|_| Reply::ok("x".repeat(3000)).after(Duration::from_millis(300)));
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("in.jsonl"), chats(100)).unwrap();
    let mut command =
        send(&server, &["-i", "in.jsonl", "-o", "out.jsonl", "-c", "20", "--no-gate"]);
    let run = limited("ulimit -f 16", command.current_dir(&folder)).run();
    let (printed, billed) = (count(&run, "ok", true), server.hit_count());
    assert!(
        run.code == 1
            && printed > 0
            && run.stderr.contains(&format!("printed to stdout: {printed}")),
        "{}",
        run.stderr
    );
    assert!(run.stderr.contains(&format!("{} ok and", billed - printed)), "{}", run.stderr);

    command.arg("--resume").run();
    let resumed = results(folder.path());
    assert_eq!((count(&resumed, "ok", true), server.hit_count()), (100 - printed, 100));
}

#[test]
fn a_closed_stdout_is_no_success() {
    let (server, folder) = (Server::start([Reply::ok("{}")]), tempdir().unwrap());
    fs::write(folder.path().join("in.jsonl"), chats(500)).unwrap();
    let mut child = send(&server, &["-i", "in.jsonl"]).current_dir(&folder).spawn().unwrap();
    drop(child.stdout.take());
    let run = Run::of(child);
    assert!(
        run.code == 1 && run.stderr.contains("stdout takes no more") && server.hit_count() < 500,
        "{run:?}"
    );
}

fn stream(events: &str) -> Reply {
    Reply::ok(events).header("content-type", "text/event-stream")
}

fn without_last_chunk(events: &str) -> Reply {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    Reply::raw(format!("{head}\r\n\r\n{:x}\r\n{events}\r\n", events.len()))
}

const TEXT: &str = "data: {\"choices\":[{\"delta\":\"Hel\"}]}\n\n";

#[test]
fn a_200_with_no_whole_answer_fails_keeps_what_came_and_is_found_again() {
    let good = || Reply::ok(r#"{"choices":[{"finish_reason":"length"}]}"#);
    for (reply, kept) in [
        (Reply::ok("\n\n{\"error\":{\"code\":429}}"), "429"),
        (stream(&format!("{TEXT}event: error\ndata: {{}}\n\n")), "Hel"),
        (stream(TEXT), "Hel"),
        (without_last_chunk(TEXT), "Hel"),
    ] {
        let (server, folder) = (Server::start([reply.clone(), good()]), tempdir().unwrap());
        let run = to_file(&server, folder.path(), &chats(1), &[]);
        let result = run.json();
        assert_eq!(
            (run.code, &result["ok"], &result["fate"]),
            (1, &json!(false), &json!("served")),
            "{run:?}"
        );
        assert!(result["response"]["body"].to_string().contains(kept), "{run:?}");
        let again = to_file(&server, folder.path(), &chats(1), &["--resume", "--again", "failed"]);
        assert!(again.code == 0 && again.stderr.contains("maximum of tokens: 1"), "{again:?}");

        let server = Server::start([reply, good()]);
        let run = send(&server, &["-i", "-", "--resend", "always"]).run_with(chats(1).as_bytes());
        assert!(run.code == 0 && run.stderr.contains("paid twice: 1"), "{run:?}");
    }
    let server = Server::start([without_last_chunk(&format!("{TEXT}data: [DONE]\n\n"))]);
    assert_eq!(send(&server, &["-i", "-"]).run_with(chats(1).as_bytes()).json()["ok"], true);
}

#[test]
fn padding_does_not_hold_a_row_for_ever() {
    for (command, head, padding) in [
        (&["send"][..], "200 OK", "\n"),
        (&["send"], "202 Accepted", "\n"),
        (&["send"], "200 OK\r\ncontent-type: text/event-stream", "event: ping\ndata: {}\n\n"),
        (&["fetch", "--direct"], "200 OK", "\n"),
    ] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let row = json!({ "url": format!("http://{}/", listener.local_addr().unwrap()) });
        std::thread::spawn(move || {
            use std::io::Write;
            let (mut socket, _) = listener.accept().unwrap();
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(socket, "HTTP/1.1 {head}\r\n\r\n").unwrap();
            // It ends well after the idle limit, with an answer that must not be waited for.
            for piece in [padding; 200].into_iter().chain(["{}"]) {
                let _ = socket.write_all(piece.as_bytes());
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let folder = tempdir().unwrap();
        fs::write(folder.path().join("redial.toml"), "[policy.standard]\nidle-timeout = 0.5")
            .unwrap();
        let mut command = crate::redial(command);
        command.args(["--input", "-", "--config", "redial.toml", "--retries", "0"]);
        let result = command.current_dir(&folder).run_with(row.to_string().as_bytes()).json();
        assert_eq!(
            (&result["ok"], &result["attempts"][0]["cause"]),
            (&json!(false), &json!("body-timeout")),
            "{head}"
        );
    }
}

#[test]
fn resend_always_fills_the_holes_and_an_error_names_it() {
    for first in [Reply::close(), Reply::hang(), Reply::status(500)] {
        let run = |flags: &[&str]| {
            let server = Server::start([first.clone(), Reply::ok("{}")]);
            send(&server, &["-i", "-", "--timeout", "1s"]).args(flags).run_with(chats(1).as_bytes())
        };
        let (wary, bold) = (run(&[]), run(&["--resend", "always"]));
        assert!(wary.code == 1 || wary.stdout.contains("--resend always"), "{wary:?}");
        assert!(
            wary.code != 0 && bold.code == 0 && bold.stderr.contains("paid twice: 1"),
            "{bold:?}"
        );
    }
}

#[test]
fn a_conflict_with_its_own_first_attempt_is_waited_out() {
    let server = Server::start([Reply::close(), Reply::status(409), Reply::ok("{}")]);
    let run = send(&server, &["-i", "-", "-H", "Idempotency-Key: 1"]).run_with(chats(1).as_bytes());
    assert_eq!((run.code, &run.json()["attempts"][1]["fate"]), (0, &json!("maybe-served")));
}

#[test]
fn a_get_that_was_redirected_to_its_result_is_not_paid_for_again() {
    for (status, location, renders) in
        [(303, "/result", 1), (302, "/result", 1), (301, "/result", 2), (302, "/render/", 2)]
    {
        let server = Server::answering(move |hit| match hit.path() {
            "/render" => Reply::redirect(status, location),
            _ => Reply::status(503),
        });
        let folder = tempdir().unwrap();
        for _run in 0..2 {
            let mut command = bulk(&["--out-dir", ".", "--resume", "--retries", "0"]);
            command.current_dir(&folder).run_with(&list(&server, &["/render"]));
        }
        assert_eq!(
            server.hits().iter().filter(|it| it.path() == "/render").count(),
            renders,
            "{status}"
        );
    }
}

#[test]
fn tokens_that_an_answer_did_not_use_are_free_for_the_next() {
    let server = Server::start([Reply::ok(
        r#"{"choices":[1],"usage":{"input_tokens":5,"cache_read_input_tokens":900}}"#,
    )]);
    let input = rows((0..10).map(|id| chat(&id.to_string(), &"word ".repeat(700))));
    let mut command =
        send(&server, &["-i", "-", "--policy", "anthropic", "--token-rate", "1000/h"]);
    assert_eq!(command.run_with(input.as_bytes()).code, 0);
}

#[test]
#[cfg(unix)]
fn a_signal_lets_a_served_call_fetch_its_result() {
    for status in [302, 303] {
        let server = Server::answering(move |hit| match hit.path() {
            "/result" => answer(),
            _ => Reply::redirect(status, "/result").after(Duration::from_secs(1)),
        });
        let folder = tempdir().unwrap();
        let (mut command, input) = match status {
            303 => (send(&server, &["-i", "-"]), chats(1).into_bytes()),
            _ => (bulk(&[]), list(&server, &["/render"])),
        };
        fs::write(folder.path().join("in"), input).unwrap();
        let child =
            command.stdin(fs::File::open(folder.path().join("in")).unwrap()).spawn().unwrap();
        eventually("it is in flight", || server.hit_count() > 0);
        signal(&child, "INT");
        assert_eq!(Run::of(child).json()["ok"], true, "{status}");
    }
}

#[test]
fn a_part_is_an_answer_only_if_it_was_asked_for() {
    let server =
        Server::start([Reply::status(206).body("abc").header("content-range", "bytes 0-2/9")]);
    let input =
        rows([json!({ "url": "/" }), json!({ "url": "/", "headers": { "range": "bytes=0-2" } })]);
    let results =
        send(&server, &["-i", "-", "--retries", "0"]).run_with(input.as_bytes()).records();
    assert_eq!([&results[0]["ok"], &results[1]["ok"]], [false, true]);
}

#[test]
fn a_bulk_post_does_not_save_an_error_as_its_answer() {
    let (server, folder) =
        (Server::start([Reply::ok(r#"{"error":{"code":429}}"#)]), tempdir().unwrap());
    let mut command = bulk(&["--data", "{}", "--out-dir", "."]);
    let run = command.current_dir(&folder).run_with(&list(&server, &["/v1/chat/completions"]));
    assert!(run.code == 1 && run.json()["body"].as_str().unwrap().contains("429"), "{run:?}");
}

#[test]
#[cfg(unix)]
fn the_copy_of_a_pipe_has_no_name_to_leave_behind() {
    let (server, folder, temporary) =
        (Server::start([answer()]), tempdir().unwrap(), tempdir().unwrap());
    to_file(&server, folder.path(), &chats(1), &[]);
    let mut command = send(&server, &["-i", "-", "-o", "out.jsonl", "--resume"]);
    let mut child = command.current_dir(&folder).env("TMPDIR", temporary.path()).spawn().unwrap();
    let note = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(note.contains("reading all of --input"), "{note}");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    Run::of(child);
}
