use std::time::Duration;

use futures_util::TryStreamExt;
use redial::{CancellationToken, Fate, Stop};
use redial_testkit::vendors::ZenRowsJobs;
use redial_testkit::{Reply, Server};
use redial_zenrows::Params;
use redial_zenrows::jobs::{Error, MOST_TASKS, NewBatch, NewCrawl, RunStatus, Task, TaskStatus};
use serde_json::{Value, json};

use crate::{builder, zenrows};

fn batch_of(paths: &[&str]) -> NewBatch {
    NewBatch::new(paths.iter().map(|path| Task::new(format!("http://site.test/{path}"))))
}

fn problem(status: u16, code: &str) -> Reply {
    Reply::status(status).body(json!({ "code": code }).to_string())
}

#[tokio::test]
async fn a_create_that_is_dropped_and_refused_makes_one_job_whatever_fetchs_retries() {
    let api = Server::imitating(ZenRowsJobs::flaky());
    let jobs = builder(&api.url("/v1")).retries(0).build().unwrap().jobs();
    jobs.create_batch(&batch_of(&["a"])).await.unwrap();
    let keys: Vec<_> =
        api.hits().iter().map(|it| it.header("idempotency-key").unwrap().to_owned()).collect();
    assert_eq!(keys, [&*keys[0]; 3]);
    jobs.create_crawl(&NewCrawl::new("http://site.test/")).await.unwrap();
    assert_eq!(jobs.batches().try_collect::<Vec<_>>().await.unwrap().len(), 1);
    assert_eq!(jobs.crawls().try_collect::<Vec<_>>().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_post_without_a_key_is_not_resent() {
    for reply in [Reply::close(), Reply::status(503), Reply::status(502), Reply::status(500)] {
        let api = Server::start([reply]);
        let error = zenrows(&api).jobs().batch("j").pause().await.unwrap_err();
        assert_eq!((api.hit_count(), error.report().unwrap().fate()), (1, Fate::MaybeServed));
    }
}

#[tokio::test]
async fn a_crawls_stop_is_repeated() {
    let stopped = Reply::ok(r#"{"crawl_id":"c","status":"stopped"}"#);
    let api = Server::start([problem(503, "crawl_busy"), Reply::status(504), stopped]);
    assert_eq!(zenrows(&api).jobs().crawl("c").stop().await.unwrap().status, RunStatus::Stopped);
}

#[tokio::test]
async fn a_refusal_that_lasts_is_permanent_and_holds_up_no_other_call() {
    for code in ["quota_exceeded", "too_many_crawls", "out_of_allowance", "domain_rejection_limit"]
    {
        let api = Server::start([problem(429, code).retry_after("30"), Reply::ok("{}")]);
        let jobs = zenrows(&api).jobs();
        let error = jobs.create_batch(&batch_of(&["a"])).await.unwrap_err();
        assert_eq!((error.code(), error.report().unwrap().stop()), (Some(code), Stop::Permanent));
        tokio::time::timeout(Duration::from_secs(20), jobs.usage()).await.unwrap().unwrap();
        assert_eq!(api.hit_count(), 2);
    }
}

#[tokio::test]
async fn results_go_on_past_short_and_empty_pages_and_the_key_stays_home() {
    let api = Server::imitating(ZenRowsJobs::default());
    let jobs = zenrows(&api).jobs();
    let job =
        jobs.create_batch(&batch_of(&["0", "1", "2", "broken", "4", "5", "6"])).await.unwrap();
    let batch = jobs.batch(&job.job_id);
    assert!(batch.wait(None, |_| ()).await.unwrap().is_at_rest());
    let all: Vec<_> = batch.results(None, None).try_collect().await.unwrap();
    let failed: Vec<_> = batch.results(Some(TaskStatus::Failed), None).try_collect().await.unwrap();
    assert_eq!((all.len(), &failed[..]), (7, &all[3..4]));
    let page = batch.content(&all[6].task_id).await.unwrap().buffered().await.unwrap();
    assert_eq!(page.text(), "<p>http://site.test/6</p>");

    let crawl = jobs.create_crawl(&NewCrawl::new("http://site.test/")).await.unwrap();
    let found: Vec<_> = jobs.crawl(&crawl.crawl_id).results().try_collect().await.unwrap();
    assert_eq!(found.len(), 5);
}

#[tokio::test]
async fn cursors_that_go_round_end_in_an_error() {
    let api = Server::answering(|_| Reply::ok(r#"{"results":null,"next_cursor":"again"}"#));
    let error = zenrows(&api).jobs().batch("j").results(None, None).try_next().await.unwrap_err();
    assert_eq!((matches!(error, Error::Unexpected(_)), api.hit_count()), (true, 2));
}

#[tokio::test]
async fn values_and_fields_that_are_not_known_yet_are_kept() {
    let stats = json!({ "total": 1, "completed": 0, "successful": 0, "failed": 0, "spend": 2 });
    let sent = json!({ "job_id": "j", "status": "frozen", "new": [1], "latest_run": { "run_id": "r", "status": "queued", "stats": stats } });
    let api = Server::start([Reply::ok(sent.to_string())]);
    let job = zenrows(&api).jobs().batch("j").get().await.unwrap();
    assert_eq!(job.latest_run.as_ref().unwrap().status, RunStatus::Other("queued".into()));
    assert_eq!((job.is_at_rest(), json!(job)), (false, sent));
}

#[tokio::test]
async fn a_cancel_ends_a_wait_and_sends_no_more() {
    let (api, cancel) = (Server::imitating(ZenRowsJobs::default()), CancellationToken::new());
    let jobs = zenrows(&api).jobs().cancel_on(cancel.clone()).hooks(redial::Hooks::new());
    let job = jobs.create_batch(&batch_of(&["endless"])).await.unwrap();
    let error = jobs.batch(&job.job_id).wait(None, |_| cancel.cancel()).await.unwrap_err();
    assert_eq!((error.report().unwrap().stop(), api.hit_count()), (Stop::Cancelled, 2));
}

#[tokio::test]
async fn an_id_stays_one_segment() {
    let api = Server::answering(|_| Reply::status(202));
    let jobs = zenrows(&api).jobs();
    for id in ["../a/b?c#d", "%2e%2e", "a\\b"] {
        jobs.batch(id).delete().await.unwrap();
    }
    for id in ["", " ", ".", "..", ".\t.", &"x".repeat(300)] {
        assert!(matches!(jobs.batch(id).delete().await, Err(Error::Invalid(_))), "{id:?}");
    }
    let targets: Vec<_> = api.hits().into_iter().map(|hit| hit.target).collect();
    assert_eq!(targets, ["/v1/jobs/..%2Fa%2Fb%3Fc%23d", "/v1/jobs/%252e%252e", "/v1/jobs/a%5Cb"]);
}

#[tokio::test]
async fn what_the_api_would_reject_is_not_sent() {
    let api = Server::start([Reply::status(500)]);
    let (jobs, url) = (zenrows(&api).jobs(), "http://site.test/");
    let cases = [
        (json!({ "url": "site" }), "URL"),
        (json!({ "url": url.repeat(600) }), "over 2048 characters"),
        (json!({ "url": url, "external_id": "a b" }), "external_id"),
        (json!({ "url": url, "metadata": { "a": "x".repeat(5000) } }), "metadata"),
        (json!({ "url": "http://site.test/a\nb" }), "line break"),
        (
            json!({ "url": url, "method": "POST", "zenrows_params": { "js_render": true } }),
            "a POST cannot",
        ),
        (json!({ "url": url, "method": "PUT" }), "GET or POST"),
        (json!({ "url": url, "body": "a" }), "needs the method POST"),
        (json!({ "url": url, "metadata": { "a b": "x" } }), "a key in metadata"),
        (json!({ "url": url, "metadata": { "a": "x".repeat(1025) } }), "a value in metadata"),
        (json!({ "url": url, "zenrows_params": { "device": "mobile" } }), "does not take device"),
        (json!({ "url": url, "zenrows_params": { "wait": 5 } }), "needs js_render"),
    ];
    for (task, words) in cases {
        let new = NewBatch::new([Task::new(url), serde_json::from_value(task).unwrap()]);
        let error = jobs.create_batch(&new).await.unwrap_err().to_string();
        assert!(error.starts_with("tasks[1]: ") && error.contains(words), "{error}");
    }
    for count in [0, MOST_TASKS + 1] {
        assert!(jobs.create_batch(&NewBatch::new(vec![Task::new(url); count])).await.is_err());
    }
    assert!(jobs.prepare("allowance", &[url.into()], None).await.is_err());
    assert!(jobs.prepare("site.test", &[], None).await.is_err());
    assert_eq!(api.hit_count(), 0);
}

#[tokio::test]
async fn auto_mode_goes_on_each_task_that_leaves_the_choice_open() {
    let api = Server::imitating(ZenRowsJobs::default());
    let url = "http://site.test/";
    let tasks = json!([{ "url": url }, { "url": url, "zenrows_params": { "js_render": true } }, { "url": url, "method": "post", "zenrows_params": { "custom_headers": { "a": "b" } } }]);
    let mut new = NewBatch::new(serde_json::from_value::<Vec<Task>>(tasks).unwrap());
    (new.auto_mode, new.params) = (true, Params::new().set("response_type", "markdown"));
    zenrows(&api).jobs().create_batch(&new).await.unwrap();
    let tasks = json!([
        { "url": url, "zenrows_params": { "mode": "auto" } },
        { "url": url, "zenrows_params": { "js_render": "true" } },
        { "url": url, "method": "POST", "zenrows_params": { "custom_headers": { "a": "b" } } },
    ]);
    assert_eq!(
        serde_json::from_slice::<Value>(&api.hits()[0].body).unwrap(),
        json!({ "type": "regular", "status": "closed", "tasks": tasks, "zenrows_params": { "response_type": "markdown" } })
    );
}
