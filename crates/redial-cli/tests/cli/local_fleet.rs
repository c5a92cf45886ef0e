use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use redial_testkit::{Reply, Server, eventually};
use tempfile::tempdir;

use crate::{Run, Runs, bulk, fetch, list};

fn at_home(mut command: Command, home: &Path) -> Command {
    command.args(["--fleet", "local"]).env("HOME", home);
    command
}

#[test]
fn a_shell_loop_shares_a_pause() {
    let (api, home) = (Server::start([Reply::status(429).retry_after("600")]), tempdir().unwrap());
    let [_, second] =
        [(); 2].map(|()| at_home(fetch(&api.url("/"), &["--json"]), home.path()).run());
    assert_eq!((&second.json()["stop"], api.hit_count()), (&"gate-shut".into(), 1));
}

#[test]
fn processes_side_by_side_share_a_rate_even_with_no_retries() {
    for retries in ["0", "2"] {
        let (api, home) = (Server::start([Reply::ok("")]), tempdir().unwrap());
        let start = |()| {
            at_home(fetch(&api.url("/"), &["--rate", "1/s", "--retries", retries]), home.path())
                .spawn()
                .unwrap()
        };
        assert_eq!([(); 3].map(start).map(|child| Run::of(child).code), [0; 3]);
        // A busy machine may be slow to pass a request on, so only half of the gap is certain.
        assert!(api.gaps().iter().all(|gap| *gap > Duration::from_millis(500)), "{:?}", api.gaps());
    }
}

#[test]
fn the_slot_of_a_killed_process_comes_back() {
    let one_at_once = Reply::ok("").header("concurrency-limit", "1");
    let (api, home) =
        (Server::start([one_at_once.clone(), Reply::hang(), one_at_once]), tempdir().unwrap());
    let mut child = at_home(bulk(&["-c", "1"]), home.path()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&list(&api, &["/a", "/b"])).unwrap();
    eventually("it has the slot", || api.hit_count() == 2);
    child.kill().unwrap();
    child.wait().unwrap();
    let run = at_home(fetch(&api.url("/"), &["--json"]), home.path()).run();
    assert!(run.code == 0 && run.json()["attempts"][0]["held_ms"].as_u64() > Some(100), "{run:?}");
}

#[test]
fn a_lock_that_is_never_let_go_blocks_nobody() {
    let (api, home) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    let run = || at_home(fetch(&api.url("/"), &["--rate", "9/s"]), home.path()).run();
    run();
    let lock = File::open(home.path().join(".local/state/redial/fleet/lock")).unwrap();
    lock.lock().unwrap();
    let run = run();
    assert!(run.code == 0 && run.stderr.contains("out of reach"), "{run:?}");
}
