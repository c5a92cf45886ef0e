//! `redial proxy` for several APIs, under SDKs, and `redial status`.

use std::fs;
use std::process::Command;

use redial_testkit::{Reply, Server};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::served::{Served, answer, send};
use crate::{Runs, redial};

fn with_config(config: &str) -> (Command, TempDir) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("redial.toml"), config).unwrap();
    let mut command =
        redial(&["proxy", "--config", "redial.toml", "--listen", "0", "--retry-max-wait", "1ms"]);
    command.current_dir(&folder);
    (command, folder)
}

fn api(name: &str, upstream: &str, more: &str) -> String {
    format!("[api.{name}]\nupstream = \"{upstream}\"\n{more}\n")
}

fn under(policy: &str, upstream: &Server) -> Served {
    Served::start(&mut redial(&[
        "proxy",
        "--upstream",
        &upstream.url(""),
        "--policy",
        policy,
        "--listen",
        "0",
        "--retry-max-wait",
        "1ms",
    ]))
}

#[test]
fn each_api_is_served_under_its_name_and_no_path_leaves_it() {
    let (one, two) =
        (Server::answering(|hit| Reply::ok(&hit.target)), Server::start([Reply::status(429)]));
    let config = api("one", &one.url("/v1/"), "")
        + &api("root", &one.url(""), "")
        + &api("two", &two.url(""), "retries = 1");
    let (mut command, _folder) = with_config(&config);
    let proxy = Served::start(&mut command);
    let get = |target: &str| answer(proxy.send(&format!("GET {target}"), &[], ""));

    for (target, sent) in [
        ("/one/a%2fb?c=/../", "/v1/a%2fb?c=/../"),
        ("/one", "/v1"),
        ("/one//a", "/v1//a"),
        ("/root?a", "/?a"),
        ("/root/", "/"),
    ] {
        assert_eq!(get(target).body, sent);
    }
    for target in [
        "/",
        "/three/a",
        "/onetwo",
        "//one/a",
        "/one%2fa",
        "/ONE/a",
        "/one/../two/",
        "/one/%2e%2e%2fa",
        "/one/a/..;/..",
    ] {
        assert_eq!(get(target).status, 404, "{target}");
    }
    assert_eq!((get("/two/a").status, one.hit_count(), two.hit_count()), (429, 5, 2));
}

#[test]
fn a_config_that_is_bad_or_clashes_is_named_by_its_line() {
    let (first, url) = (api("a", "http://a.test/v1", ""), "http://b.test");
    for (second, problem) in [
        (api("b", "http://a.test/v1/", ""), "line 5: another API has this upstream"),
        (api("A", url, ""), "line 4: another API has this name"),
        (api("\"b/c\"", url, ""), "line 4: an API's name"),
        (api("b", url, "error-body = 'no'"), "line 6: write JSON"),
    ] {
        let (mut command, _folder) = with_config(&(first.clone() + &second));
        let run = command.run();
        assert!(run.code == 2 && run.stderr.contains(problem), "{run:?}");
    }
    assert_eq!(redial(&["proxy", "--listen", "0"]).run().code, 2);
}

#[test]
fn an_api_goes_through_the_systems_proxy_only_if_it_is_told_to() {
    let (forward, direct) =
        (Server::start([Reply::status(407)]), Server::start([Reply::ok("direct")]));
    let told = "system-proxy = true";
    let config = api("plain", "http://a.test/v1", told)
        + &api("tls", "https://b.test", told)
        + &api("direct", &direct.url(""), "");
    let (mut command, _folder) = with_config(&config);
    let address = format!("http://ann:pw@{}", forward.address());
    command
        .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &address)))
        .env("NO_PROXY", "none.test");
    let proxy = Served::start(&mut command);

    let statuses = ["/plain/a?b", "/tls/a", "/direct/"]
        .map(|path| answer(proxy.send(&format!("GET {path}"), &[], "")).status);
    let hits = forward.hits();
    assert_eq!(
        (statuses, hits.iter().map(|hit| &*hit.target).collect()),
        ([407, 502, 200], vec!["http://a.test/v1/a?b", "b.test:443"])
    );
    assert!(hits.iter().all(|hit| hit.header("proxy-authorization") == Some("Basic YW5uOnB3")));
}

