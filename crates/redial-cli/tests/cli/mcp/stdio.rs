use std::thread::sleep;
use std::time::{Duration, Instant};

use redial_testkit::{Reply, Server, closed_port, eventually};
use serde_json::json;

use super::{Session, cancel, request, scrape, server, text};
use crate::{Runs, redial};

#[test]
fn without_retries_a_call_is_one_request_and_nothing_is_logged() {
    for value in ["", " ", "0"] {
        let api = Server::start([Reply::status(503).retry_after("30").body("busy")]);
        let mut session = Session::start(server(&api, value));
        for calls in 1..=2 {
            assert!(
                text(&session.call("scrape", json!({}))).starts_with("Zenrows error 503: busy")
            );
            assert_eq!(api.hit_count(), calls);
        }
        assert_eq!(session.end().stderr, "");
    }
}

#[test]
fn only_what_was_not_served_is_retried_with_one_line_each() {
    let retried =
        [429, 502, 503, 504].map(|status| (Reply::status(status), 2, "safe to try again"));
    let final_ = [
        (Reply::status(500), 1, "was answered"),
        (Reply::status(422), 1, "was answered"),
        (Reply::close(), 1, "pay twice"),
    ];
    for (reply, hits, advice) in retried.into_iter().chain(final_) {
        let api = Server::start([reply]);
        let mut session = Session::start(server(&api, " 1 "));
        let result = session.call("scrape", json!({}));
        assert!(result["isError"] == true && text(&result).contains(advice), "{result}");
        assert_eq!((api.hit_count(), session.end().stderr.lines().count()), (hits, hits - 1));
    }

    let mut command = server(&Server::start([Reply::ok("")]), "1");
    command.env("ZENROWS_API_BASE", closed_port());
    let mut session = Session::start(command);
    assert!(
        text(&session.call("extract", json!({}))).starts_with("Network error contacting Zenrows: ")
    );
    assert_eq!(
        session.end().stderr,
        "redial: extract got connection refused on attempt 1 of 2; retrying in 250 ms\n"
    );
}

#[test]
fn a_bad_count_stops_both_entry_points() {
    for (value, args) in
        [("-1", &[][..]), ("1.5", &[]), ("1e3", &["--http", "0"]), ("abc", &["--http", "0"])]
    {
        let run = redial(&["mcp"]).args(args).env("ZENROWS_FETCH_RETRIES", value).run();
        assert!(
            run.code == 2 && run.stderr.contains(&format!("ZENROWS_FETCH_RETRIES is \"{value}\"")),
            "{run:?}"
        );
    }
}

#[test]
fn a_progress_token_gets_progress() {
    let api = Server::start([Reply::status(429), Reply::ok("page")]);
    let (mut session, mut call) = (Session::start(server(&api, "1")), scrape(1));
    call["params"]["_meta"] = json!({ "progressToken": "p" });
    let progress = session.ask(call);
    assert_eq!(
        (&progress["method"], &progress["params"]["progressToken"]),
        (&json!("notifications/progress"), &json!("p"))
    );
    assert_eq!(text(&session.receive()["result"]), "page");
    session.end();
}

#[test]
fn a_cancel_drops_the_request_gets_no_reply_and_spares_the_server() {
    let api = Server::start([Reply::hang(), Reply::ok("second")]);
    let mut session = Session::start(server(&api, "2"));
    session.send(scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    [cancel(1), cancel(1), cancel(77)].into_iter().for_each(|cancel| session.send(cancel));
    eventually("the request is dropped", || api.open_connections() == 0);

    let reply = session.ask(scrape(2));
    assert_eq!((&reply["id"], text(&reply["result"])), (&json!(2), "second"));
    session.end();
}

#[test]
fn a_cancel_or_the_end_of_stdin_ends_a_wait() {
    let api = Server::start([Reply::status(503).retry_after("1")]);
    let mut session = Session::start(server(&api, "5"));
    session.send(scrape(1));
    eventually("the request is in", || api.hit_count() == 1);
    session.send(cancel(1));
    sleep(Duration::from_millis(1300));
    assert_eq!(api.hit_count(), 1);

    session.send(scrape(2));
    eventually("the request is in", || api.hit_count() == 2);
    let closed = Instant::now();
    assert_eq!((session.end().code, api.hit_count()), (0, 2));
    assert!(closed.elapsed() < Duration::from_secs(4));
}

#[test]
fn a_malformed_message_gets_an_error_and_the_server_lives() {
    let mut session = Session::start(server(&Server::start([Reply::ok("")]), ""));
    assert_eq!(session.ask("{not json")["error"]["code"], -32700);
    assert_eq!(session.ask(r#"{"id":1}"#)["error"]["code"], -32600);
    assert_eq!(
        session.ask(request(2, "tools/call", json!({ "name": "crawl" })))["error"]["code"],
        -32602
    );
    assert_eq!(session.ask(request(3, "ping", json!({})))["result"], json!({}));
    session.end();
}

#[test]
fn with_no_key_pages_come_directly_and_private_addresses_only_if_allowed() {
    let site = Server::start([Reply::ok("<h1>Hi</h1>").header("content-type", "text/html")]);
    let mut guarded = Session::start(redial(&["mcp"]));
    assert!(
        text(&guarded.call("scrape", json!({ "url": site.url("/") })))
            .contains("--allow-private-network")
    );
    assert!(
        text(&guarded.call("scrape", json!({ "url": "file:///etc/hostname" }))).contains("http://")
    );
    assert_eq!((site.connections(), guarded.end().stderr.lines().count()), (0, 1));

    let mut open = Session::start(redial(&["mcp", "--allow-private-network"]));
    assert_eq!(text(&open.call("scrape", json!({ "url": site.url("/") }))), "# Hi\n");
    assert!(
        text(&open.call("scrape", json!({ "url": site.url("/"), "js_render": true })))
            .contains("needs a ZenRows key")
    );
    open.end();
}

#[test]
fn a_batch_gets_one_array_that_does_not_wait_for_a_cancelled_call() {
    let api = Server::start([Reply::hang()]);
    let mut opening = super::initialize();
    opening["params"]["protocolVersion"] = "2025-03-26".into();
    let mut session = Session::start_with(server(&api, ""), opening);
    session.send(json!([scrape(1), request(2, "ping", json!({}))]));
    eventually("the request is in", || api.hit_count() == 1);
    assert_eq!(session.ask(cancel(1)), json!([{ "jsonrpc": "2.0", "id": 2, "result": {} }]));
    session.end();
}
