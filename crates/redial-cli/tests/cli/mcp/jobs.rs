//! The tools for ZenRows' jobs.

use std::fs;

use redial_testkit::vendors::ZenRowsJobs;
use redial_testkit::{Reply, Server, eventually};
use serde_json::{Value, json};
use tempfile::tempdir;

use super::{Session, cancel, request, server, text};
use crate::{Runs, redial};

impl Session {
    /// The JSON that a tool gives, with `isError` beside its fields.
    fn fields(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.call_with_only(tool, arguments);
        let mut fields: Value = serde_json::from_str(text(&result)).unwrap();
        fields["isError"] = result["isError"].clone();
        fields
    }

    fn tool_names(mut self) -> Vec<String> {
        let tools = self.ask(request(1, "tools/list", json!({})))["result"]["tools"].take();
        self.end();
        tools.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
    }
}

fn start() -> (Server, Session) {
    let api = Server::imitating(ZenRowsJobs::default());
    let session = Session::start(server(&api, "0"));
    (api, session)
}

fn urls(paths: &str) -> Value {
    json!({ "urls": paths.split(' ').map(|it| format!("http://site.test/{it}")).collect::<Vec<_>>() })
}

#[track_caller]
fn assert_has(fields: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(
            fields.pointer(&format!("/{name}")).unwrap_or(&Value::Null),
            value,
            "{name} in {fields}"
        );
    }
}

#[test]
fn they_are_listed_with_a_key_and_can_be_narrowed() {
    let api = Server::start([]);
    assert_eq!(Session::start(redial(&["mcp"])).tool_names(), ["scrape", "extract", "read"]);
    assert_eq!(Session::start(server(&api, "0")).tool_names().len(), 25);

    let mut narrow = server(&api, "0");
    narrow.args(["--tools", "read, Crawl"]);
    let mut session = Session::start(narrow);
    assert!(session.call_with_only("account_usage", json!({})).is_null());
    assert_eq!((session.tool_names().len(), api.hit_count()), (9, 0));
    assert_eq!(redial(&["mcp", "--tools", "browser"]).run().code, 2);
}

#[test]
fn results_come_in_pieces_of_the_size_asked_for_with_none_lost_or_repeated() {
    let (_api, mut session) = start();
    session.fields("batch_create", urls("0 1 2 3 4 5 6 7 8"));
    for limit in [1, 2, 4, 9, 100] {
        let (mut seen, mut cursor) = (String::new(), Value::Null);
        while seen.is_empty() || !cursor.is_null() {
            let mut piece = session.fields(
                "batch_results",
                json!({ "job_id": "job-0", "limit": limit, "cursor": cursor }),
            );
            assert_eq!(piece["count"], limit.min(9 - seen.len()));
            seen.extend(
                piece["results"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| &it["task_id"].as_str().unwrap()[5..]),
            );
            cursor = piece["next_cursor"].take();
        }
        assert_eq!(seen, "012345678");
    }
    session.end();
}

#[test]
fn a_batch_is_steered_read_and_deleted() {
    let (_api, mut session) = start();
    let (job, task) = (
        || json!({ "job_id": "job-0" }),
        |id| json!({ "job_id": "job-0", "task_id": id, "max_chars": 1000 }),
    );
    let made =
        session.fields("batch_create", urls(&format!("endless broken pdf {}", "x".repeat(2000))));
    assert_has(
        &made,
        json!({ "ok": true, "job_id": "job-0", "run_id": "run-1", "stats/total": 4 }),
    );
    assert_has(&session.fields("batch_results", job()), json!({ "count": 4, "partial": true }));
    assert_has(&session.fields("batch_pause", job()), json!({ "paused": true }));
    assert_has(&session.fields("batch_wait", job()), json!({ "paused": true, "timed_out": null }));
    assert_has(&session.fields("batch_resume", job()), json!({ "paused": null }));
    assert_has(
        &session.fields("batch_content", task("task-0")),
        json!({ "code": "BATCH_TASK_NOT_READY", "isError": true, "job_id": "job-0" }),
    );
    assert_has(
        &session.fields("batch_content", task("task-1")),
        json!({ "code": "BATCH_TASK_FAILED", "server_code": "RESP001" }),
    );
    let pdf = session.fields("batch_content", task("task-2"));
    assert!(pdf["content_type"] == "application/pdf" && pdf["result_url"].is_string(), "{pdf}");
    let cut = session.call_with_only("batch_content", task("task-3"));
    assert_eq!((text(&cut).len(), cut["content"].as_array().unwrap().len()), (1000, 2));

    let rerun = || json!({ "job_id": "job-0", "status": "failed" });
    assert_has(&session.fields("batch_rerun", job()), json!({ "code": "INVALID_USAGE" }));
    assert_has(
        &session.fields("batch_rerun", rerun()),
        json!({ "code": "BATCH_RUN_NOT_FINISHED", "status": 409 }),
    );
    assert_has(
        &session.fields("batch_cancel", job()),
        json!({ "status": "stopped", "already_ended": null }),
    );
    assert_has(
        &session.fields("batch_cancel", job()),
        json!({ "ok": true, "already_ended": true }),
    );
    assert_has(
        &session.fields("batch_rerun", rerun()),
        json!({ "run_id": "run-2", "inherited_tasks": 2 }),
    );
    assert_has(&session.fields("batch_list", json!({})), json!({ "count": 1 }));
    assert_has(&session.fields("batch_delete", job()), json!({ "deleted": true }));
    assert_has(&session.fields("batch_status", job()), json!({ "code": "BATCH_NOT_FOUND" }));
    session.end();
}

