use redial_testkit::{Reply, Server, closed_port, eventually, root_certificate};
use serde_json::json;

use crate::{Run, Runs, fetch, redial, signal};

#[test]
fn the_body_goes_to_stdout_and_one_line_for_each_retry_to_stderr() {
    let server = Server::start([Reply::status(429), Reply::status(503), Reply::ok("page")]);
    let run = fetch(&server.url("/"), &[]).run();
    assert_eq!((run.code, run.stdout.as_str()), (0, "page"));
    assert_eq!(
        run.stderr,
        "redial: got 429 (refused); retry 1 of 2 in 250 ms (backoff)\n\
         redial: got 503 (refused); retry 2 of 2 in 250 ms (backoff)\n"
    );
}

#[test]
fn with_no_key_it_goes_direct_and_says_so_in_one_line() {
    let server = Server::start([Reply::ok("page")]);
    let run = redial(&["fetch", &server.url("/")]).env("ZENROWS_API_KEY", " ").run();
    assert_eq!((run.stdout.as_str(), run.stderr.lines().count()), ("page", 1));
    assert!(server.hits()[0].header("user-agent").unwrap().starts_with("redial/"));
}

#[test]
fn the_exit_code_and_the_record_tell_the_fate() {
    for (replies, args, code, fate, stop) in [
        (vec![Reply::status(404)], &[][..], 1, "served", "served"),
        (vec![Reply::ok("abcd").cut_after(2)], &[], 1, "served", "served"),
        (vec![Reply::status(429)], &["--retries", "0"], 75, "refused", "retries-spent"),
        (vec![Reply::status(429).retry_after("3600")], &[], 75, "refused", "budget-spent"),
        (vec![Reply::close()], &["--data", "x"], 3, "maybe-served", "unsafe-to-resend"),
        (vec![Reply::reset()], &["--resend", "never"], 3, "maybe-served", "unsafe-to-resend"),
        (
            vec![Reply::close(), Reply::status(503)],
            &["--retries", "1"],
            3,
            "refused",
            "retries-spent",
        ),
        (vec![Reply::hang()], &["--timeout", "700ms"], 3, "maybe-served", "timeout"),
    ] {
        let server = Server::start(replies);
        let run = fetch(&server.url("/"), args).arg("--json").run();
        let record = run.json();
        assert_eq!(
            (run.code, &record["fate"], &record["stop"]),
            (code, &json!(fate), &json!(stop))
        );
        assert_eq!(record["attempts"].as_array().unwrap().len(), server.hit_count());
        assert!(record["error"].is_string() && record["ok"] == false);
    }
}

#[test]
fn a_closed_port_is_safe_to_run_again_and_a_bad_certificate_is_not_worth_it() {
    let run = fetch(&closed_port(), &["--retries", "0"]).run();
    assert_eq!(
        (run.code, run.stderr.as_str()),
        (75, "redial: connection refused; no retries are left (not served: safe to run again)\n")
    );

    let (server, roots) =
        (Server::http2([Reply::ok("private")]), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(fetch(&server.url("/"), &[]).run().code, 1);
    if cfg!(target_os = "linux") {
        std::fs::write(&roots, root_certificate()).unwrap();
        assert_eq!(
            fetch(&server.url("/"), &[]).env("SSL_CERT_FILE", roots.path()).run().stdout,
            "private"
        );
    }
}

#[test]
fn a_record_holds_binary_data_as_base64_and_no_password() {
    let server = Server::start([Reply::ok([0xff, 0x00])]);
    let record = fetch(&server.url("/").replace("://", "://me:CANARY@"), &["--json"]).run().json();
    assert_eq!(record["body_base64"], "/wA=");
    assert_eq!(record["url"], server.url("/").replace("://", "://me:***@"));
}

#[test]
fn data_from_text_a_file_or_stdin_is_sent_again_unchanged() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "a=1\r\n").unwrap();
    for data in ["a=1\r\n", &format!("@{}", file.path().display()), "@-"] {
        let server = Server::start([Reply::status(503), Reply::ok("")]);
        let run =
            fetch(&server.url("/"), &["--data", data, "-H", "X-Tag:  7 "]).run_with(b"a=1\r\n");
        assert_eq!((run.code, server.hit_count()), (0, 2));
        for hit in server.hits() {
            assert_eq!(
                (&*hit.method, &*hit.body, hit.header("x-tag")),
                ("POST", &b"a=1\r\n"[..], Some("7"))
            );
        }
    }
}

#[test]
fn the_system_proxy_is_used() {
    let (proxy, site) = (Server::start([Reply::ok("relayed")]), closed_port());
    let run = fetch(&site, &[]).env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", "").run();
    assert_eq!((run.stdout.as_str(), &proxy.hits()[0].target), ("relayed", &site));
}

