use std::fs;

use redial_testkit::{Reply, Server};
use tempfile::tempdir;

use crate::{Runs, bulk, fetch, redial, with_key};

const HEADERS: [&str; 5] = [
    "Authorization: Bearer CANARY/1",
    "Authorization: Basic dXNlcjpDQU5BUlk=",
    "X-Api-Key: CANARY",
    "Private-Token: CANARY",
    "Cookie: theme=dark; id=CANARY",
];

/// Refuses once, and then answers 401 with all that it was sent.
fn echo() -> Server {
    Server::answering(|hit| match hit.index {
        0 => Reply::status(503),
        _ => {
            let is_basic = hit.header("authorization").is_some_and(|it| it.starts_with("Basic"));
            let decoded = if is_basic { "user:CANARY" } else { "" };
            let echoed = format!("{} {:?} {:?} {decoded}", hit.target, hit.params(), hit.headers);
            Reply::status(401).body(echoed.replace('/', "\\/"))
        }
    })
}

#[test]
fn no_front_end_shows_a_header_that_the_server_echoes() {
    for header in HEADERS {
        let (site, api, endpoint) = (echo(), echo(), echo());
        let args = ["-H", header, "--retry-max-wait", "1ms"];
        let runs = [
            fetch(&site.url("/"), &args[..2]).run(),
            with_key(&api, &["fetch", "http://site.test/?token=CANARY2"]).args(args).run(),
            redial(&["construct", "-q", "-", "--endpoint", &endpoint.url("/?key=CANARY3")])
                .args(args)
                .run_with(b"CONSTRUCT WHERE { ?s ?p ?o }"),
        ];
        for run in runs {
            let shown = format!("{run:?}");
            assert!(shown.contains("***") && !shown.contains("CANARY"), "{header}: {shown}");
            assert!(!shown.contains("dXNlcjpDQU5BUlk"), "{shown}");
        }
    }
}

#[test]
fn only_a_records_url_keeps_the_query_as_given() {
    let (echo, folder) = (echo(), tempdir().unwrap());
    let onward = echo.url("");
    let site =
        Server::answering(move |hit| Reply::redirect(302, &format!("{onward}{}", hit.target)));
    let url = site.url("/?page=2&api_key=CANARY");
    let run = bulk(&["--out-dir", "."]).current_dir(&folder).run_with(url.as_bytes());

    assert!(run.stderr.contains("/?page=2&api_key=***: got 503"), "{run:?}");
    assert_eq!(echo.hits()[1].param("api_key").as_deref(), Some("CANARY"));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    for text in [run.stdout, read("journal.jsonl"), read("records.jsonl")] {
        assert!(text.contains(&url) && !text.replace(&url, "").contains("CANARY"), "{text}");
    }
    assert!(!run.stderr.contains("CANARY"));
}
