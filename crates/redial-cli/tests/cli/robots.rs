//! `--robots`.

use std::time::Duration;

use redial_testkit::{Reply, Server};

use crate::{Run, Runs, redial};

fn site(robots: impl Fn() -> Reply + Send + Sync + 'static) -> Server {
    Server::answering(move |hit| match hit.path() {
        "/robots.txt" => robots(),
        "/moved" => Reply::redirect(302, "/private/a"),
        _ => Reply::ok("page"),
    })
}

fn fetch(site: &Server, paths: &[&str], flags: &[&str]) -> Run {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, paths.iter().map(|path| site.url(path) + "\n").collect::<String>())
        .unwrap();
    redial(&["fetch", "--direct", "--robots", "--retries", "0", "--input"])
        .arg(list.path())
        .args(flags)
        .run()
}

fn paths(site: &Server) -> Vec<String> {
    let mut paths: Vec<_> = site.hits().iter().map(|hit| hit.path().to_owned()).collect();
    paths.sort();
    paths
}

#[test]
fn what_is_forbidden_is_reported_and_not_sent_even_after_a_redirect() {
    let rules = "User-agent: *\nDisallow: /\n\nUser-agent: Redial\nDisallow: /private\nAllow: /private/open$";
    let site = site(move || Reply::ok(rules));
    let run =
        fetch(&site, &["/a", "/private/a", "/private/open", "/moved"], &["--concurrency", "4"]);
    assert_eq!(paths(&site), ["/a", "/moved", "/private/open", "/robots.txt"]);
    assert_eq!((run.code, run.stdout.matches("robots.txt forbids it").count()), (1, 2), "{run:?}");
}

#[test]
fn a_name_may_have_a_version_and_a_pattern_may_escape_its_signs() {
    let rules = "User-agent: redial/0.1 # us\rDisallow: /a-%2A\nDisallow: /b-%24\nDisallow: /c$d\nDisallow: /*.e$\n\
        User-agent: redial-other\nDisallow: /";
    let site = site(move || Reply::ok(rules));
    fetch(&site, &["/a-*", "/a-%2a", "/a-x", "/b-$", "/c$d", "/*.e", "/x.ee"], &[]);
    assert_eq!(paths(&site), ["/a-x", "/robots.txt", "/x.ee"]);
}

#[test]
fn a_missing_file_allows_all_and_one_that_cannot_be_had_allows_nothing() {
    for (status, code, sent) in [(404, 0, 3), (403, 0, 3), (500, 75, 1), (429, 75, 1)] {
        let site = site(move || Reply::status(status));
        let run = fetch(&site, &["/a", "/b"], &[]);
        assert_eq!((run.code, site.hit_count()), (code, sent), "{run:?}");
    }
}

#[test]
fn a_crawl_delay_holds_beside_a_declared_rate() {
    for flags in [&["--no-gate"][..], &["--rate", "1000/s"]] {
        let site = site(|| Reply::ok("User-agent: *\nCrawl-delay: 0.2"));
        let run = fetch(&site, &["/a", "/b", "/c"], flags);
        assert!(run.code == 0 && run.stderr.contains("asks for 0.2 s"), "{run:?}");
        assert!(
            site.gaps()[1..].iter().sum::<Duration>() > Duration::from_millis(300),
            "{:?}",
            site.gaps()
        );
    }
}
