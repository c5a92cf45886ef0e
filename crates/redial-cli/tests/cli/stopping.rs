//! What ends a run before it does harm, and what keeps a token off the command line.

use std::fs;

use redial_testkit::{Reply, Server};
use tempfile::tempdir;

use crate::{Runs, bulk, fetch, list, with_key};

#[test]
fn a_site_is_given_up_after_so_many_failures_in_a_row_and_others_go_on() {
    let failing = Server::answering(|hit| Reply::status(if hit.index == 2 { 200 } else { 403 }));
    let (good, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    let input = [list(&failing, &["/"; 40]), list(&good, &["/"; 5])].concat();
    let run = |more: &[&str]| {
        bulk(&["-c", "1", "--out-dir", "."]).args(more).current_dir(&folder).run_with(&input)
    };

    let records = run(&["--stop-after", "3"]).records();
    assert_eq!((failing.hit_count(), good.hit_count(), records.len()), (6, 5, 45));
    assert!(records[6..40].iter().all(|it| it["fate"] == "not-sent"));

    let resumed = run(&["--resume"]);
    assert_eq!((failing.hit_count(), resumed.stderr.matches("401 or 403").count()), (40, 1));
}

#[test]
fn a_zenrows_run_ends_before_it_could_overspend_and_resumes() {
    let api = Server::answering(|hit| match hit.index {
        3 => Reply::close(),
        _ => Reply::ok("page").header("x-request-credits", "5"),
    });
    let (folder, input) = (tempdir().unwrap(), "http://site.test/\n".repeat(10));
    let run = |flags: &[&str]| {
        let mut command = with_key(
            &api,
            &["fetch", "-i", "-", "--out-dir", ".", "--resume", "--again", "maybe-served"],
        );
        let run = command.args(flags).current_dir(&folder).run_with(input.as_bytes());
        (run.code, api.hit_count())
    };
    assert_eq!(run(&["--max-credits", "24"]), (2, 0));
    assert_eq!(run(&["--max-credits", "24", "--js-render", "-c", "1"]).1, 4);
    assert_eq!(run(&["--max-credits", "10", "--js-render"]), (75, 6));
    assert_eq!(run(&["--js-render"]), (0, 11));
}

#[test]
fn headers_come_from_a_file_whose_bad_lines_are_not_shown() {
    let (server, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    let run = |text: &str| {
        fs::write(folder.path().join("headers"), text).unwrap();
        fetch(&server.url("/"), &["-H", "@headers"]).current_dir(&folder).run()
    };
    assert_eq!(run("\u{feff}# mine\r\nAuthorization: Bearer k \r\n\r\nX-Other: 1").code, 0);
    assert_eq!(
        ["authorization", "x-other"].map(|it| server.hits()[0].header(it).unwrap().to_owned()),
        ["Bearer k", "1"]
    );
    let bad = run("\nCANARY\n");
    assert!(
        bad.code == 2 && bad.stderr.contains("line 2") && !bad.stderr.contains("CANARY"),
        "{bad:?}"
    );
}

#[test]
fn fetch_says_once_that_it_ignores_whole_requests_but_not_of_its_own_records() {
    let server = Server::start([Reply::ok("page")]);
    let row = format!("{{\"url\":\"{}\",\"method\":\"POST\",\"body\":{{}}}}\n", server.url("/"));
    let run = bulk(&[]).run_with(row.repeat(3).as_bytes());
    assert_eq!((run.stderr.matches("redial send").count(), &*server.hits()[0].method), (1, "GET"));
    assert!(!bulk(&[]).run_with(run.stdout.as_bytes()).stderr.contains("redial send"));
}
