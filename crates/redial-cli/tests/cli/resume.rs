use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redial_testkit::{Reply, Server, eventually};
use serde_json::Value;
use tempfile::tempdir;

use crate::{Run, Runs, bulk, limited, list, signal};

fn into(folder: &Path, args: &[&str]) -> Command {
    let mut command = bulk(args);
    command.arg("--out-dir").arg(folder);
    command
}

fn start(mut command: Command, input: &[u8]) -> Child {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child
}

fn records(folder: &Path) -> Vec<Value> {
    let stdout = fs::read_to_string(folder.join("records.jsonl")).unwrap();
    Run { code: 0, stdout, stderr: String::new() }.records()
}

fn hits(server: &Server, path: &str) -> usize {
    server.hits().iter().filter(|hit| hit.path() == path).count()
}

fn journal(folder: &Path) -> String {
    fs::read_to_string(folder.join("journal.jsonl")).unwrap_or_default()
}

#[test]
#[cfg(unix)]
fn after_any_signal_nothing_is_lost_or_paid_for_twice() {
    for name in ["KILL", "INT"] {
        let healthy = &*Box::leak(Box::new(AtomicBool::new(false)));
        let server = Server::answering(|hit| match hit.path() {
            path if healthy.load(Ordering::SeqCst) => Reply::ok(path),
            "/hangs" => Reply::hang(),
            "/refused" => Reply::status(503).retry_after("30"),
            "/missing" => Reply::status(404),
            path => Reply::ok(path),
        });
        let (folder, input) =
            (tempdir().unwrap(), list(&server, &["/saved", "/missing", "/hangs", "/refused"]));
        let child = start(into(folder.path(), &["--no-gate", "--grace", "1s"]), &input);
        eventually("all four are in the journal", || journal(folder.path()).lines().count() == 8);
        assert!(into(folder.path(), &["--resume"]).run_with(&input).stderr.contains("another run"));
        signal(&child, name);
        let first = Run::of(child);
        assert_eq!(first.code, if name == "INT" { 130 } else { -1 });
        healthy.store(true, Ordering::SeqCst);

        assert!(into(folder.path(), &[]).run_with(&input).stderr.contains("--resume"));
        let run = into(folder.path(), &["--resume"]).run_with(&input);
        let fates: Vec<_> = run.records().iter().map(|it| it["fate"].to_string()).collect();
        assert_eq!((run.code, fates.join(" ").as_str()), (3, r#""maybe-served" "served""#));
        assert_eq!(
            ["/saved", "/missing", "/hangs", "/refused"].map(|it| hits(&server, it)),
            [1, 1, 1, 2]
        );

        let run =
            into(folder.path(), &["--resume", "--again", "maybe-served,failed"]).run_with(&input);
        assert_eq!((run.code, server.hit_count()), (0, 7));
        assert_eq!(
            fs::read_to_string(run.records()[1]["file"].as_str().unwrap()).unwrap(),
            "/hangs"
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 6);
    }
}

#[test]
fn a_page_that_was_saved_just_before_the_crash_is_not_fetched_again() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    into(folder.path(), &[]).run_with(&list(&server, &["/a"]));
    let whole = journal(folder.path());
    fs::write(folder.path().join("journal.jsonl"), &whole[..whole.find("\"record\"").unwrap()])
        .unwrap();

    let run = into(folder.path(), &["--resume"]).run_with(&list(&server, &["/new", "/a"]));
    assert_eq!((run.code, hits(&server, "/a"), hits(&server, "/new")), (0, 1, 1));
}

#[test]
fn a_run_is_not_resumed_as_another_job() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    into(folder.path(), &[]).run_with(&list(&server, &["/a"]));
    let run = into(folder.path(), &["--resume", "-X", "PUT"]).run_with(&list(&server, &["/b"]));
    assert!(run.code == 2 && run.stderr.contains("another job"), "{run:?}");
}

