use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use redial_testkit::{Reply, Server, closed_port, eventually};

use crate::served::{Answer, Served, answer, send};
use crate::{redial, signal};

fn proxy(upstream: &str, args: &[&str]) -> Served {
    Served::start(
        redial(&["proxy", "--upstream", upstream, "--listen", "0", "--retry-max-wait", "1ms"])
            .args(args),
    )
}

fn fate(answer: &Answer) -> (u16, &str, &str) {
    (
        answer.status,
        answer.header("redial-fate").unwrap(),
        answer.header("redial-attempts").unwrap(),
    )
}

#[test]
fn a_request_passes_unchanged_on_each_attempt_and_so_does_its_answer() {
    let redirect = Reply::redirect(302, "/else")
        .header("content-encoding", "gzip")
        .header("keep-alive", "5")
        .body("raw");
    let api = Server::start([Reply::status(429), redirect]);
    let proxy = proxy(&api.url("/v1/"), &[]);
    let headers = ["x-a: 1", "x-a: 2", "connection: close, x-hop", "x-hop: 1", "te: trailers"];
    let answer = answer(proxy.send("PATCH /a/../%2e'b?q='%zz", &headers, "bytes"));

    assert_eq!(fate(&answer), (302, "served", "2"));
    assert_eq!(
        (answer.body.as_str(), answer.header("content-encoding"), answer.header("keep-alive")),
        ("raw", Some("gzip"), None)
    );
    for hit in api.hits() {
        assert_eq!(
            (hit.method.as_str(), hit.target.as_str(), &hit.body[..]),
            ("PATCH", "/v1/a/../%2e'b?q='%zz", &b"bytes"[..])
        );
        let mut headers: Vec<_> =
            hit.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        headers.sort();
        assert_eq!(
            headers,
            ["content-length: 5", &format!("host: {}", api.address()), "x-a: 1", "x-a: 2"]
        );
    }
}

#[test]
fn it_talks_to_its_upstream_and_nothing_else() {
    let (api, other) = (Server::start([Reply::ok("api")]), Server::start([Reply::ok("other")]));
    let (proxy, elsewhere) = (proxy(&api.url(""), &[]), other.address());
    for target in [other.url("/"), format!("//{elsewhere}/"), format!("/@{elsewhere}")] {
        assert_eq!(
            answer(proxy.send(&format!("GET {target}"), &[&format!("host: {elsewhere}")], "")).body,
            "api"
        );
    }
    assert_eq!(
        fate(&answer(proxy.send(&format!("CONNECT {elsewhere}"), &[], ""))),
        (400, "not-sent", "0")
    );
    assert_eq!(other.connections(), 0);
}

#[test]
fn failures_carry_their_fate() {
    let (dropping, slow) = (Server::start([Reply::close()]), Server::start([Reply::hang()]));
    let post = |upstream: String| {
        answer(proxy(&upstream, &["--timeout", "500ms"]).send("POST /", &[], "x"))
    };
    assert_eq!(fate(&post(closed_port())), (502, "not-sent", "3"));
    assert_eq!(fate(&post(dropping.url("/"))), (502, "maybe-served", "1"));
    assert_eq!(fate(&post(slow.url("/"))), (504, "maybe-served", "1"));
}

#[test]
fn a_body_over_the_limit_streams_through_once() {
    let (api, body) = (Server::start([Reply::status(503)]), "x".repeat(300_000));
    let answer = answer(proxy(&api.url("/"), &["--max-replay", "1kB"]).send("PUT /", &[], &body));
    assert_eq!((fate(&answer), api.hits()[0].body.len()), ((503, "refused", "1"), body.len()));
}