#[test]
#[cfg(unix)]
fn ctrl_c_ends_a_wait_or_a_request_and_still_prints_the_record() {
    for (reply, fate) in
        [(Reply::status(429).retry_after("80"), "refused"), (Reply::hang(), "maybe-served")]
    {
        let server = Server::start([reply]);
        let child = fetch(&server.url("/"), &["--json"]).spawn().unwrap();
        eventually("the request is in", || server.hit_count() == 1);
        std::thread::sleep(std::time::Duration::from_millis(300));
        signal(&child, "INT");

        let run = Run::of(child);
        assert_eq!(
            (run.code, &run.json()["stop"], &run.json()["fate"]),
            (130, &json!("cancelled"), &json!(fate))
        );
        assert_eq!(server.hit_count(), 1);
    }
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let server = Server::start([Reply::status(503), Reply::ok(vec![b'x'; 1 << 20])]);
    for args in [&[][..], &["--json"]] {
        let mut child = fetch(&server.url("/"), args).spawn().unwrap();
        drop((child.stdout.take(), child.stderr.take()));
        assert_eq!(Run::of(child).code, 0);
    }
}

#[test]
fn a_forward_proxy_that_cannot_be_used_is_a_permanent_failure() {
    let (proxy, site) = (Server::start([Reply::status(407)]), Server::start([Reply::ok("")]));
    let (socks, secure) =
        (format!("socks5://{}", proxy.address()), format!("https://{}", site.address()));
    for (address, url) in [(&proxy.url(""), &secure), (&socks, &secure), (&socks, &site.url("/"))] {
        let mut command = fetch(url, &["--json"]);
        command
            .env("NO_PROXY", "none.test")
            .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|it| (it, address)));
        let run = command.run();
        assert!(run.stdout.contains(r#""fate":"not-sent","stop":"permanent""#), "{run:?}");
        assert_eq!((run.code, &run.json()["attempts"][0]["cause"]), (1, &"proxy".into()));
    }
    assert_eq!(site.connections(), 0);
}

#[test]
fn a_selector_over_a_limit_is_told_which() {
    let nested = format!("{}a{}", ":not(".repeat(33), ")".repeat(33));
    for (selector, limit) in [("a".repeat(1001), "1000 bytes"), (nested, "32 parentheses")] {
        let css = format!(r#"{{"field":"{selector}"}}"#);
        let run =
            crate::redial(&["extract", "--direct", &redial_testkit::closed_port(), "--css", &css])
                .run();
        assert!(run.code == 2 && run.stderr.contains(limit), "{run:?}");
    }
}

#[test]
fn a_record_of_extract_holds_its_data_as_json() {
    let site = Server::start([Reply::ok("<title>Hi</title>").header("content-type", "text/html")]);
    let record = crate::redial(&["extract", "--direct", &site.url("/"), "--json"]).run().json();
    assert_eq!(record["data"]["title"], "Hi");
    assert!(record["body"].as_str().unwrap().contains("Hi"));
}

#[test]
fn plain_http_needs_no_root_certificates() {
    let (server, none) =
        (Server::start([Reply::ok("page")]), tempfile::NamedTempFile::new().unwrap());
    let without_roots = |mut command: std::process::Command| {
        command.env("SSL_CERT_FILE", none.path()).env_remove("SSL_CERT_DIR");
        command
    };
    assert_eq!(without_roots(fetch(&server.url("/"), &[])).run().stdout, "page");
    let secure = without_roots(fetch(&Server::tls([Reply::ok("")]).url("/"), &[])).run();
    assert!(secure.stderr.contains("TLS failure"), "{secure:?}");

    let proxy = crate::redial(&["proxy", "--upstream", &server.url(""), "--listen", "0"]);
    let proxy = crate::served::Served::start(&mut without_roots(proxy));
    assert_eq!(crate::served::answer(proxy.send("GET /", &[], "")).body, "page");
}

#[test]
fn pages_with_data_outside_their_lists_are_not_empty() {
    for (page, pages) in
        [(r#"{"data":{"itemN":N},"errors":[]}"#, 40), (r#"{"ok":true,"page":N,"items":[]}"#, 26)]
    {
        let server = Server::answering(move |hit| {
            let reply = Reply::ok(page.replace('N', &hit.index.to_string()));
            let next = format!("</?page={}>; rel=\"next\"", hit.index);
            if hit.index < 39 { reply.header("link", next) } else { reply }
        });
        fetch(&server.url("/"), &["--paginate"]).run();
        assert_eq!(server.hit_count(), pages, "{page}");
    }
}
