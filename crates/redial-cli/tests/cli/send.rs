//! `redial send`.

use std::fs;
use std::path::Path;
use std::process::Command;

use redial_testkit::vendors::OpenAi;
use redial_testkit::{Reply, Server};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{Run, Runs, redial};

pub(crate) fn send(server: &Server, args: &[&str]) -> Command {
    let base = server.url("/v1");
    redial(&[&["send", "--base-url", &base, "--retry-max-wait", "1ms"], args].concat())
}

pub(crate) fn rows(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

pub(crate) fn chat(id: &str, text: &str) -> Value {
    json!({ "custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": { "model": "m", "input": text } })
}

/// Runs with `--out`, and gives that file's lines in place of stdout.
pub(crate) fn to_file(server: &Server, folder: &Path, input: &str, more: &[&str]) -> Run {
    fs::write(folder.join("in.jsonl"), input).unwrap();
    let args = [&["-i", "in.jsonl", "-o", "out.jsonl", "-c", "1"], more].concat();
    let run = send(server, &args).current_dir(folder).run();
    assert_eq!(run.stdout, "");
    Run { stdout: fs::read_to_string(folder.join("out.jsonl")).unwrap_or_default(), ..run }
}

#[test]
fn each_row_is_sent_whole_and_answered_in_the_shape_of_a_batch() {
    let api = Server::imitating(OpenAi::new(50, 6000));
    let input = rows([chat("a", "one"), chat("b", "one")]);
    let run = send(&api, &["-i", "-", "-H", "Authorization: Bearer k", "-c", "1"])
        .run_with(input.as_bytes());

    let (hit, result) = (&api.hits()[0], &run.records()[0]);
    assert_eq!((&*hit.method, &*hit.target), ("POST", "/v1/chat/completions"));
    assert_eq!(hit.body, br#"{"model":"m","input":"one"}"#);
    assert_eq!(
        [hit.header("content-type"), hit.header("authorization")],
        [Some("application/json"), Some("Bearer k")]
    );
    let fields: Vec<_> = result.as_object().unwrap().keys().collect();
    assert_eq!(
        fields,
        ["custom_id", "line", "ok", "fate", "stop", "attempts", "response", "error"]
    );
    assert_eq!((&result["custom_id"], &result["error"], run.code), (&json!("a"), &Value::Null, 0));
    assert_eq!(result["response"]["body"]["choices"][0]["message"]["content"], "Hello");
    assert!(run.stderr.contains("42 in, 2 out, 44 in all"), "{}", run.stderr);
}

#[test]
fn an_answer_is_kept_exactly_and_on_one_line() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    let bodies =
        ["{\n  \"n\": 12345678901234567890123,\r\n  \"s\": \" a\\n\"\n}", "data: x\n\n", &deep];
    let server = Server::start(
        bodies.map(Reply::ok).into_iter().chain([Reply::ok([0xff]).header("request-id", "r")]),
    );
    let (folder, input) = (tempdir().unwrap(), rows(vec![json!({ "url": "/" }); 4]));
    for _run in 0..2 {
        let results = to_file(&server, folder.path(), &input, &["--resume"]).stdout;
        let kept = [
            r#""body":{"n": 12345678901234567890123,"s": " a\n"}"#,
            r#""body":"data: x\n\n""#,
            &deep,
            r#""r","body":null,"body_base64":"/w==""#,
        ];
        assert!(
            results.lines().count() == 4 && kept.iter().all(|it| results.contains(it)),
            "{results}"
        );
    }
    assert_eq!(server.hit_count(), 4);
}

#[test]
fn headers_from_flags_go_only_to_the_base_urls_origin() {
    let (base, other) = (Server::start([Reply::ok("")]), Server::start([Reply::ok("")]));
    let input = rows([
        json!({ "url": other.url("/"), "headers": { "x-own": 1 } }),
        json!({ "url": base.url("/") }),
    ]);
    assert_eq!(send(&base, &["-i", "-", "-H", "X-Auth: k"]).run_with(input.as_bytes()).code, 0);
    assert_eq!(base.hits()[0].header("x-auth"), Some("k"));
    assert_eq!(
        ["x-auth", "x-own"].map(|name| other.hits()[0].header(name).is_some()),
        [false, true]
    );
}

#[test]
fn bad_rows_are_reported_and_a_dry_run_finds_the_same_and_sends_nothing() {
    let server = Server::start([Reply::ok("{}")]);
    let input =
        rows([chat("a", "x"), chat("a", "PRIVATE"), json!({ "custom_id": 7 }), chat("b", "x")])
            + "{PRIVATE\n";
    for (flags, hits) in [(&["--dry-run"][..], 0), (&[], 2)] {
        let run = send(&server, &["-i", "-"]).args(flags).run_with(input.as_bytes());
        assert_eq!((run.code, server.hit_count()), (1, hits));
        for problem in [
            "line 2: an earlier row has the same custom_id",
            "line 3: it has no url",
            "line 5: it is not JSON",
        ] {
            assert!(run.stderr.contains(problem), "{run:?}");
        }
        assert!(!format!("{run:?}").contains("PRIVATE"));
        let ids: Vec<_> = run.records().iter().map(|it| it["custom_id"].to_string()).collect();
        assert_eq!(ids.join(" "), if hits == 0 { "" } else { r#""a" "a" 7 "b" null"# });
    }
}

#[test]
fn resuming_sends_only_new_rows_and_reports_an_edited_one() {
    let server = Server::answering(|hit| Reply::ok(&hit.body));
    let (folder, same) = (tempdir().unwrap(), json!({ "url": "/x", "body": [1] }));
    let first = rows([chat("a", "one"), chat("b", "two"), same.clone()]);
    assert_eq!(to_file(&server, folder.path(), &first, &[]).code, 0);
    assert!(to_file(&server, folder.path(), &first, &[]).stderr.contains("--resume"));

    let second = rows([same.clone(), chat("b", "edited"), same, chat("a", "one")]);
    let run = to_file(&server, folder.path(), &second, &["--resume"]);
    let records = run.records();
    assert_eq!((run.code, server.hit_count(), records.len()), (1, 4, 4));
    assert!(run.stderr.contains("line 2: it was edited"), "{run:?}");
    assert_eq!(
        (&records[1]["response"]["body"]["input"], &records[1]["edited"]),
        (&json!("two"), &json!(true))
    );
    assert_eq!(records[3]["response"]["body"]["input"], "one");

    let undone = to_file(&server, folder.path(), &first, &["--resume"]);
    assert_eq!((undone.code, server.hit_count()), (0, 4));
}

#[test]
fn again_sends_what_failed_or_may_have_been_served() {
    let server = Server::answering(|hit| match hit.index {
        2.. => Reply::ok("{}"),
        _ if hit.body.ends_with(br#""wrong"}"#) => Reply::status(400),
        _ => Reply::close(),
    });
    let (folder, input) = (tempdir().unwrap(), rows([chat("a", "wrong"), chat("b", "x")]));
    let run = |input: &str, flags: &[&str]| {
        let run = to_file(&server, folder.path(), input, &[&["--resume"], flags].concat());
        (run.code, run.records().len(), server.hit_count())
    };
    assert_eq!([run(&input, &[]), run(&input, &[])], [(3, 2, 2); 2]);
    assert_eq!(run(&input.replace("wrong", "mended"), &["--again", "failed"]), (3, 2, 3));
    assert_eq!(run(&input.replace("wrong", "mended"), &["--again", "maybe-served"]), (0, 2, 4));
}

#[test]
fn a_run_that_spent_credit_stops_leaves_a_line_for_every_row() {
    let spent = Reply::status(429).body(r#"{"error":{"code":"insufficient_quota"}}"#);
    let server = Server::answering(move |hit| {
        if hit.index == 3 { spent.clone() } else { Reply::ok(r#"{"choices":[1]}"#) }
    });
    let (folder, input) = (tempdir().unwrap(), rows((0..100).map(|id| chat(&id.to_string(), "x"))));
    let run = to_file(&server, folder.path(), &input, &["--policy", "openai"]);
    let served = run.records().iter().filter(|it| it["ok"] == true).count();
    assert_eq!(
        (run.code, run.records().len(), served),
        (1, 100, server.hit_count() - 1),
        "{}",
        run.stderr
    );
    assert!(served < 50 && run.stderr.contains("insufficient_quota"));

    let run = to_file(&server, folder.path(), &input, &["--resume"]);
    assert_eq!((run.code, run.records().len(), server.hit_count()), (0, 100, 101));
}

#[test]
fn a_file_of_results_with_no_journal_is_left_alone() {
    let (server, folder) = (Server::start([Reply::ok("{}")]), tempdir().unwrap());
    fs::write(folder.path().join("out.jsonl"), "paid for\n").unwrap();
    let run = to_file(&server, folder.path(), &rows([chat("a", "x")]), &["--resume"]);
    assert_eq!((run.code, &*run.stdout, server.hit_count()), (2, "paid for\n", 0));
}

#[test]
fn one_at_a_time_rows_go_in_their_order_even_past_a_refusal() {
    let api = Server::answering(|hit| Reply::status(if hit.index == 0 { 429 } else { 200 }));
    let input = rows((0..20).map(|number| json!({ "url": format!("/{number}") })));
    send(&api, &["-i", "-", "-c", "1"]).run_with(input.as_bytes());
    let expected: Vec<_> = [0].into_iter().chain(0..20).map(|it| format!("/v1/{it}")).collect();
    assert_eq!(api.hits().iter().map(|hit| hit.path()).collect::<Vec<_>>(), expected);
}

#[test]
fn answers_whose_rows_are_gone_are_reported_and_come_back_with_them() {
    let (api, folder) = (Server::answering(|_| Reply::ok("{}")), tempdir().unwrap());
    let both = rows([chat("a", "one"), chat("b", "two")]);
    let run = |input: &str| to_file(&api, folder.path(), input, &["--resume"]);
    run(&both);
    assert!(run(&rows([chat("a", "one")])).stderr.contains("match no row of this input: 1"));
    let again = run(&both);
    assert_eq!((again.records().len(), api.hit_count()), (2, 2));
    assert!(!again.stderr.contains("warning"), "{again:?}");
}
