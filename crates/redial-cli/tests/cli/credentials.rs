//! What counts as a credential, and what follows from that.

use std::fs;
use std::time::Duration;

use redial_testkit::{Reply, Server};
use tempfile::tempdir;

use crate::{Runs, bulk};

#[test]
fn a_rate_that_many_keys_multiply_gets_a_warning_and_can_be_the_origins() {
    let run = |flags: &[&str]| {
        let server = Server::start([Reply::ok("")]);
        let urls: String = (0..6).map(|it| server.url(&format!("/?key={it:016}\n"))).collect();
        let run = bulk(&["--rate", "10/s"]).args(flags).run_with(urls.as_bytes());
        (run.stderr.matches("--rate-by origin").count(), server.gaps().iter().sum::<Duration>())
    };
    assert_eq!((run(&[]).0, run(&["--rate-by", "account"]).0), (1, 0));
    let (warnings, took) = run(&["--rate-by", "origin"]);
    assert!(warnings == 0 && took > Duration::from_millis(450), "{warnings} {took:?}");
}

#[test]
fn a_password_that_makes_a_url_unusable_is_shown_nowhere() {
    let (server, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    let bad =
        ["#", "/", "?"].map(|it| format!("http://me:CANARY{it}CANARY@127.0.0.1:9/\n")).concat();
    for input in [bad.clone(), server.url("/\n") + &bad, format!("url,n\n{bad}")] {
        let run =
            bulk(&["--out-dir", ".", "--resume"]).current_dir(&folder).run_with(input.as_bytes());
        let records = fs::read_to_string(folder.path().join("records.jsonl")).unwrap();
        assert!(records.contains("me:***@"), "{run:?}");
        assert!(!format!("{run:?}{records}").contains("CANARY"), "{run:?}");
    }
}

#[cfg(unix)]
#[test]
fn the_files_that_hold_urls_are_the_users_alone() {
    use std::os::unix::fs::PermissionsExt;

    let (server, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    for _run in 0..2 {
        let mut command = bulk(&["--out-dir", ".", "--resume"]);
        command.current_dir(&folder).run_with(server.url("/?api_key=CANARY").as_bytes());
        for file in ["journal.jsonl", "records.jsonl"].map(|name| folder.path().join(name)) {
            assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
            fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap();
        }
    }
}
