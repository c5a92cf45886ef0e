use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};

use redial_testkit::{Reply, Server, eventually};
use tempfile::tempdir;

use crate::{Run, Runs, bulk, list, signal};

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
        let child = start(into(folder.path(), &["--no-gate"]), &input);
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
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
    }
}

#[test]
fn a_page_that_was_saved_just_before_the_crash_is_not_fetched_again() {
    let (server, folder) = (Server::start([Reply::ok("page")]), tempdir().unwrap());
    into(folder.path(), &[]).run_with(&list(&server, &["/a"]));
    let whole = journal(folder.path());
    fs::write(folder.path().join("journal.jsonl"), &whole[..whole.len() - 9]).unwrap();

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

    let normal = into(folder.path(), &[]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$@""#, "sh"]).env("NO_PROXY", "*");
    limited.arg(normal.get_program()).args(normal.get_args());
    limited
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped());
    let run = limited.run_with(&input);
    assert!(
        run.code == 1 && run.stderr.contains("cannot be written") && server.hit_count() < 50,
        "{run:?}"
    );

    let run = into(folder.path(), &["--resume"]).run_with(&input);
    assert_eq!(
        (run.code, server.hit_count(), fs::read_dir(&folder).unwrap().count()),
        (0, 100, 101)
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
