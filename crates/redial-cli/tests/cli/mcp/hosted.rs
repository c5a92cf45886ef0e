use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use redial_testkit::{Reply, Server, eventually};
use serde_json::json;

use super::{cancel, initialize, request, scrape, server, text};
use crate::served::{Served, answer};
use crate::signal;

const KEY: &str = "authorization: Bearer callers-key";

fn host(api: &Server, args: &[&str]) -> Served {
    Served::start(server(api, "3").args(["--http", "0"]).args(args))
}

fn post(host: &Served, headers: &[&str], message: impl ToString) -> TcpStream {
    let usual = ["accept: application/json, text/event-stream", "content-type: application/json"];
    host.send("POST /mcp", &[&usual, headers].concat(), &message.to_string())
}

fn new_session(host: &Served) -> String {
    format!(
        "mcp-session-id: {}",
        answer(post(host, &[], initialize())).header("mcp-session-id").unwrap()
    )
}

#[test]
fn a_call_spends_its_callers_key_and_never_the_operators() {
    let api = Server::start([Reply::ok("page")]);
    let host = host(&api, &[]);
    assert_eq!(answer(post(&host, &[], request(1, "tools/list", json!({})))).status, 200);
    let keyless = answer(post(&host, &[], scrape(1)));
    assert_eq!(
        (keyless.status, keyless.header("www-authenticate").is_some(), api.hit_count()),
        (401, true, 0)
    );

    assert_eq!(text(&answer(post(&host, &[KEY], scrape(1))).json()["result"]), "page");
    let usual = ["accept: application/json, text/event-stream", "content-type: application/json"];
    answer(host.send("POST /mcp?apikey=in-query", &usual, &scrape(1).to_string()));
    assert_eq!(
        api.hits().iter().map(|hit| hit.param("apikey").unwrap()).collect::<Vec<_>>(),
        ["callers-key", "in-query"]
    );
}

#[test]
fn one_keys_pause_does_not_hold_another() {
    let api = Server::start([Reply::status(429).retry_after("30"), Reply::ok("page")]);
    let mut host = host(&api, &[]);
    let _paused = post(&host, &[KEY], scrape(1));
    assert!(host.next_line().contains("retrying"));
    assert_eq!(
        text(&answer(post(&host, &["authorization: bearer other"], scrape(1))).json()["result"]),
        "page"
    );
}

