//! Downloads that are cut, raw bytes, conditional requests and listings in pages.

use std::fs;

use redial_testkit::{Hit, Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::{Runs, bulk, fetch, list};

const FILE: &str = "0123456789";

fn whole() -> Reply {
    Reply::ok(FILE).header("etag", "\"1\"")
}

fn part(from: usize, etag: &str) -> Reply {
    let range = format!("bytes {from}-9/10");
    Reply::status(206).body(&FILE[from..]).header("content-range", range).header("etag", etag)
}

fn offset(hit: &Hit) -> Option<usize> {
    hit.header("range")?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
}

#[test]
fn a_download_goes_on_for_as_long_as_it_makes_progress() {
    let server = Server::answering(|hit| {
        offset(hit).map_or(whole(), |from| part(from, "\"1\"")).cut_after(2)
    });
    let run = fetch(&server.url("/"), &["--json"]).run();
    let record = run.json();
    assert_eq!(
        (run.code, &record["body"], &record["status"]),
        (0, &json!(FILE), &json!(200)),
        "{run:?}"
    );
    assert_eq!(
        server.hits().iter().map(offset).collect::<Vec<_>>(),
        [None, Some(2), Some(4), Some(6), Some(8)]
    );
    assert_eq!(server.hits()[1].header("if-range"), Some("\"1\""));
    assert_eq!(
        (&record["attempts"][0]["cause"], &record["attempts"][4]["status"]),
        (&json!("body-cut"), &json!(206))
    );
}

#[test]
fn it_goes_on_through_a_refusal_a_short_range_and_a_server_that_ignores_ranges() {
    let short = Reply::status(206)
        .body("45")
        .header("content-range", "bytes 4-5/10")
        .header("etag", "\"1\"");
    let server = Server::start([whole().cut_after(4), Reply::status(503), short, whole()]);
    let run = fetch(&server.url("/"), &[]).run();
    assert_eq!((run.code, &*run.stdout, server.hit_count()), (0, FILE, 4));
}

#[test]
fn a_date_serves_where_there_is_no_entity_tag() {
    let then = "Sun, 06 Nov 1994 08:49:37 GMT";
    let dated = |reply: Reply| {
        reply.header("last-modified", then).header("date", "Mon, 07 Nov 1994 08:49:37 GMT")
    };
    let rest = Reply::status(206).body(&FILE[4..]).header("content-range", "bytes 4-9/10");
    let server = Server::start([dated(Reply::ok(FILE)).cut_after(4), dated(rest)]);
    assert_eq!(fetch(&server.url("/"), &[]).run().stdout, FILE);
    assert_eq!(server.hits()[1].header("if-range"), Some(then));
}

#[test]
fn nothing_but_the_rest_of_the_same_body_is_appended() {
    let longer = Reply::status(206)
        .body("456789a")
        .header("content-range", "bytes 4-10/11")
        .header("etag", "\"1\"");
    for (rest, hits) in [
        (part(4, "\"2\""), 2),
        (part(5, "\"1\""), 2),
        (part(4, "\"1\"").header("content-encoding", "gzip"), 2),
        (longer, 2),
        (Reply::ok("abcdefghij").header("etag", "\"2\""), 2),
        (Reply::status(416), 2),
        (part(4, "\"1\"").cut_after(0), 4),
        (Reply::status(503), 4),
    ] {
        let (server, folder) = (Server::start([whole().cut_after(4), rest]), tempdir().unwrap());
        let run = fetch(&server.url("/"), &["--out", "file"]).current_dir(&folder).run();
        assert_eq!(
            (run.code, server.hit_count(), fs::read_dir(&folder).unwrap().count()),
            (1, hits, 0),
            "{run:?}"
        );
    }
}

#[test]
fn some_downloads_are_never_asked_for_again() {
    let weak = Reply::ok(FILE).header("etag", "W/\"1\"");
    for (reply, flags) in [
        (weak, &[][..]),
        (Reply::ok(FILE), &[]),
        (whole(), &["--resend", "never"]),
        (whole(), &["--data", "x"]),
    ] {
        let server = Server::start([reply.cut_after(4)]);
        assert_eq!(
            (fetch(&server.url("/"), flags).run().code, server.hit_count()),
            (1, 1),
            "{flags:?}"
        );
    }
    let api = Server::start([whole().cut_after(4)]);
    assert_eq!(
        (crate::with_key(&api, &["fetch", "http://site.test/"]).run().code, api.hit_count()),
        (1, 1)
    );
}

#[test]
fn raw_bytes_are_saved_under_the_urls_extension() {
    let (server, folder) = (Server::start([Reply::ok(FILE).gzip()]), tempdir().unwrap());
    let input = list(&server, &["/a-1.2.tar.gz", "/b.min.JS?v=1.x", "/v1.2", "/"]);
    let run = |more: &[&str]| {
        bulk(&["--raw", "--out-dir", "."]).args(more).current_dir(&folder).run_with(&input)
    };
    let files: Vec<_> =
        run(&[]).records().iter().map(|it| it["file"].as_str().unwrap().to_owned()).collect();
    let extensions: Vec<_> =
        files.iter().map(|file| file[2..].split_once('.').unwrap().1).collect();
    assert_eq!(extensions, ["tar.gz", "js", "bin", "bin"]);
    assert!(fs::read(folder.path().join(&files[0])).unwrap().starts_with(b"\x1f\x8b"));

    fs::remove_file(folder.path().join("journal.jsonl")).unwrap();
    assert_eq!((run(&["--resume"]).code, server.hit_count()), (0, 4));
}

#[test]
fn a_304_to_a_conditional_request_is_a_success_and_leaves_the_file() {
    let (server, folder) = (Server::start([Reply::status(304)]), tempdir().unwrap());
    fs::write(folder.path().join("file"), "mine").unwrap();
    let code = |flags: &[&str]| {
        fetch(&server.url("/"), &["-o", "file"]).args(flags).current_dir(&folder).run().code
    };
    assert_eq!((code(&["-H", "If-None-Match: \"1\""]), code(&[])), (0, 1));
    assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), "mine");
}

