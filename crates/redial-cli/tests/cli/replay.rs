//! `redial proxy --replay`.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use redial_testkit::{Reply, Server, eventually};
use tempfile::tempdir;

use crate::served::{Answer, Served, answer};
use crate::{Runs, redial};

const KEYED: [&str; 2] = ["idempotency-key: 1", "authorization: Bearer CANARY"];

fn command(api: &Server, store: &Path) -> std::process::Command {
    let mut command = redial(&[
        "proxy",
        "--upstream",
        &api.url(""),
        "--listen",
        "0",
        "--retry-max-wait",
        "1ms",
        "--replay",
    ]);
    command.arg(store);
    command
}

fn proxy(api: &Server, store: &Path) -> Served {
    Served::start(&mut command(api, store))
}

fn order(proxy: &Served) -> Answer {
    answer(proxy.send("POST /orders", &KEYED, "one"))
}

fn numbered(delay_ms: u64) -> Server {
    Server::answering(move |hit| {
        Reply::ok(format!("answer {}", hit.index)).after(Duration::from_millis(delay_ms))
    })
}

fn entries(store: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(store).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "call")).collect()
}

#[test]
fn an_answer_outlives_its_client_and_the_proxy() {
    let (api, store) = (numbered(300), tempdir().unwrap());
    let first = proxy(&api, store.path());
    let leaving = first.send("POST /orders", &KEYED, "one");
    eventually("the request has gone", || api.hit_count() == 1);
    drop(leaving);
    let joined = order(&first);
    drop(first);

    for answer in [joined, order(&proxy(&api, store.path()))] {
        assert_eq!(
            (&*answer.body, answer.header("redial-replayed"), answer.header("redial-fate")),
            ("answer 0", Some("true"), Some("served"))
        );
    }
    assert_eq!((api.hit_count(), api.hits()[0].header("idempotency-key")), (1, Some("1")));
}

#[test]
fn another_caller_gets_its_own_answer_and_another_request_gets_422() {
    let (api, store) = (numbered(0), tempdir().unwrap());
    let proxy = proxy(&api, store.path());
    let send = |line, headers: &[&str], body| answer(proxy.send(line, headers, body));
    assert_eq!(order(&proxy).body, "answer 0");
    for (line, body) in [("POST /orders", "two"), ("PUT /orders", "one"), ("POST /orders?a", "one")]
    {
        assert_eq!(send(line, &KEYED, body).status, 422);
    }
    for (number, other) in (1..).zip([
        send("POST /orders", &[KEYED[0], "authorization: Bearer other"], "one"),
        send("POST /orders", &[KEYED[0], KEYED[1], "cookie: a=1"], "one"),
        send("POST /orders?api_key=1", &KEYED, "one"),
        send("POST /orders", &[KEYED[0]], "one"),
        send("POST /orders", &[KEYED[1]], "one"),
    ]) {
        assert_eq!(other.body, format!("answer {number}"));
    }
    assert_eq!(
        send("POST /orders", &[KEYED[1], KEYED[0], "traceparent: 1"], "one").body,
        "answer 0"
    );
}

#[test]
fn a_call_in_flight_at_a_kill_is_not_sent_again_and_one_that_was_waiting_is() {
    for (first, status, hits) in [
        (Reply::hang(), 502, 1),
        (Reply::ok("long").stall_after(2), 502, 1),
        (Reply::status(429).retry_after("60"), 200, 2),
    ] {
        let (api, store) = (Server::start([first, Reply::ok("")]), tempdir().unwrap());
        let mut killed = proxy(&api, store.path());
        let _client = killed.send("POST /orders", &KEYED, "one");
        eventually("the request has gone", || api.hit_count() == 1);
        if status == 200 {
            killed.next_line();
            eventually("the refusal is noted", || {
                fs::metadata(&entries(store.path())[0]).unwrap().len() > 100
            });
        }
        drop(killed);

        let answer = order(&proxy(&api, store.path()));
        assert_eq!((answer.status, api.hit_count()), (status, hits));
        assert_eq!(
            answer.header("redial-fate"),
            Some(if status == 200 { "served" } else { "maybe-served" })
        );
    }
}

#[test]
fn a_refusal_is_not_kept_and_a_drop_or_a_cut_is_never_resent() {
    let (api, store) = (
        Server::start([Reply::status(503), Reply::status(503), Reply::status(503), Reply::ok("")]),
        tempdir().unwrap(),
    );
    let served = proxy(&api, store.path());
    assert_eq!(
        (order(&served).status, entries(store.path()).len(), order(&served).status),
        (503, 0, 200)
    );

    for reply in [Reply::close(), Reply::ok("long").cut_after(2)] {
        let (api, store) = (Server::start([reply]), tempdir().unwrap());
        let served = proxy(&api, store.path());
        served.send("POST /orders", &KEYED, "one").read_to_end(&mut Vec::new()).unwrap();
        let again = order(&served);
        assert_eq!(
            (again.status, again.header("x-should-retry"), api.hit_count()),
            (502, Some("false"), 1)
        );
    }
}