#[test]
fn links_name_the_proxy_where_the_policy_or_the_flag_says_so() {
    let upstream = Server::answering(|hit| {
        let next = format!("http://{}/v3/list?page=2", hit.header("host").unwrap());
        Reply::status(201)
            .header("link", format!("<{next}>; rel=\"next\""))
            .header("location", next)
    });
    for (policy, flags, is_rewritten) in [
        ("github", &[][..], true),
        ("standard", &["--rewrite-links"], true),
        ("standard", &[], false),
    ] {
        let (mut command, _folder) =
            with_config(&api("gh", &upstream.url("/v3"), &format!("policy = \"{policy}\"")));
        let proxy = Served::start(command.args(flags));
        let answer = answer(proxy.send("GET /gh/list", &["host: team.test:80"], ""));
        let next = if is_rewritten {
            "http://team.test:80/gh/list?page=2".into()
        } else {
            upstream.url("/v3/list?page=2")
        };
        assert_eq!(
            [answer.header("location"), answer.header("link")],
            [Some(&*next), Some(&format!("<{next}>; rel=\"next\""))]
        );
    }
}

#[test]
fn an_sdk_is_told_not_to_repeat_what_may_have_been_billed() {
    let cut =
        Reply::ok(r#"{"id":"billed"}"#).header("content-type", "application/json").cut_after(5);
    let spent = Reply::status(429).body(r#"{"error":{"code":"insufficient_quota"}}"#);
    for (line, reply, status, told) in [
        ("POST /", Reply::close(), 502, Some("false")),
        ("POST /", cut, 502, Some("false")),
        ("POST /", Reply::status(500), 500, Some("false")),
        ("POST /", spent, 429, Some("false")),
        ("POST /", Reply::status(429).retry_after("9999"), 429, None),
        ("POST /", Reply::ok("{}").header("content-type", "application/json"), 200, None),
        ("GET /", Reply::status(500), 500, None),
    ] {
        let upstream = Server::start([reply]);
        let proxy = under("openai", &upstream);
        let answer = answer(proxy.send(line, &[], "{}"));
        assert_eq!(
            (answer.status, answer.header("x-should-retry"), upstream.hit_count()),
            (status, told, 1),
            "{answer:?}"
        );
    }
}

#[test]
fn the_proxys_own_errors_have_the_vendors_shape() {
    let upstream = Server::start([Reply::close()]);
    for (policy, message, other) in [
        ("standard", "/error", ("", None)),
        ("openai", "/error/message", ("/error/code", Some(json!("maybe-served")))),
        ("anthropic", "/error/message", ("/type", Some(json!("error")))),
        ("gemini", "/error/message", ("/error/code", Some(json!(502)))),
        ("github", "/message", ("", None)),
    ] {
        let proxy = under(policy, &upstream);
        let error = answer(proxy.send("POST /", &[], "{}")).json();
        assert!(
            error.pointer(message).and_then(Value::as_str).unwrap().contains("twice"),
            "{error}"
        );
        assert!(other.1.is_none() || error.pointer(other.0) == other.1.as_ref(), "{error}");
    }
}

#[test]
fn the_status_the_metrics_and_the_log_name_each_api() {
    let quota = |reply: Reply| {
        reply
            .header("x-ratelimit-remaining", "7")
            .header("x-ratelimit-reset", "500")
            .header("concurrency-limit", "3")
    };
    let (llm, idle) = (
        Server::start([quota(Reply::ok("")), Reply::status(429).retry_after("9000")]),
        "http://idle.test",
    );
    let config =
        api("llm", &llm.url(""), "policy = \"openai\"") + &api("idle", idle, "rate = \"3/s\"");
    let (mut command, _folder) = with_config(&config);
    let mut proxy = Served::start(command.args(["--metrics", "0", "--log-json"]));
    let metrics = proxy.next_address();
    let ask = |model| {
        answer(proxy.send(
            "POST /llm/chat",
            &["authorization: Bearer CANARY"],
            &json!({ "model": model }).to_string(),
        ))
    };
    let [first, _] = ["small", "large"].map(ask);

    let line: Value = serde_json::from_str(&proxy.next_line()).unwrap();
    assert_eq!(
        [&line["api"], &line["method"], &line["worst_fate"], &line["request_id"]],
        ["llm", "POST", "served", first.header("redial-request-id").unwrap()]
    );
    assert!(line["duration_ms"].is_u64() && line["held_ms"].is_u64());
    let text = answer(send(&metrics, "GET /metrics", &[], "")).body;
    assert!(text.contains("redial_attempts_total{api=\"llm\",fate=\"served\"} 1\n"), "{text}");

    let table = redial(&["status", &metrics]).run().stdout;
    let row =
        |word| table.lines().find(|row| row.contains(word)).unwrap_or_else(|| panic!("{table}"));
    assert!(
        row("small").contains("3 at once (stated)")
            && row("small").contains("7 requests left for 8m"),
        "{table}"
    );
    assert!(
        row("large").contains("paused for 2h") && row("idle").contains("3/s (declared)"),
        "{table}"
    );
    let status = redial(&["status", &metrics, "--json"]).run().json();
    assert!(
        status["gates"].as_array().unwrap().len() == 3 && !status.to_string().contains("CANARY")
    );
    assert_eq!(redial(&["status", &llm.url("")]).run().code, 1);
}