fn listing(last_link: String) -> Server {
    Server::answering(move |hit| match hit.param("page").as_deref() {
        None => Reply::ok("[1]").header("link", r#"<?page=9>; rel="last", <?page=2>; rel="next""#),
        Some("2") => Reply::ok("[2]\n")
            .header("link", "</a>; rel=prev")
            .header("link", "</list?page=3>; rel=next"),
        _ => Reply::ok("[3]").header("link", format!("<{last_link}>; rel=next")),
    })
}

#[test]
fn pages_are_followed_until_they_loop() {
    let (server, folder) = (listing("/list#top".into()), tempdir().unwrap());
    let paginate = |flags: &[&str]| {
        fetch(&server.url("/list"), &["--paginate"]).args(flags).current_dir(&folder).run()
    };
    let run = paginate(&[]);
    assert_eq!((run.code, &*run.stdout, server.hit_count()), (0, "[1]\n[2]\n[3]", 3));
    assert!(run.stderr.contains("fetched already"));
    paginate(&["--out", "all"]);
    assert_eq!(fs::read_to_string(folder.path().join("all")).unwrap(), run.stdout);

    let records = paginate(&["--json", "--headers"]).records();
    assert_eq!((records.len(), &records[2]["url"]), (3, &json!(server.url("/list?page=3"))));
    assert_eq!(records[1]["headers"]["link"], "</a>; rel=prev, </list?page=3>; rel=next");
}

#[test]
fn a_page_on_another_origin_is_not_followed_and_the_listing_is_not_whole() {
    let (other, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    let server = listing(other.url("/"));
    let run = fetch(&server.url("/list"), &["--paginate", "-o", "all"]).current_dir(&folder).run();
    assert_eq!((run.code, other.hit_count(), fs::read_dir(&folder).unwrap().count()), (1, 0, 0));
    assert!(run.stderr.contains("another origin"), "{run:?}");
}

#[test]
fn a_compressed_download_with_a_tag_of_its_own_starts_afresh() {
    let compressed = || Reply::ok(FILE).gzip().header("etag", "\"1-gzip\"");
    let server = Server::start([compressed().cut_after(15), whole(), compressed()]);
    let run = fetch(&server.url("/"), &[]).run();
    assert_eq!((run.code, &*run.stdout), (0, FILE), "{run:?}");
    assert_eq!(server.hits()[2].header("range"), None);
}

#[test]
fn an_expired_link_is_asked_for_anew() {
    let store = Server::answering(|hit| match (hit.target.as_str(), offset(hit)) {
        ("/?0", None) => whole().cut_after(4),
        ("/?0", _) => Reply::status(403),
        (_, from) => part(from.unwrap(), "\"1\"").cut_after(3),
    });
    let link = store.url("/?");
    let server =
        Server::answering(move |hit| Reply::redirect(302, &format!("{link}{}", hit.index)));
    let run = fetch(&server.url("/"), &[]).run();
    assert_eq!((run.code, &*run.stdout, server.hit_count()), (0, FILE, 2), "{run:?}");
}

#[test]
fn a_killed_download_goes_on_with_resume_and_leaves_no_part() {
    let changed = Reply::ok("abcdefghij").header("etag", "\"2\"");
    for (flags, later, asked_from, file) in [
        (&["--resume"][..], vec![part(4, "\"1\"")], Some(4), FILE),
        (&["--resume"], vec![changed.clone()], Some(4), "abcdefghij"),
        (&["--resume"], vec![part(4, "\"2\""), changed], Some(4), "abcdefghij"),
        (&[], vec![whole()], None, FILE),
    ] {
        let (server, folder) =
            (Server::start([whole().stall_after(4)].into_iter().chain(later)), tempdir().unwrap());
        let command = || {
            let mut command = fetch(&server.url("/"), &["--out", "file"]);
            command.current_dir(&folder);
            command
        };
        let lengths =
            || fs::read_dir(&folder).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
        let mut killed = command().spawn().unwrap();
        redial_testkit::eventually("the start is on disk", || lengths().any(|length| length == 4));
        killed.kill().and_then(|()| killed.wait()).unwrap();

        let run = command().args(flags).run();
        assert_eq!(
            (run.code, offset(&server.hits()[1]), lengths().count()),
            (0, asked_from, 1),
            "{run:?}"
        );
        assert_eq!(fs::read_to_string(folder.path().join("file")).unwrap(), file);
    }
}

#[test]
fn a_listing_ends_at_max_pages_or_when_its_pages_stay_empty() {
    let pages = |flags: &[&str]| {
        let server = Server::answering(|hit| {
            let page = Reply::ok(format!(r#"{{"page":{},"items":[]}}"#, hit.index));
            page.header("link", format!("<?{}>; rel=next", hit.index))
        });
        (fetch(&server.url("/"), &["--paginate"]).args(flags).run().code, server.hit_count())
    };
    assert_eq!((pages(&[]), pages(&["--max-pages", "40"])), ((1, 25), (0, 40)));
}