#[test]
#[cfg(unix)]
fn a_full_disk_stops_the_run_and_it_resumes() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    let paths: Vec<_> = (0..100).map(|number| format!("/{number}")).collect();
    let input = list(&server, &paths.iter().map(String::as_str).collect::<Vec<_>>());

    let mut limited = limited("ulimit -f 8", &into(folder.path(), &[]));
    let run = limited.run_with(&input);
    assert!(
        run.code == 1 && run.stderr.contains("cannot be written") && server.hit_count() < 50,
        "{run:?}"
    );

    let run = into(folder.path(), &["--resume"]).run_with(&input);
    assert_eq!(
        (run.code, server.hit_count(), fs::read_dir(&folder).unwrap().count()),
        (0, 100, 102)
    );
}

#[test]
fn spent_credits_stop_the_run_and_what_they_refused_is_sent_on_resuming() {
    let folder = tempdir().unwrap();
    let input: String = (0..100).map(|number| format!("http://site.test/{number}\n")).collect();
    let run = |api: &Server| {
        crate::with_key(api, &["fetch", "-i", "-", "--resume", "--out-dir", "."])
            .current_dir(&folder)
            .run_with(input.as_bytes())
    };
    let (spent, paid) =
        (Server::start([Reply::zenrows_error(402, "AUTH004")]), Server::start([Reply::ok("page")]));
    assert!(run(&spent).stderr.contains("stopped: ZenRows answered 402") && spent.hit_count() < 20);
    assert_eq!((run(&paid).code, paid.hit_count()), (0, 100));
}

#[test]
fn a_failure_that_was_sent_again_and_killed_in_flight_is_maybe_served() {
    let (server, folder) = (Server::start([Reply::status(500), Reply::hang()]), tempdir().unwrap());
    let (input, again) = (list(&server, &["/a"]), ["--resume", "--again", "failed"]);
    into(folder.path(), &[]).run_with(&input);
    let mut child = start(into(folder.path(), &again), &input);
    eventually("it is sent again", || server.hit_count() == 2);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!((into(folder.path(), &again).run_with(&input).code, server.hit_count()), (3, 2));
}

#[test]
fn a_post_that_was_redirected_to_its_result_and_killed_in_a_wait_is_not_sent_again() {
    let replies = [Reply::redirect(303, "/result"), Reply::status(503).retry_after("5")];
    let (server, folder) = (Server::start(replies), tempdir().unwrap());
    let (input, post) = (list(&server, &["/order"]), ["--resume", "--data", "one"]);
    let mut child = start(into(folder.path(), &post), &input);
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.any(|note| note.unwrap().contains("retry 1")));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!((into(folder.path(), &post).run_with(&input).code, hits(&server, "/order")), (3, 1));
}

#[test]
fn a_drop_before_spent_credits_stays_maybe_served() {
    let api = Server::start([Reply::close(), Reply::zenrows_error(402, "AUTH004"), Reply::ok("")]);
    let folder = tempdir().unwrap();
    let run = |resend| {
        let args = ["fetch", "-i", "-", "--resume", "--out-dir", ".", "--resend", resend];
        crate::with_key(&api, &args).current_dir(&folder).run_with(b"http://site.test/")
    };
    let first = run("idempotent");
    assert_eq!((first.code, &first.json()["worst_fate"]), (3, &"maybe-served".into()));
    assert_eq!((run("never").code, api.hit_count()), (3, 2));
}

#[test]
fn pages_that_the_journal_has_lost_are_not_paid_for_again() {
    for kept_lines in [0, 3] {
        let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
        let input = list(&server, &["/a", "/b", "/c", "/a"]);
        into(folder.path(), &[]).run_with(&input);
        let start: String = journal(folder.path()).split_inclusive('\n').take(kept_lines).collect();
        fs::write(folder.path().join("journal.jsonl"), start).unwrap();

        let run = into(folder.path(), &["--resume"]).run_with(&input);
        assert_eq!((run.code, server.hit_count()), (0, 4));
        assert!(run.stderr.contains("the journal was cut or removed"), "{run:?}");
        assert_eq!(records(folder.path()).iter().filter(|it| it["file"].is_string()).count(), 4);
    }
}

