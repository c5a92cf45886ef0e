use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use redial_testkit::{Reply, Server};

use crate::{Run, Runs, bulk, list, with_key};

fn site() -> Server {
    Server::answering(|hit| match hit.path() {
        "/missing" => Reply::status(404).body("gone"),
        "/busy" => Reply::status(503),
        "/dropped" => Reply::close(),
        path => Reply::ok(path).header("content-type", "text/html"),
    })
}

#[test]
fn each_call_has_a_record_and_the_exit_code_is_the_worst() {
    let server = site();
    for (paths, code) in [
        (&["/a", "/b"][..], 0),
        (&["/a", "/busy"], 75),
        (&["/a", "/busy", "/missing"], 1),
        (&["/a", "/dropped", "/busy", "/missing"], 3),
    ] {
        let run = bulk(&["--retries", "0"]).run_with(&list(&server, paths));
        assert_eq!((run.code, run.records().len()), (code, paths.len()), "{run:?}");
        assert_eq!(run.records()[0]["body"], "/a");
    }
}

#[test]
fn a_bad_row_is_reported_by_its_line_and_the_run_goes_on() {
    let server = site();
    let run = bulk(&[]).run_with(format!("n;URL\n1;nonsense\n2;{}\n", server.url("/a")).as_bytes());
    assert!(run.stderr.contains(r#"line 2: "nonsense" is not a usable URL"#), "{run:?}");
    let records = run.records();
    assert_eq!(
        (run.code, &records[0]["fate"], &records[1]["ok"]),
        (1, &"not-sent".into(), &true.into())
    );
}

#[test]
fn the_summary_adds_up_fates_and_credits() {
    let api =
        Server::start([Reply::status(429), Reply::ok("page").header("x-request-credits", "5")]);
    let run =
        with_key(&api, &["fetch", "--input", "-"]).run_with(b"http://a.test\nhttp://b.test\n");
    assert!(run.stderr.contains("requests that were retries: 1\n"), "{run:?}");
    assert!(run.stderr.ends_with("requests 3, served 2, credits 10\n"), "{run:?}");
    assert_eq!(run.stderr.matches("retry").count(), 1);
}

#[test]
fn input_is_a_stream_and_the_run_stops_when_its_reader_leaves() {
    let server = Server::start([Reply::ok("page").after(Duration::from_millis(20))]);
    let mut child = bulk(&[]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(&list(&server, &["/first"])).unwrap();
    let record = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(record.contains("/first"));

    stdin.write_all(&list(&server, &["/more"; 500])).unwrap();
    let run = Run::of(child);
    assert!(run.code == 1 && run.stderr.contains("stopped early"), "{run:?}");
    assert!(server.hit_count() < 50);
}

#[test]
fn a_paused_site_does_not_hold_up_the_rows_behind_it() {
    let (paused, other) = (Server::start([Reply::status(429).retry_after("60")]), site());
    let mut child = bulk(&[]).spawn().unwrap();
    let rows = [list(&paused, &["/"; 2000]), list(&other, &["/a"])].concat();
    child.stdin.take().unwrap().write_all(&rows).unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(first.contains(r#""line":2001,"ok":true"#), "{first}");
    assert!(paused.hit_count() <= 5);
}

#[test]
fn a_block_of_urls_that_always_fail_does_not_hide_those_behind_it() {
    let server = site();
    let mut child = bulk(&[]).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&[list(&server, &["/busy"; 40]), list(&server, &["/a"; 1000])].concat())
        .unwrap();
    redial_testkit::eventually("a good one is tried", || {
        server.hits().iter().any(|hit| hit.path() == "/a")
    });
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_bad_row_does_not_show_its_password() {
    let run = bulk(&[]).run_with(b"http://user:CANARY@site.test:99999/a");
    assert_eq!((run.code, &run.json()["url"]), (1, &"http://user:***@site.test:99999/a".into()));
}