#[test]
fn an_error_in_a_200_is_not_kept_as_the_answer() {
    let events = "data: {\"choices\":[{}]}\n\nevent: error\ndata: {}\n\n";
    let after_text = Reply::ok(events).header("content-type", "text/event-stream");
    for (reply, status, hits) in
        [(Reply::ok(r#"{"error":{"code":429}}"#).gzip(), 200, 2), (after_text, 502, 1)]
    {
        let (api, store) = (Server::start([reply, Reply::ok("good")]), tempdir().unwrap());
        let served = proxy(&api, store.path());
        assert_eq!(
            (order(&served).status, order(&served).status, api.hit_count()),
            (200, status, hits)
        );
    }
}

#[test]
fn a_client_that_joins_a_stream_gets_it_from_its_start_as_it_comes() {
    let (api, store) =
        (Server::start([Reply::ok("data: 1\n\nlater").stall_after(9)]), tempdir().unwrap());
    let proxy = proxy(&api, store.path());
    for _client in 0..2 {
        let (mut socket, mut seen) = (proxy.send("POST /orders", &KEYED, "one"), Vec::new());
        while !seen.ends_with(b"data: 1\n\n") {
            seen.push(0);
            socket.read_exact(seen.last_chunk_mut::<1>().unwrap()).unwrap();
        }
    }
    assert_eq!(api.hit_count(), 1);
}

#[test]
fn the_store_is_private_and_holds_no_credential_even_if_the_answer_does() {
    let (api, store) =
        (Server::start([Reply::status(401).body("CANARY is wrong")]), tempdir().unwrap());
    let served = proxy(&api, store.path());
    assert_eq!([order(&served).body, order(&served).body], ["CANARY is wrong"; 2]);
    let entry = &entries(store.path())[0];
    assert!(!String::from_utf8_lossy(&fs::read(entry).unwrap()).contains("CANARY"));
    #[cfg(unix)]
    for path in [store.path(), entry] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o077, 0);
    }
    assert!(command(&api, store.path()).run().stderr.contains("another proxy"));
}

#[test]
fn a_full_store_refuses_before_sending_until_its_answers_expire() {
    let (api, store) = (Server::start([Reply::ok("x".repeat(9000))]), tempdir().unwrap());
    let proxy = Served::start(command(&api, store.path()).args([
        "--replay-size",
        "8KiB",
        "--replay-age",
        "1s",
    ]));
    let keyed = |key: u32| answer(proxy.send("POST /", &[&format!("idempotency-key: {key}")], ""));
    assert_eq!([keyed(1).body.len(), keyed(2).body.len()], [9000; 2]);
    assert!(keyed(1).body.contains("too large to keep"));
    let refused = keyed(3);
    assert_eq!(
        (refused.status, refused.header("redial-fate"), api.hit_count()),
        (503, Some("not-sent"), 2)
    );

    eventually("they expire", || entries(store.path()).is_empty());
    assert_eq!(keyed(3).status, 200);
    fs::remove_dir_all(&store).unwrap();
    assert_eq!((keyed(4).status, api.hit_count()), (503, 3));
}

#[test]
fn a_folder_that_is_not_a_store_of_this_version_is_left_alone() {
    for (name, text, problem) in [
        ("notes.txt", "", "other files"),
        ("replay.json", r#"{"format":"redial-replay","version":2}"#, "newer redial"),
    ] {
        let store = tempdir().unwrap();
        fs::write(store.path().join(name), text).unwrap();
        let run = command(&numbered(0), store.path()).run();
        assert!(run.code == 2 && run.stderr.contains(problem), "{run:?}");
    }
}

#[test]
fn a_credential_under_an_unknown_name_gets_nobody_elses_answer() {
    let (api, store) = (numbered(0), tempdir().unwrap());
    let proxy = proxy(&api, store.path());
    for name in ["x-badge", "x-forwarded-user", "x-requester", "x-candidate"] {
        let key = format!("idempotency-key: {name}");
        let send =
            |who| answer(proxy.send("POST /orders", &[&key, &format!("{name}: {who}")], "one"));
        assert_eq!(["a", "b", "a"].map(|who| send(who).status), [200, 422, 200], "{name}");
    }
    assert_eq!(order(&proxy).status, 200);
    let named = proxy.send("POST /orders", &[KEYED[0], KEYED[1], "x-forwarded-user: b"], "one");
    assert_eq!((answer(named).status, api.hit_count()), (422, 5));
}

#[test]
fn a_request_that_is_signed_anew_is_not_sent_again_and_gets_no_answer() {
    let (api, store) = (numbered(0), tempdir().unwrap());
    let proxy = proxy(&api, store.path());
    for (line, header) in [
        ("POST /", "authorization: AWS4-HMAC-SHA256 Credential=WHO/2026/s3, Signature=SIGN"),
        ("POST /", r#"authorization: OAuth oauth_token="WHO", oauth_nonce="SIGN""#),
        ("POST /?X-Amz-Credential=WHO&X-Amz-Signature=SIGN", "x-other: 1"),
        ("POST /?account=WHO", "x-signature: SIGN"),
    ] {
        let send = |(who, sign)| {
            let [line, header] =
                [line, header].map(|it| it.replace("WHO", who).replace("SIGN", sign));
            let key = format!("idempotency-key: {}", header.len());
            answer(proxy.send(&line, &[&key, &header], "one")).status
        };
        let before = api.hit_count();
        let statuses = [("ann", "1"), ("ann", "2"), ("ann", "1"), ("bob", "3")].map(send);
        assert_eq!((statuses, api.hit_count() - before), ([200, 409, 200, 200], 2), "{header}");
    }
}

#[test]
fn a_repeat_may_have_other_cookies_traces_and_boundaries() {
    let (api, store) = (numbered(0), tempdir().unwrap());
    let proxy = proxy(&api, store.path());
    let send = |own: &str, text: &str| {
        let headers =
            ["cookie: __cf_bm=", "traceparent: ", "content-type: multipart/form-data; boundary="]
                .map(|header| format!("{header}{own}"));
        let headers: Vec<_> = headers.iter().map(String::as_str).chain(KEYED).collect();
        answer(proxy.send("POST /files", &headers, &format!("--{own}\r\n\r\n{text}\r\n--{own}--")))
    };
    assert_eq!([send("a1", "one").body, send("b22", "one").body], ["answer 0", "answer 0"]);
    assert_eq!(send("c3", "two").status, 422);
}