#[test]
fn each_repeat_of_a_url_has_its_own_file() {
    let server = Server::answering(|hit| Reply::ok(hit.index.to_string()));
    let (folder, post) = (tempdir().unwrap(), ["--resume", "--data", "one"]);
    for rows in [7, 10] {
        into(folder.path(), &post).run_with(&list(&server, &vec!["/order"; rows]));
    }
    let read = |record: &Value| fs::read_to_string(record["file"].as_str().unwrap()).unwrap();
    let mut bodies: Vec<_> = records(folder.path()).iter().map(read).collect();
    bodies.sort();
    assert_eq!((bodies.concat().as_str(), server.hit_count()), ("0123456789", 10));
}

#[test]
fn the_records_follow_an_edited_input_and_never_replace_a_users_file() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    into(folder.path(), &[]).run_with(&list(&server, &["/a"]));
    fs::write(folder.path().join("records.jsonl"), "mine").unwrap();
    let input = [list(&server, &["/new"]), b"nonsense\n".into(), list(&server, &["/a"])].concat();
    into(folder.path(), &["--resume"]).run_with(&input);

    let urls: Vec<_> = records(folder.path()).iter().map(|it| it["url"].clone()).collect();
    assert_eq!(urls, [server.url("/new"), "nonsense".into(), server.url("/a")]);
    assert_eq!(fs::read_to_string(folder.path().join("records.1.jsonl")).unwrap(), "mine");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
}

#[test]
#[cfg(unix)]
fn more_sites_than_the_process_may_have_files_are_all_saved() {
    let sites: Vec<_> = (0..70).map(|_| Server::start([Reply::ok("page")])).collect();
    let input: Vec<_> = sites.iter().flat_map(|site| list(site, &["/a", "/b"])).collect();
    for concurrency in ["5", "500"] {
        let folder = tempdir().unwrap();
        let run =
            limited("ulimit -n 64", &into(folder.path(), &["-c", concurrency])).run_with(&input);
        assert!(
            run.stderr.contains("140 ok and 0 failed") && run.stderr.contains("requests 140"),
            "{run:?}"
        );
    }
}

#[test]
#[cfg(unix)]
fn requests_in_flight_get_the_grace_that_is_set() {
    for (grace, is_saved) in [("10ms", false), ("1m", true)] {
        let server = Server::start([Reply::ok("page").after(Duration::from_millis(2500))]);
        let folder = tempdir().unwrap();
        let child = start(into(folder.path(), &["--grace", grace]), &list(&server, &["/a"]));
        eventually("the request is in", || server.hit_count() == 1);
        signal(&child, "TERM");
        let run = Run::of(child);
        assert_eq!((run.code, &run.json()["ok"]), (130, &is_saved.into()));
        assert_eq!(run.stderr.contains("after 10ms (--grace"), !is_saved, "{run:?}");
    }
}

#[test]
fn pages_with_no_journal_are_neither_replaced_nor_taken_for_another_jobs() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    into(folder.path(), &["-d", "1"]).run_with(&list(&server, &["/a"]));
    fs::remove_file(folder.path().join("journal.jsonl")).unwrap();
    let run = into(folder.path(), &["-d", "2"]).run_with(&list(&server, &["/a"]));
    assert!(
        run.code == 1 && run.stderr.contains("journal is gone") && server.hit_count() == 1,
        "{run:?}"
    );
}

#[test]
fn data_from_a_pipe_is_part_of_the_job() {
    let (server, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    fs::write(folder.path().join("urls"), server.url("/")).unwrap();
    let run = |data: &str| {
        let args = ["fetch", "--direct", "-i", "urls", "-d", "@-", "--out-dir", "out", "--resume"];
        crate::redial(&args).current_dir(&folder).run_with(data.as_bytes()).code
    };
    assert_eq!(([run("one"), run("two"), run("one")], server.hit_count()), ([0, 2, 0], 1));
}