#[test]
fn a_disconnect_ends_the_call() {
    let api = Server::start([Reply::status(503).retry_after("1")]);
    let host = host(&api, &[]);
    let call = post(&host, &[KEY], scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    drop(call);
    sleep(Duration::from_millis(1300));
    assert_eq!(api.hit_count(), 1);
}

#[test]
fn a_cancel_in_another_post_ends_its_own_call_and_no_other() {
    let api = Server::start([
        Reply::hang(),
        Reply::ok("theirs").after(Duration::from_millis(500)).then_close(),
    ]);
    let host = host(&api, &[]);
    let (mine, theirs) = (new_session(&host), new_session(&host));
    let my_call = post(&host, &[KEY, &mine], scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    let their_call = post(&host, &[KEY, &theirs], scrape(1));
    eventually("the other is in", || api.hit_count() == 2);

    for headers in [&[KEY][..], &["authorization: Bearer stranger", &theirs], &[KEY, &mine]] {
        assert_eq!(answer(post(&host, headers, cancel(1))).status, 202);
    }
    assert_eq!(answer(my_call).body, "");
    assert_eq!(text(&answer(their_call).json()["result"]), "theirs");
    eventually("the request is dropped", || api.open_connections() == 0);
}

#[test]
fn hosts_origins_sizes_and_malformed_messages_are_refused() {
    let api = Server::start([Reply::hang()]);
    let host = host(
        &api,
        &["--allow-host", "mcp.test", "--allow-origin", "https://app.test", "--max-calls", "1"],
    );
    for (header, status) in [
        ("host: evil.test", 403),
        ("host: mcp.test:443", 200),
        ("origin: https://evil.test", 403),
        ("origin: https://app.test", 200),
    ] {
        assert_eq!(answer(post(&host, &[header], initialize())).status, status, "{header}");
    }
    assert_eq!(answer(post(&host, &["content-length: 2000000"], "")).status, 413);
    assert_eq!(answer(post(&host, &[], "{oops")).json()["error"]["code"], -32700);

    let _running = post(&host, &[KEY], scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    let refused = answer(post(&host, &[KEY], scrape(2)));
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_eq!(answer(host.send("GET /health", &[], "")).body, r#"{"ok":true}"#);
}

#[test]
#[cfg(unix)]
fn sigterm_lets_attempts_finish_and_starts_no_retry() {
    let api = Server::start([
        Reply::ok("slow").after(Duration::from_millis(700)),
        Reply::status(503).retry_after("20"),
    ]);
    let mut host = host(&api, &[]);
    let running = post(&host, &[KEY], scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    let waiting = post(&host, &[KEY], scrape(2));
    host.next_line();
    signal(&host.child, "TERM");

    assert_eq!(answer(waiting).json()["result"]["_meta"]["stop"], "winding-down");
    assert_eq!(text(&answer(running).json()["result"]), "slow");
    assert!(host.child.wait().unwrap().success() && api.hit_count() == 2);
}

#[test]
fn a_progress_token_gets_progress_and_then_the_result_as_events() {
    let api = Server::start([Reply::status(429), Reply::ok("page")]);
    let (host, mut call) = (host(&api, &[]), scrape(1));
    call["params"]["_meta"] = json!({ "progressToken": 7 });
    let body = answer(post(&host, &[KEY], call)).body;
    let events = body.lines().filter_map(|line| line.strip_prefix("data: "));
    let events: Vec<serde_json::Value> =
        events.map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(
        (events.len(), &events[0]["params"]["progressToken"], text(&events[1]["result"])),
        (2, &7.into(), "page")
    );
}

#[test]
fn a_call_counts_until_its_reply_has_been_taken() {
    let api = Server::start([Reply::ok("x".repeat(12 << 20)), Reply::ok("page")]);
    let host = host(&api, &["--max-calls", "1"]);
    let unread = post(&host, &[KEY], scrape(1));
    unread.peek(&mut [0]).unwrap();
    assert_eq!(answer(post(&host, &[KEY], scrape(2))).status, 503);
    assert_eq!(answer(unread).status, 200);
    assert_eq!(answer(post(&host, &[KEY], scrape(3))).status, 200);
}

#[test]
fn pages_that_arrive_slowly_hold_up_no_other() {
    let page = Reply::ok("x".repeat(400_000));
    let api = Server::answering(move |hit| {
        if hit.index < 12 { page.clone().stall_after(300_000) } else { page.clone() }
    });
    let host = host(&api, &[]);
    let _slow = [(); 12].map(|()| post(&host, &[KEY], scrape(1)));
    eventually("all have begun", || api.hit_count() == 12);
    assert_eq!(answer(post(&host, &[KEY], scrape(2))).status, 200);
}

#[test]
fn a_page_that_one_key_has_read_is_not_kept_for_another() {
    let api = Server::start([Reply::ok("mine"), Reply::ok("theirs")]);
    let host = host(&api, &[]);
    let read = request(
        1,
        "tools/call",
        json!({ "name": "read", "arguments": { "url": "http://site.test/" } }),
    );
    for (key, page) in [(KEY, "mine"), ("authorization: Bearer other", "theirs"), (KEY, "mine")] {
        assert_eq!(text(&answer(post(&host, &[key], &read)).json()["result"]), page);
    }
}

#[test]
fn a_refusal_has_its_requests_id_or_none() {
    let api = Server::start([Reply::hang()]);
    let host = host(&api, &[]);
    assert_eq!(answer(post(&host, &[], scrape(7))).json()["id"], 7);
    assert_eq!(answer(post(&host, &[], "{")).json().get("id"), None);
}

#[test]
fn a_batch_is_answered_under_the_one_revision_that_has_batches() {
    let api = Server::start([Reply::ok("page")]);
    let host = host(&api, &[]);
    let batch = json!([scrape(1), cancel(9), request(2, "ping", json!({})), 5]);
    let replies = answer(post(&host, &[KEY], &batch));
    assert_eq!(replies.header("x-accel-buffering"), Some("no"));
    for part in [r#""id":1,"result""#, r#""id":2,"result""#, "-32600"] {
        assert!(replies.body.contains(part), "{}", replies.body);
    }
    assert_eq!(answer(post(&host, &[KEY], json!([cancel(9)]))).status, 202);
    assert_eq!(answer(post(&host, &[KEY, "mcp-protocol-version: 2025-06-18"], &batch)).status, 400);
}

#[test]
fn a_download_is_a_command_for_the_caller_to_run() {
    let api = Server::start([Reply::ok(r#"{"crawl_id":"c","status":"completed","results":[]}"#)]);
    let call = json!({ "name": "crawl_download", "arguments": { "crawl_id": "c'", "path": "x" } });
    let host = host(&api, &[]);
    let result = answer(post(&host, &[KEY], request(1, "tools/call", call))).json();
    let fields: serde_json::Value = text(&result["result"]).parse().unwrap();
    let url = api.url("/v1/crawls/c%27/download");
    assert!(fields["command"].as_str().unwrap().ends_with(&format!("'{url}'")), "{fields}");
    assert_eq!(
        (fields.get("path"), api.hits()[0].header("x-api-key")),
        (None, Some("callers-key"))
    );
}
