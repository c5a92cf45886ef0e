//! `send` resumes a file that has been edited, without paying for a row twice.

use redial_testkit::{Reply, Server};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::Runs;
use crate::paid_answers::{chats, results};
use crate::send::{chat, rows, send, to_file};

#[test]
fn a_harmless_change_is_forgiven_and_a_doubtful_one_stops_before_sending() {
    let (server, folder) = (Server::answering(|hit| Reply::ok(&hit.body)), tempdir().unwrap());
    let run = |bodies: &[&str], flags: &[&str]| {
        let input: String =
            bodies.iter().map(|it| format!("{{\"url\":\"/\",\"body\":[{it}]}}\n")).collect();
        let mut command = send(&server, &["-i", "-", "-o", "out.jsonl", "--resume"]);
        let run = command.args(flags).current_dir(&folder).run_with(input.as_bytes());
        assert!(run.code == 0 || run.stderr.contains("--again edited"), "{run:?}");
        (run.code, server.hit_count(), results(folder.path()).records().len())
    };
    assert_eq!(run(&["1.0", "2e0"], &[]), (0, 2, 2));
    assert_eq!(run(&["2", "1", "3"], &[]), (0, 3, 3));
    assert_eq!(run(&["2", "4"], &[]), (2, 3, 3));
    assert_eq!(run(&["2", "broken"], &[]), (2, 3, 3));
    assert_eq!(run(&["2", "4"], &["--again", "edited"]), (0, 4, 2));
}

#[test]
fn an_edited_or_broken_row_keeps_its_answer_until_it_has_a_better_one() {
    let server = Server::answering(|hit| {
        if matches!(hit.index, 1 | 2) { Reply::status(400) } else { Reply::ok(&hit.body) }
    });
    let folder = tempdir().unwrap();
    let run = |row: Value, flags: &[&str]| {
        let result =
            to_file(&server, folder.path(), &rows([row]), &[&["--resume"], flags].concat()).json();
        format!(
            "{} {} {}",
            result["response"]["body"]["input"],
            result["edited"],
            server.hit_count()
        )
    };
    assert_eq!(run(chat("a", "one"), &[]), r#""one" null 1"#);
    assert_eq!(run(json!({ "custom_id": "a" }), &[]), r#""one" true 1"#);
    assert_eq!(run(chat("a", "two"), &["--again", "edited"]), r#""one" true 2"#);
    assert_eq!(run(chat("a", "two"), &[]), r#""one" true 2"#);
    assert_eq!(run(chat("a", "two"), &["--again", "edited"]), r#""one" true 3"#);
    assert_eq!(run(chat("a", "two"), &["--again", "failed"]), r#""two" null 4"#);
    assert_eq!(run(chat("a", "one"), &["--again", "edited"]), r#""one" null 4"#);
}

#[test]
fn a_table_or_another_base_url_gets_one_message() {
    let (server, folder) = (Server::start([Reply::ok("{}")]), tempdir().unwrap());
    let table = to_file(&server, folder.path(), &"id,prompt\n".repeat(50), &[]);
    assert!(
        table.code == 2
            && table.stderr.lines().count() == 1
            && table.stderr.contains("not JSON Lines"),
        "{table:?}"
    );

    to_file(&server, folder.path(), &chats(1), &[]);
    let with_base = |base: &str| {
        let args = [
            "send",
            "-i",
            "in.jsonl",
            "-o",
            "out.jsonl",
            "--resume",
            "--base-url",
            &server.url(base),
        ];
        crate::redial(&args).current_dir(&folder).run()
    };
    assert!(with_base("/v2").stderr.contains("another --base-url"));
    assert_eq!((with_base("/").code, server.hit_count()), (0, 1));
}
