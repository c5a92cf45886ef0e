//! What a release has promised. A snapshot may gain, and a saved file never changes.

use std::fs;
use std::path::Path;
use std::process::Command;

use insta::assert_snapshot;
use redial_testkit::{Reply, Server};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::served::{Served, answer};
use crate::{Runs, mcp, redial, with_key};

#[test]
fn the_command_line() {
    let commands = [
        "",
        "demo",
        "fetch",
        "extract",
        "send",
        "construct",
        "dump",
        "select",
        "zenrows",
        "zenrows batch",
        "zenrows batch create",
        "zenrows batch results",
        "zenrows crawl",
        "zenrows crawl create",
        "zenrows prepare",
        "mcp",
        "proxy",
        "status",
        "policy",
        "completions",
    ];
    let help = |command: &str| {
        redial(&[])
            .args(command.split_terminator(' '))
            .arg("--help")
            .env("COLUMNS", "100")
            .run()
            .stdout
    };
    assert_snapshot!(commands.map(help).join("\n\n"));
}

#[test]
fn the_json_record() {
    let page =
        Reply::ok("page").header("content-type", "text/html").header("x-request-credits", "5");
    let page = page.header("x-request-id", "id").header("zr-final-url", "http://site.test/b");
    let api = Server::start([
        Reply::status(429).retry_after("0"),
        page,
        Reply::ok([0xff]),
        Reply::close(),
    ]);
    let records = ["GET", "GET", "POST"].map(|method| {
        let mut record =
            with_key(&api, &["fetch", "http://site.test/a", "--json", "-X", method]).run().json();
        for attempt in record["attempts"].as_array_mut().unwrap() {
            for time in ["held_ms", "took_ms"] {
                assert!(std::mem::replace(&mut attempt[time], 0.into()).is_u64());
            }
        }
        format!("{record:#}")
    });
    assert_snapshot!(records.join("\n"));
}

#[test]
fn the_mcp_tools_and_prompts() {
    assert_snapshot!(format!("{:#}", mcp::listings()));
}

