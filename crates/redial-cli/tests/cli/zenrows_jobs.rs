//! `redial zenrows`.

use std::fs;

use redial_testkit::vendors::ZenRowsJobs;
use redial_testkit::{Reply, Server, eventually};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{Run, Runs, redial, signal, with_key};

thread_local!(static HOME: TempDir = tempdir().unwrap());

fn zenrows(api: &Server, args: &str) -> std::process::Command {
    let mut command = with_key(api, &["zenrows"]);
    command.args(args.split(' ')).args(["--retry-max-wait", "1ms"]);
    // Receipts are kept in the home folder, and a port may have been another test's.
    HOME.with(|home| _ = command.env("HOME", home.path()));
    command
}

fn create(api: &Server, paths: &str, flags: &str) -> Run {
    let rows: String = paths.split(' ').map(|it| format!("x;http://site.test/{it}\r\n")).collect();
    let command = format!("batch create --input - {flags}");
    zenrows(api, command.trim_end()).run_with(format!("Name;URL\r\n{rows}").as_bytes())
}

#[test]
fn a_batch_goes_from_a_table_to_a_folder_and_a_resumed_run_gets_only_what_it_lacks() {
    let (api, folder) = (Server::imitating(ZenRowsJobs::default()), tempdir().unwrap());
    let made = create(&api, "a broken pdf b", "--wait");
    assert_eq!((made.code, &made.json()["job_id"]), (1, &json!("job-0")), "{made:?}");
    assert!(made.stderr.contains("completed: 4 of 4 tasks done, 1 failed"), "{made:?}");

    let results =
        || zenrows(&api, "batch results job-0 --out-dir . --resume").current_dir(&folder).run();
    let first = results();
    assert_eq!((first.code, first.stdout.matches(r#""ok":true"#).count()), (1, 3), "{first:?}");
    assert_eq!(zenrows(&api, "batch rerun job-0 --wait").run().code, 0);
    let second = results();
    let file = folder.path().join(second.json()["file"].as_str().unwrap());
    assert_eq!(
        (second.code, &*fs::read_to_string(file).unwrap()),
        (0, "<p>http://site.test/broken</p>")
    );
    assert_eq!(api.hits().iter().filter(|hit| hit.path().ends_with("/content")).count(), 4);
    let records = fs::read_to_string(folder.path().join("records.jsonl")).unwrap();
    assert_eq!((records.lines().count(), records.matches(r#""ok":true"#).count()), (4, 4));

    assert_eq!(zenrows(&api, "batch rerun job-0 --full --wait").run().code, 0);
    assert_eq!(results().stdout.lines().count(), 4);
    assert_eq!(zenrows(&api, "batch rerun job-0 --full --resume").run().code, 0);
    assert_eq!(api.hits().iter().filter(|hit| hit.path().ends_with("/rerun")).count(), 2);
}

#[test]
fn the_results_of_a_job_that_ended_early_say_so() {
    let api = Server::imitating(ZenRowsJobs::default());
    create(&api, "poor", "");
    zenrows(&api, "crawl create http://poor.test").run();
    for args in ["batch results job-0", "crawl results crawl-0"] {
        let run = zenrows(&api, args).run();
        assert!(
            run.code == 1 && run.stderr.contains("ended early: insufficient_credits"),
            "{run:?}"
        );
    }
}

#[test]
fn results_of_a_running_job_are_not_called_whole() {
    let (api, folder) = (Server::imitating(ZenRowsJobs::default()), tempdir().unwrap());
    assert_eq!(create(&api, "a endless", "").code, 0);
    let run = zenrows(&api, "batch results job-0 --out r.jsonl").current_dir(&folder).run();
    assert_eq!(run.code, 75, "{run:?}");
    let saved = fs::read_to_string(folder.path().join("r.jsonl")).unwrap();
    assert!(saved.lines().count() == 1 && saved.contains("<p>http://site.test/a</p>"), "{saved}");
}

#[test]
fn a_bad_row_is_named_and_no_job_is_made() {
    let api = Server::imitating(ZenRowsJobs::default());
    let long = create(&api, &format!("a {}", "x".repeat(3000)), "");
    assert!(long.code == 2 && long.stderr.contains("line 3: the URL is over"), "{long:?}");
    let many = zenrows(&api, "batch create --input -")
        .run_with("http://a.test/\n".repeat(100_001).as_bytes());
    assert!(many.code == 2 && many.stderr.contains("line 100001: "), "{many:?}");
    assert_eq!((zenrows(&api, "batch status ..").run().code, api.hit_count()), (2, 0));

    let rejected = create(&api, "a b rejected", "");
    assert!(
        rejected.code == 1 && rejected.stderr.contains("line 4: malformed_url"),
        "{rejected:?}"
    );
}

#[test]
fn a_run_that_may_have_made_a_job_is_never_called_safe_to_repeat() {
    let down = Server::answering(|_| Reply::status(503));
    let doubtful = create(&down, "a", "");
    assert_eq!((doubtful.code, down.hit_count()), (3, 4));
    assert!(doubtful.stderr.contains(down.hits()[0].header("idempotency-key").unwrap()));
    assert_eq!(zenrows(&down, "batch pause j").run().code, 75);
    let closed = redial(&["zenrows", "--retries", "0", "crawl", "create", "http://site.test/"])
        .env("ZENROWS_API_KEY", "k")
        .env("HOME", HOME.with(|home| home.path().to_owned()))
        .run();
    assert_eq!(closed.code, 75, "{closed:?}");

    let api = Server::imitating(ZenRowsJobs::default());
    for _ in 0..3 {
        let run = create(&api, "endless", "--wait-timeout 1ms");
        assert!(run.code == 1 && run.stderr.contains("the job goes on"), "{run:?}");
    }
    assert_eq!(zenrows(&api, "batch wait job-0 --wait-timeout 1ms").run().code, 75);
    assert_eq!(create(&api, "one-too-many", "").code, 1);
}

fn keys_sent(api: &Server) -> Vec<String> {
    api.hits().iter().filter_map(|hit| Some(hit.header("idempotency-key")?.to_owned())).collect()
}

#[test]
fn a_create_that_is_ended_between_any_two_writes_is_resumed_to_one_job() {
    for (kind, args) in [("batch", "--input -"), ("crawl", "http://site.test/")] {
        let crashes = (0..).take_while(|point| {
            let api = Server::imitating(ZenRowsJobs::default());
            let create = |more| zenrows(&api, &format!("{kind} create {args}{more}"));
            let first =
                create("").env("REDIAL_CRASH_AT", point.to_string()).run_with(b"http://a.test/");
            let second = create(" --resume").run_with(b"http://a.test/");
            assert!(second.code == 0 && second.stdout.contains("-0\""), "{second:?}");
            assert_eq!(zenrows(&api, &format!("{kind} list")).run().stdout.lines().count(), 1);
            first.code == 137
        });
        assert_eq!(crashes.count(), 6);
    }
}

#[test]
fn a_create_that_is_killed_in_flight_has_told_its_key_and_is_waited_for() {
    let made = json!({ "crawl_id": "c", "status": "running" }).to_string();
    let at_work = Reply::status(409).body(r#"{"code":"idempotency_key_conflict"}"#);
    let slow = Reply::ok(&made).after(std::time::Duration::from_secs(60));
    let api = Server::start([slow, at_work, Reply::ok(&made), Reply::ok(&made)]);
    let create = |more| zenrows(&api, &format!("crawl create http://site.test/{more}"));
    let mut first = create("").spawn().unwrap();
    eventually("it is sent", || api.hit_count() == 1);
    assert!(create(" --resume").run().stderr.contains("another run is using it"));
    first.kill().unwrap();
    assert!(Run::of(first).stderr.contains(&keys_sent(&api)[0]));
    assert_eq!((create(" --resume").run().code, create("").run().code), (0, 0));
    let keys = keys_sent(&api);
    assert!(keys[0] == keys[1] && keys[0] == keys[2] && keys[0] != keys[3], "{keys:?}");
}

#[test]
fn resume_keeps_its_key_with_no_receipt_and_sends_none_that_the_api_has_forgotten() {
    let down = Server::answering(|_| Reply::status(503));
    let create = || zenrows(&down, "crawl create http://site.test/ --resume --retries 0");
    create().env("HOME", tempdir().unwrap().path()).run();
    create().run();
    assert_eq!(keys_sent(&down)[0], keys_sent(&down)[1]);

    let folder = HOME.with(|home| home.path().join(".local/state/redial/jobs"));
    let receipt = fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let header = fs::read_to_string(&receipt).unwrap().lines().next().unwrap().to_owned();
    fs::write(receipt, header + "\n" + r#"{"sent":{"key":"old","at":1}}"# + "\n").unwrap();
    assert_eq!((create().run().code, down.hit_count()), (3, 2));
}

#[test]
fn a_rows_id_metadata_and_parameters_are_sent_and_come_back() {
    let lines = r#"{"url":"http://a.test/","external_id":7,"metadata":{"Shop":"é;\n"},"js_render":true,"mode":"x"}
        {"url":"http://b.test/","id":"b 1","zenrows_params":{"response_type":"html"}}"#;
    let table = "Shops, 2026\r\nURL;External ID;id;metadata.Shop;JS_Render;mode;response_type\r\n;;\r\n\
        http://a.test/;7;;\"é;\r\n\";TRUE;x\r\nhttp://b.test/;;b 1;;;;html";
    for (input, shop) in [(lines, "é;\n"), (table, "é;")] {
        let api = Server::imitating(ZenRowsJobs::default());
        let run = zenrows(&api, "batch create --input - --output markdown --manual --wait")
            .run_with(input.as_bytes());
        assert!(run.code == 0 && run.stderr.contains("ignored here: mode ("), "{run:?}");
        let params = json!({ "js_render": "true", "response_type": "markdown" });
        let tasks = json!([
            { "url": "http://a.test/", "external_id": "7", "metadata": { "Shop": shop }, "zenrows_params": params },
            { "url": "http://b.test/", "metadata": { "id": "b 1" } },
        ]);
        let sent: Value = serde_json::from_slice(&api.hits()[0].body).unwrap();
        assert_eq!(sent, json!({ "type": "regular", "status": "closed", "tasks": tasks }));
        let records = zenrows(&api, "batch results job-0").run().records();
        let first = records.iter().find(|it| it["id"] == "task-0").unwrap();
        assert_eq!(
            (&first["external_id"], &first["metadata"]),
            (&json!("7"), &json!({ "Shop": shop }))
        );
    }
}

#[test]
fn ctrl_c_ends_a_wait() {
    let api = Server::imitating(ZenRowsJobs::default());
    let waiting = zenrows(&api, "crawl create http://endless.test/ --wait").spawn().unwrap();
    eventually("it polls", || api.hit_count() > 1);
    signal(&waiting, "INT");
    let run = Run::of(waiting);
    assert!(run.code == 130 && run.stderr.contains("crawl wait crawl-0"), "{run:?}");
}

#[test]
fn a_crawl_gives_its_pages_through_drops_and_refusals() {
    let api = Server::imitating(ZenRowsJobs::flaky());
    let made =
        zenrows(&api, "crawl create http://site.test --output Markdown --max-items 1 --wait").run();
    assert_eq!((made.code, &made.json()["status"]), (0, &json!("completed")), "{made:?}");
    let results = zenrows(&api, "crawl results crawl-0").run();
    assert_eq!((results.code, &results.json()["body"]), (0, &json!("# http://site.test/0")));
}

#[test]
fn preparation_and_usage() {
    let api = Server::imitating(ZenRowsJobs::default());
    let prepare = |args: &str| zenrows(&api, &format!("prepare {args}")).run();
    let started = prepare("https://WWW.Site.test/x --example http://site.test/1").json();
    assert_eq!(
        (&started["domain"], &started["status"]),
        (&json!("site.test"), &json!("preparing"))
    );
    assert_eq!(prepare("site.test --example http://site.test/1 --wait").json()["status"], "ready");
    assert_eq!(prepare("other.test").code, 1);
    assert!(zenrows(&api, "usage").run().json()["period_ends_at"].is_string());
    assert_eq!(redial(&["zenrows", "usage"]).run().code, 2);
}

#[test]
fn a_record_has_the_cost_and_the_targets_headers() {
    let page = Reply::ok("page")
        .header("x-request-cost", "0.0014")
        .header("zr-final-url", "http://a.test/");
    let api =
        Server::start([page.header("Zr-Content-Type", "text/html").header("Zr-Set-Cookie", "a=1")]);
    let record = with_key(&api, &["fetch", "http://a.test/", "--json"]).run().json();
    assert_eq!(record["cost_usd"], 0.0014);
    assert_eq!(
        record["target_headers"],
        json!({ "content-type": "text/html", "set-cookie": ["a=1"] })
    );
}

#[test]
fn a_policy_of_the_same_name_takes_the_built_in_ones_place() {
    let (api, folder) = (Server::answering(|_| Reply::status(503)), tempdir().unwrap());
    fs::write(
        folder.path().join("r.toml"),
        "[policy.zenrows-jobs]\nbased-on = 'zenrows-jobs'\nretries = 1",
    )
    .unwrap();
    let run = zenrows(&api, "usage --config r.toml").current_dir(&folder).run();
    assert_eq!((run.code, api.hit_count()), (75, 2), "{run:?}");
}
