use std::fs;

use redial_testkit::{Reply, Server, eventually};

use crate::{Run, Runs, fetch, signal};

#[test]
fn a_file_has_no_size_limit_and_a_record_has() {
    let (server, folder) =
        (Server::start([Reply::ok(vec![7; 5000]).gzip()]), tempfile::tempdir().unwrap());
    let limited = || fetch(&server.url("/"), &["--json", "--max-body", "1kB"]);

    let run = limited().args(["--out", "page.bin"]).current_dir(&folder).run();
    assert_eq!((run.code, run.json()["file"].as_str()), (0, Some("page.bin")));
    assert_eq!(fs::read(folder.path().join("page.bin")).unwrap(), vec![7; 5000]);

    let run = limited().run();
    assert_eq!(run.code, 1);
    assert!(run.stderr.contains("1000 bytes; write it to a file, or raise --max-body"), "{run:?}");
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    for (reply, stdout) in
        [(Reply::ok("0123").cut_after(2), ""), (Reply::status(404).body("gone"), "gone")]
    {
        let (server, folder) = (Server::start([reply]), tempfile::tempdir().unwrap());
        fs::write(folder.path().join("page"), "old").unwrap();
        let run = fetch(&server.url("/"), &["--out", "page"]).current_dir(&folder).run();

        assert_eq!((run.code, run.stdout.as_str()), (1, stdout));
        assert_eq!(fs::read_to_string(folder.path().join("page")).unwrap(), "old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
#[cfg(unix)]
fn an_interrupted_download_leaves_nothing() {
    let (server, folder) =
        (Server::start([Reply::ok("0123").stall_after(2)]), tempfile::tempdir().unwrap());
    let child = fetch(&server.url("/"), &["--out", "page"]).current_dir(&folder).spawn().unwrap();
    eventually("the request is in", || server.hit_count() == 1);
    signal(&child, "TERM");
    assert_eq!((Run::of(child).code, fs::read_dir(&folder).unwrap().count()), (130, 0));
}

#[test]
#[cfg(unix)]
fn a_link_is_written_through_and_the_files_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (server, folder) = (Server::start([Reply::ok("new")]), tempfile::tempdir().unwrap());
    let file = folder.path().join("page");
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, folder.path().join("link")).unwrap();

    assert_eq!(fetch(&server.url("/"), &["--out", "link"]).current_dir(&folder).run().code, 0);
    assert_eq!(fs::read_to_string(&file).unwrap(), "new");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
#[cfg(unix)]
fn dev_stdout_is_fed_and_not_replaced() {
    let (server, log) =
        (Server::start([Reply::ok("new")]), tempfile::NamedTempFile::new().unwrap());
    fs::write(&log, "old ").unwrap();
    fetch(&server.url("/"), &["--out", "/dev/stdout"])
        .stdout(fs::File::options().append(true).open(&log).unwrap())
        .run();
    assert_eq!(fs::read_to_string(&log).unwrap(), "old new");
}