#[test]
fn a_job_that_failed_is_a_result_and_no_error() {
    let (_api, mut session) = start();
    let batch = session
        .fields("batch_create", json!({ "tasks": [{ "url": "http://poor.test/" }], "wait": true }));
    assert_has(
        &batch,
        json!({ "ok": false, "isError": false, "error/code": "BATCH_INSUFFICIENT_CREDITS" }),
    );
    session.fields("crawl_create", json!({ "url": "http://poor.test/" }));
    let crawl = session.fields("crawl_wait", json!({ "crawl_id": "crawl-0" }));
    assert_has(
        &crawl,
        json!({ "ok": false, "isError": false, "error/code": "CRAWL_INSUFFICIENT_CREDITS" }),
    );
    session.end();
}

#[test]
fn errors_have_zenrows_codes() {
    let cases = [
        ("batch_create", 401, "subscription_inactive", "AUTH_INVALID"),
        ("batch_create", 402, "api_key_cap_reached", "BATCH_KEY_CAP_REACHED"),
        ("batch_create", 429, "quota_exceeded", "BATCH_QUOTA_EXCEEDED"),
        ("batch_create", 403, "forbidden", "BATCH_ACCESS_DENIED"),
        ("crawl_create", 403, "REQS008", "CRAWL_NOT_ENABLED"),
        ("crawl_create", 422, "invalid_parameter", "CRAWL_INVALID_REQUEST"),
        ("crawl_create", 429, "too_many_crawls", "CRAWL_TOO_MANY_CRAWLS"),
    ];
    let api = Server::start(
        cases.map(|it| Reply::status(it.1).body(json!({ "code": it.2 }).to_string())),
    );
    let mut session = Session::start(server(&api, "0"));
    for (tool, status, server_code, code) in cases {
        let fields =
            session.fields(tool, json!({ "url": "http://a.test/", "urls": ["http://a.test/"] }));
        assert_has(
            &fields,
            json!({ "code": code, "status": status, "server_code": server_code, "isError": true }),
        );
    }
    session.end();
}

#[test]
fn a_wait_sends_progress_and_stops_on_a_cancel() {
    let (api, mut session) = start();
    session.fields("batch_create", urls("endless"));
    let params = json!({ "name": "batch_wait", "arguments": { "job_id": "job-0", "timeout": 1 }, "_meta": { "progressToken": 5 } });
    let progress = session.ask(request(1, "tools/call", params));
    assert_eq!(progress["params"]["message"], "running: 0 of 1 tasks done, 0 failed");
    session.send(cancel(1));

    // This one ends after the first would have polled again.
    assert_has(
        &session.fields("batch_wait", json!({ "job_id": "job-0", "timeout": 1 })),
        json!({ "timed_out": true, "ok": true }),
    );
    assert_eq!(api.hit_count(), 4);
    session.end();
}

#[test]
fn a_crawl_is_read_and_a_domain_is_prepared() {
    let (_api, mut session) = start();
    session.fields(
        "crawl_create",
        json!({ "url": "http://site.test/", "output_format": "markdown", "depth": null }),
    );
    session.fields("crawl_create", json!({ "url": "http://endless.test/" }));
    session.fields("crawl_stop", json!({ "crawl_id": "crawl-1" }));
    let stopped = session.fields("crawl_results", json!({ "crawl_id": "crawl-1" }));
    assert_has(
        &stopped,
        json!({ "status": "stopped", "count": 5, "partial": true, "next_cursor": "5" }),
    );
    let first = session.fields("crawl_results", json!({ "crawl_id": "crawl-0", "limit": 4 }));
    assert_has(&first, json!({ "count": 4, "partial": true }));
    let rest = session
        .fields("crawl_results", json!({ "crawl_id": "crawl-0", "cursor": first["next_cursor"] }));
    assert_has(&rest, json!({ "count": 1, "partial": false, "next_cursor": null }));
    let page = json!({ "crawl_id": "crawl-0", "content_id": rest["results"][0]["content_url"] });
    assert_eq!(text(&session.call_with_only("crawl_content", page)), "# http://site.test/4");
    let got = session.fields("crawl_get", json!({ "crawl_id": "crawl-0", "limit": 1 }));
    assert_has(&got, json!({ "results/0/url": "http://site.test/0", "crawl/results": null }));

    let mut prepare = || {
        session.fields(
            "prepare_domain",
            json!({ "domain": "site.test", "example_urls": ["http://site.test/1"] }),
        )
    };
    assert_has(&prepare(), json!({ "status": "preparing" }));
    assert_has(&prepare(), json!({ "already_in_progress": true, "isError": false }));
    assert_has(&prepare(), json!({ "already_prepared": true }));
    assert_has(
        &session.fields("prepared_domain_status", json!({ "domain": "site.test" })),
        json!({ "allowance/remaining": 1 }),
    );
    session.end();
}