#[test]
fn events_stream_and_a_client_that_hangs_up_cancels_its_call() {
    let api = Server::start([
        Reply::ok("data: 1\n\nmore").stall_after(9),
        Reply::status(429).retry_after("60"),
    ]);
    let mut proxy = proxy(&api.url("/"), &["--log-json"]);
    let (mut socket, mut seen) = (proxy.send("GET /", &[], ""), Vec::new());
    while !seen.ends_with(b"data: 1\n\n") {
        seen.push(0);
        socket.read_exact(seen.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    drop(socket);
    eventually("the upstream's connection is closed", || api.open_connections() == 0);

    let socket = proxy.send("GET /", &[], "");
    eventually("the request is in", || api.hit_count() == 2);
    drop(socket);
    while !proxy.next_line().contains("client left") {}
    assert_eq!(api.hit_count(), 2);
}

#[test]
fn zenrows_own_refusal_is_retried_and_the_targets_is_not() {
    let api = Server::start([
        Reply::zenrows_error(429, "AUTH006").gzip(),
        Reply::status(429).body("the target's"),
    ]);
    let answer = answer(proxy(&api.url("/"), &["--policy", "zenrows"]).send(
        "GET /?original_status=true",
        &[],
        "",
    ));
    assert_eq!((fate(&answer), answer.body.as_str()), ((429, "served", "2"), "the target's"));
}

#[test]
#[cfg(unix)]
fn a_full_queue_is_refused_and_sigterm_drains() {
    let api = Server::start([Reply::status(429).retry_after("1"), Reply::ok("late")]);
    let mut proxy = proxy(&api.url("/"), &["--max-calls", "1", "--metrics", "0", "--log-json"]);
    let metrics = proxy.next_address();
    let first = proxy.send("GET /?apikey=CANARY", &[], "");
    let retry = proxy.next_line();

    let refused = answer(proxy.send("GET /", &[], ""));
    assert_eq!(
        (fate(&refused), refused.header("retry-after")),
        ((503, "not-sent", "0"), Some("1"))
    );
    let metrics = answer(send(&metrics, "GET /metrics", &[], "")).body;
    assert!(
        metrics.contains("redial_retries_total 1\n") && metrics.contains("redial_calls 1\n"),
        "{metrics}"
    );
    assert_eq!(serde_json::from_str::<serde_json::Value>(&retry).unwrap()["fate"], "refused");
    assert!(!(metrics + &retry).contains("CANARY"));

    signal(&proxy.child, "TERM");
    assert_eq!(answer(first).body, "late");
    assert!(proxy.child.wait().unwrap().success());
}

#[test]
fn a_shut_gate_asks_for_the_true_wait() {
    let api = Server::start([Reply::status(429).retry_after("3600")]);
    let proxy = proxy(&api.url("/"), &[]);
    let [_, second] = [(); 2].map(|()| answer(proxy.send("GET /", &[], "")));
    assert_eq!(
        (fate(&second), second.header("retry-after")),
        ((503, "not-sent", "0"), Some("3600"))
    );
}

#[test]
fn a_stalled_handshake_has_sent_nothing_and_is_retried() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = proxy(
        &format!("https://{}", silent.local_addr().unwrap()),
        &["--timeout", "1s", "--retries", "1"],
    );
    assert_eq!(fate(&answer(proxy.send("POST /", &[], "x"))), (504, "not-sent", "2"));
}

#[test]
fn an_earlier_attempt_that_may_have_been_served_is_told() {
    let api = Server::start([Reply::status(504), Reply::status(429)]);
    let answer = answer(proxy(&api.url("/"), &[]).send("GET /", &[], ""));
    assert_eq!(
        (fate(&answer), answer.header("redial-worst-fate")),
        ((429, "refused", "3"), Some("maybe-served"))
    );
}

#[test]
fn a_client_that_stops_reading_loses_its_slot() {
    let large = Reply::ok(vec![0; 32 << 20]).header("concurrency-limit", "1");
    let api = Server::start([large, Reply::ok("next")]);
    let proxy = proxy(&api.url("/"), &["--timeout", "1s"]);
    let mut stopped = proxy.send("GET /", &[], "");
    stopped.read_exact(&mut [0; 100]).unwrap();
    assert_eq!(answer(proxy.send("GET /", &[], "")).body, "next");
}

#[test]
fn a_large_upload_waits_for_memory_and_a_small_one_does_not() {
    let api = Server::start([Reply::hang(), Reply::ok("")]);
    let (proxy, large) = (proxy(&api.url("/"), &["--max-memory", "100kB"]), "x".repeat(70_000));
    let first = proxy.send("PUT /first", &[], &large);
    eventually("the first is in", || api.hit_count() == 1);
    let second = proxy.send("PUT /second", &[], &large);
    sleep(Duration::from_millis(200));
    answer(proxy.send("PUT /small", &[], "x"));
    drop(first);
    answer(second);
    assert!(api.hits().iter().map(|hit| hit.path()).eq(["/first", "/small", "/second"]));
}

#[test]
fn a_client_that_reads_slowly_gets_all_of_its_answer() {
    let api = Server::start([Reply::ok(vec![0; 8 << 20])]);
    let proxy = proxy(&api.url("/"), &["--timeout", "2s"]);
    let mut socket = proxy.send("GET /", &[], "");
    for _ in 0..30 {
        socket.read_exact(&mut [0; 32 << 10]).unwrap();
        sleep(Duration::from_millis(100));
    }
    assert!(
        std::io::copy(&mut socket, &mut std::io::sink()).unwrap() > (8 << 20) - 30 * (32 << 10)
    );
}

#[test]
fn uploads_that_have_hardly_begun_hold_up_no_other() {
    let (api, start) = (Server::start([Reply::ok("")]), "x".repeat(70_000));
    let proxy = proxy(&api.url("/"), &[]);
    let _begun = [(); 40].map(|()| proxy.send("PUT /", &["content-length: 8000000"], &start));
    assert_eq!(answer(proxy.send("PUT /", &[], &start)).status, 200);
}

#[test]
fn a_scope_and_a_cost_are_the_proxys_and_are_not_passed_on() {
    let api = Server::start([Reply::status(429).retry_after("3600"), Reply::ok("")]);
    let proxy = proxy(&api.url(""), &["--token-rate", "100/s"]);
    let status = |headers: &[&str]| answer(proxy.send("GET /", headers, "")).status;
    assert_eq!(["redial-scope: a", "redial-scope: a"].map(|it| status(&[it])), [429, 503]);
    assert_eq!(status(&["redial-scope: b", "redial-cost: 100"]), 200);
    assert_eq!(["redial-cost: 101", "redial-cost: x"].map(|it| status(&[it])), [400; 2]);
    let mut names = api.hits().into_iter().flat_map(|hit| hit.headers).map(|(name, _)| name);
    assert!(api.hit_count() == 2 && !names.any(|name| name.starts_with("redial")));
}

#[test]
fn a_timeout_ends_a_body_that_stalls_and_frees_its_slot() {
    let api = Server::start([Reply::ok("0123456789").stall_after(4), Reply::ok("next")]);
    let proxy = proxy(&api.url(""), &["--timeout", "500ms", "--concurrency", "1"]);
    assert_eq!([0, 1].map(|_| answer(proxy.send("GET /", &[], "")).body), ["0123", "next"]);
}

#[test]
fn an_answer_that_an_sdk_could_not_decode_is_an_error_that_it_does_not_retry() {
    let json = |reply: Reply| reply.header("content-type", "application/json");
    let api = Server::start([
        json(Reply::ok("not gzip").header("content-encoding", "gzip")),
        json(Reply::ok("{}").gzip()),
    ]);
    let proxy = proxy(&api.url(""), &["--policy", "openai"]);
    let [corrupt, sound] = [0, 1].map(|_| answer(proxy.send("POST /", &[], "{}")));
    assert_eq!(
        (corrupt.status, corrupt.header("x-should-retry"), sound.status),
        (502, Some("false"), 200)
    );
}

#[test]
fn the_case_of_names_and_the_servers_phrase_pass_both_ways() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = proxy(&format!("http://{}", listener.local_addr().unwrap()), &[]);
    let client = proxy.send("GET /", &["X-miXed: 1"], "");
    let (mut upstream, mut head) = (listener.accept().unwrap().0, [0; 1000]);
    let length = upstream.read(&mut head).unwrap();
    assert!(String::from_utf8_lossy(&head[..length]).contains("X-miXed: 1"));
    let response = "HTTP/1.1 400 No foo\r\nX-bAck: a\r\n b\r\ncontent-length: 0\r\n\r\n";
    std::io::Write::write_all(&mut upstream, response.as_bytes()).unwrap();
    let head = answer(client).head;
    assert!(head.starts_with("HTTP/1.1 400 No foo") && head.contains("X-bAck: a b"), "{head}");
}