fn copy_of(saved: &str) -> TempDir {
    let folder = tempdir().unwrap();
    let saved = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/promises").join(saved);
    for file in fs::read_dir(saved).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

/// A copy of a saved folder, and a command in it for which `server` stands in for every host.
fn resume(saved: &str, server: &Server, args: &str) -> (TempDir, Command) {
    let folder = copy_of(saved);
    let mut command = redial(&args.split(' ').collect::<Vec<_>>());
    command
        .arg("--resume")
        .env("HTTP_PROXY", server.url(""))
        .env("NO_PROXY", "none.test")
        .current_dir(&folder);
    (folder, command)
}

#[test]
fn a_journal_of_version_1() {
    let server = Server::start([Reply::ok("page")]);
    let (_folder, mut command) =
        resume("journal-v1", &server, "fetch --direct --input urls.txt --out-dir .");
    let run = command.run();
    assert_eq!(
        server.hits().iter().map(|hit| hit.target.as_str()).collect::<Vec<_>>(),
        ["http://site.test/refused"]
    );
    for count in [
        "saved by an earlier run: 1",
        "--again failed sends them): 1",
        "maybe-served sends them): 1",
    ] {
        assert!(run.stderr.contains(count), "{run:?}");
    }
}

#[test]
fn a_journal_of_version_1_tells_how_many_repeats_of_a_url_were_called() {
    let server = Server::start([Reply::ok("page")]);
    let (folder, mut command) =
        resume("journal-v1", &server, "fetch --direct --input - --out-dir .");
    // Two more rows with the URL that was saved: one that was answered, and one in flight.
    let journal = folder.path().join("journal.jsonl");
    let saved = fs::read_to_string(&journal).unwrap();
    let lines: Vec<_> = saved.split_inclusive('\n').collect();
    fs::write(journal, [&saved, lines[1], lines[1], lines[6]].concat()).unwrap();
    for _ in 0..2 {
        let run = command.run_with("http://site.test/saved\n".repeat(5).as_bytes());
        assert_eq!((run.code, server.hit_count()), (3, 2), "{run:?}");
        let records = fs::read_to_string(folder.path().join("records.jsonl")).unwrap();
        assert_eq!((records.lines().count(), records.matches(r#""ok":true"#).count()), (5, 4));
    }
}

#[test]
fn a_checkpoint_of_version_1() {
    let rows = r#"{"results":{"bindings":[{"s":{"type":"uri","value":"a:1"}},{"s":{"type":"uri","value":"a:2"}}]}}"#;
    let server = Server::start(
        [rows, r#"{"results":{"bindings":[]}}"#, "<a:2> <a:p> <a:o> ."].map(Reply::ok),
    );
    let args = "construct --endpoint http://sparql.test/ --query construct.rq --select select.rq --out all.nt";
    let (folder, mut command) = resume("checkpoint-v1", &server, args);
    assert_eq!(command.run().code, 0);
    assert_eq!(
        fs::read_to_string(folder.path().join("all.nt")).unwrap(),
        "<a:1> <a:p> <a:o> .\n<a:2> <a:p> <a:o> .\n"
    );
    assert!(!String::from_utf8_lossy(&server.hits()[2].body).contains("a%3A1"));
}

#[test]
fn a_journal_of_version_2() {
    let server = Server::start([Reply::ok("late")]);
    let args = "send --input rows.jsonl --base-url http://api.test --out results.jsonl";
    let (folder, mut command) = resume("journal-v2", &server, args);
    assert_eq!((command.run().code, server.hit_count()), (3, 1));
    assert_eq!(server.hits()[0].target, "http://api.test/refused");
    let results = fs::read_to_string(folder.path().join("results.jsonl")).unwrap();
    assert_eq!(results.lines().count(), 4);
    assert!(results.contains(r#""body":{"paid":"once"}"#), "{results}");
}

#[test]
fn a_dumps_checkpoint_of_version_1() {
    let server = Server::answering(|hit| {
        let query = String::from_utf8_lossy(&hit.body);
        if query.contains("CONSTRUCT") {
            return Reply::ok("<a:new> <a:p> <a:o> .\n")
                .header("content-type", "application/n-triples");
        }
        let count = json!({ "type": "literal", "value": if query.contains("isBlank") { "0" } else { "1" } });
        Reply::ok(json!({ "head": { "vars": ["redial_count"] }, "results": { "bindings": [{ "redial_count": count }] } }).to_string())
    });
    let args = "dump --endpoint http://sparql.test/ --graph a:1 --graph a:2 --out all.nq";
    let (folder, mut command) = resume("checkpoint-v1-dump", &server, args);
    let run = command.run();
    assert_eq!(run.code, 0, "{run:?}");
    assert_eq!(
        fs::read_to_string(folder.path().join("all.nq")).unwrap(),
        "<a:old> <a:p> <a:o> <a:1> .\n<a:new> <a:p> <a:o> <a:2> .\n"
    );
}

#[test]
fn a_download_of_version_1() {
    let rest = Reply::status(206).body("456789").header("content-range", "bytes 4-9/10");
    let server = Server::start([rest.header("etag", "\"1\"")]);
    let (folder, mut command) =
        resume("download-v1", &server, "fetch --direct http://site.test/file --out file");
    assert_eq!((command.run().code, server.hits()[0].header("range")), (0, Some("bytes=4-")));
    assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), "0123456789");
}

#[test]
fn a_receipt_of_version_1() {
    let api = Server::start([Reply::ok(r#"{"crawl_id":"saved","status":"running","results":[]}"#)]);
    let args = "zenrows crawl create http://site.test/ --depth 2";
    let ((receipts, mut command), home) = (resume("receipt-v1", &api, args), tempdir().unwrap());
    let state = home.path().join(".local/state/redial");
    fs::create_dir_all(&state).and_then(|()| fs::rename(&receipts, state.join("jobs"))).unwrap();
    command.current_dir(&home).env("HOME", home.path());
    let run = command
        .env("ZENROWS_API_KEY", "sample")
        .env("ZENROWS_API_BASE", "http://api.test/v1")
        .run();
    assert_eq!((run.code, &*api.hits()[0].target), (0, "http://api.test/v1/crawls/saved?limit=1"));
}

fn replaying(saved: &str) -> (TempDir, Served) {
    let store = copy_of(saved);
    let mut command = redial(&["proxy", "--upstream", "http://127.0.0.1:9", "--listen", "0"]);
    // Some systems copy a file with its age.
    let proxy =
        Served::start(command.args(["--replay-age", "100years", "--replay"]).arg(store.path()));
    (store, proxy)
}

#[test]
fn a_replay_store_of_version_1() {
    let (_store, proxy) = replaying("replay-v1");
    let send = |key, body| {
        answer(proxy.send("POST /orders", &[key, "authorization: Bearer sample"], body))
    };
    let kept = send("idempotency-key: answered", "one");
    assert_eq!((kept.status, &*kept.body, kept.header("x-order")), (201, "paid once", Some("7")));
    assert_eq!(send("idempotency-key: answered", "two").status, 422);
    assert_eq!(
        send("idempotency-key: in-flight", "one").header("redial-fate"),
        Some("maybe-served")
    );
}

#[test]
fn journals_whose_hashes_held_credentials_or_lacked_piped_data() {
    let server = Server::start([Reply::ok("again")]);
    let args = "send --input rows.jsonl --base-url http://api.test --out results.jsonl";
    let (folder, mut command) = resume("journal-v2-credentials", &server, args);
    assert_eq!(command.run().code, 0);
    let results = fs::read_to_string(folder.path().join("results.jsonl")).unwrap();
    assert_eq!(results.matches(r#""body":{"paid":"once"}"#).count(), 6, "{results}");

    let args = "fetch --direct --input urls.txt --data @- --out-dir .";
    let (_folder, mut command) = resume("journal-v2-piped", &server, args);
    assert_eq!((command.run_with(b"one").code, server.hit_count()), (0, 0));
}

#[test]
fn a_replay_store_whose_requests_were_signed_or_forwarded() {
    let (_store, proxy) = replaying("replay-v1-headers");
    for headers in [
        ["idempotency-key: forwarded", "x-forwarded-user: ann"],
        [
            "idempotency-key: signed",
            "authorization: AWS4-HMAC-SHA256 Credential=ann/2026, Signature=1",
        ],
    ] {
        assert_eq!(answer(proxy.send("POST /orders", &headers, "one")).body, r#"{"paid":"once"}"#);
    }
}