#[cfg(unix)]
#[test]
fn a_download_stays_inside_its_folder() {
    let (api, home) = (Server::imitating(ZenRowsJobs::default()), tempdir().unwrap());
    let mut command = server(&api, "0");
    command.env("HOME", home.path());
    let mut session = Session::start(command);
    session.fields("crawl_create", json!({ "url": "http://site.test/" }));
    let mut download = |path: Value, overwrite: bool| {
        session.fields(
            "crawl_download",
            json!({ "crawl_id": "crawl-0", "path": path, "overwrite": overwrite }),
        )
    };
    let folder = home.path().join(".zenrows/crawls");
    let usual = folder.join("crawl-0.jsonl");
    assert_has(
        &download(Value::Null, false),
        json!({ "path": usual, "lines": 5, "partial": true }),
    );
    assert_has(&download(json!(usual), false), json!({ "code": "FILE_EXISTS" }));
    assert_has(&download(json!("~/.zenrows/crawls/crawl-0.jsonl"), true), json!({ "path": usual }));

    std::os::unix::fs::symlink(home.path(), folder.join("link")).unwrap();
    for path in [
        json!("../x"),
        json!("link/x"),
        json!("link"),
        json!("~/x"),
        json!("."),
        json!(home.path().join("x")),
    ] {
        assert_has(&download(path, true), json!({ "code": "INVALID_PATH" }));
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 1);
    session.end();
}

#[test]
fn a_create_that_ends_in_doubt_gives_the_key_to_repeat_it_with() {
    let api = Server::start([Reply::status(201)]);
    let mut session = Session::start(server(&api, "0"));
    let fields = session.fields("batch_create", urls("a"));
    assert_has(
        &fields,
        json!({ "isError": true, "idempotency_key": api.hits()[0].header("idempotency-key").unwrap() }),
    );
    session.end();
}

#[test]
fn a_create_that_is_repeated_after_a_timeout_gets_the_first_job_and_says_so() {
    let (api, mut session) = start();
    let mut arguments = urls("endless");
    arguments["wait"] = true.into();
    session.send(request(
        1,
        "tools/call",
        json!({ "name": "batch_create", "arguments": arguments }),
    ));
    eventually("it waits", || api.hit_count() == 2);
    session.send(cancel(1));
    let repeat = session.fields("batch_create", urls("endless"));
    assert_has(&repeat, json!({ "job_id": "job-0", "repeated": true }));

    // That one was answered, so a third is a new job unless the answer was slow. It is never silent.
    let third = session.fields("batch_create", urls("endless"));
    assert_eq!(third["repeated"], third["job_id"] == "job-0");
    assert!(third["warning"].is_string(), "{third}");
    assert_has(
        &session.fields("batch_create", urls("other")),
        json!({ "ok": true, "warning": null }),
    );
    session.end();
}

#[test]
fn a_create_takes_what_zenrows_server_takes() {
    let (api, mut session) = start();
    let task = json!({ "url": "http://endless.test/", "js_render": true, "wait": 5, "zenrows_params": { "wait": 9 } });
    let arguments = json!({
        "tasks": [task], "urls": ["http://b.test/"], "response_type": "html", "wait": true, "wait_timeout_ms": 1,
    });
    assert_has(&session.fields("batch_create", arguments), json!({ "timed_out": true }));
    let tasks = json!([{ "url": "http://endless.test/", "zenrows_params": { "js_render": "true", "wait": "9" } }]);
    let sent: Value = serde_json::from_slice(&api.hits()[0].body).unwrap();
    assert_has(&sent, json!({ "tasks": tasks, "zenrows_params": null }));
    assert_has(
        &session.fields("batch_create", urls(&"x".repeat(3000))),
        json!({ "code": "INVALID_USAGE" }),
    );
    session.end();
}
