//! Batch.

use futures_util::{StreamExt, TryStreamExt, future};
use redial_zenrows::jobs::{Batch, Error, Job, NewBatch, Run, RunStatus, Task, TaskStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{self, Content};
use super::failure::{Failure, ending_of};
use super::recent::Making;
use super::{
    Asked, CURSOR, IDEMPOTENCY_KEY, LIST_LIMIT, MAX_CHARS, Replied, SECONDS, TIMEOUT, USUAL_LIST,
    fields, flag, merged,
};
use crate::tools::Tool;
use crate::tools::arguments::{Argument, Kind};

const USUAL_RESULTS: usize = 100;

/// The API has no page size parameter, so we make our own cursors into the middle of a page:
/// `redial:ROWS_TO_SKIP:CURSOR_OF_THE_PAGE`.
const WITHIN_PAGE: &str = "redial:";

/// A call that meets more empty pages than this ends early, with a cursor to go on from.
const MOST_PAGES: usize = 200;

const JOB: Argument = ("job_id", Kind::Text, "The job's id");
const RUN: Argument = ("run_id", Kind::Text, "The latest by default");
const PARAMS: Argument = ("zenrows_params", Kind::Object(&[]), "Other parameters of the API");

const TASK: Kind = Kind::Object(&[
    ("url", Kind::Text, "The page"),
    ("external_id", Kind::Text, "A name that its result repeats"),
    ("metadata", Kind::Object(&[]), "Strings that its result repeats"),
    ("method", Kind::Choice(&["GET", "POST"]), "GET by default"),
    ("body", Kind::Text, "The body of a POST"),
    PARAMS,
]);

const CREATE: [Argument; 11] = [
    ("urls", Kind::List(&Kind::Text), "The pages"),
    ("tasks", Kind::List(&TASK), "In place of urls, pages with settings of their own"),
    ("js_render", Kind::Flag, "Render each in a browser"),
    ("premium_proxy", Kind::Flag, "Use residential proxies"),
    ("mode_auto", Kind::Flag, "Let ZenRows escalate by itself; on by default"),
    ("proxy_country", Kind::Text, "The proxy's country, as two letters"),
    ("response_type", Kind::Choice(&["markdown", "plaintext", "pdf", "html"]), "HTML by default"),
    PARAMS,
    IDEMPOTENCY_KEY,
    ("wait", Kind::Flag, "Wait for the end too"),
    ("wait_timeout", SECONDS, "Seconds to wait, 50 by default"),
];

const RERUN: [Argument; 2] = [
    ("status", Kind::List(&Kind::Choice(&["failed", "pending"])), "The tasks to run again"),
    ("full", Kind::Flag, "In place of status, run and pay for all tasks again"),
];

const RESULTS: [Argument; 2] = [
    ("status", Kind::Choice(&["all", "successful", "failed", "processing"]), "all by default"),
    ("limit", Kind::Number(1, 1000), "100 by default"),
];

const CONTENT: [Argument; 2] = [
    ("task_id", Kind::Text, "From batch_results"),
    ("lookup_cursor", Kind::Text, "The cursor under which batch_results gave this task"),
];

const LIST: [Argument; 2] = [
    ("status", Kind::Choice(&["open", "closed", "deleted"]), "Only such jobs"),
    ("type", Kind::Choice(&["regular", "scheduled"]), "Only such jobs"),
];

pub(crate) static TOOLS: [Tool; 11] = [
    tool!(
        batch_create,
        Changes,
        "Starts a job that scrapes many pages in the background. Each page is charged.",
        [],
        CREATE
    ),
    tool!(batch_status, Reads, "Says how far a batch job is.", ["job_id"], [JOB]),
    tool!(
        batch_wait,
        Reads,
        "Waits until a batch job has ended or is paused.",
        ["job_id"],
        [JOB, TIMEOUT]
    ),
    tool!(
        batch_cancel,
        Destroys,
        "Ends a batch job's run. Its results so far stay.",
        ["job_id"],
        [JOB]
    ),
    tool!(batch_pause, Changes, "Pauses a batch job's run.", ["job_id"], [JOB]),
    tool!(batch_resume, Changes, "Lets a paused batch job go on.", ["job_id"], [JOB]),
    tool!(
        batch_rerun,
        Changes,
        "Runs tasks of an ended batch job again. Each is charged.",
        ["job_id"],
        [JOB, IDEMPOTENCY_KEY],
        RERUN
    ),
    tool!(
        batch_results,
        Reads,
        "Lists a batch job's tasks and how each ended, without their pages.",
        ["job_id"],
        [JOB, RUN, CURSOR],
        RESULTS
    ),
    tool!(
        batch_content,
        Reads,
        "Reads the page that one task of a batch job got.",
        ["job_id", "task_id"],
        [JOB, RUN, MAX_CHARS],
        CONTENT
    ),
    tool!(batch_list, Reads, "Lists the batch jobs.", [], LIST, [CURSOR, LIST_LIMIT]),
    tool!(
        batch_delete,
        Destroys,
        "Deletes a batch job and its results for good.",
        ["job_id"],
        [JOB]
    ),
];

impl Asked<'_> {
    fn batch(&self) -> Batch {
        self.jobs.batch(self.required("job_id")).in_run(self.text("run_id"))
    }
}

async fn batch_create(asked: &Asked<'_>) -> Replied {
    let mut new = NewBatch::new(tasks(asked)?);
    let others = asked.all().get("zenrows_params").and_then(Value::as_object);
    let named = asked.pass_on(&["js_render", "premium_proxy", "proxy_country", "response_type"]);
    new.params = named.and_json(others.into_iter().flatten());
    new.auto_mode = !asked.is_off("mode_auto");
    let making = Making::start(asked);
    new.idempotency_key = Some(making.key.clone());

    let job = making.send(|| asked.jobs.create_batch(&new)).await?;
    if !asked.is_on("wait") {
        return making.end(describe(&job));
    }
    let waited = wait(asked, asked.jobs.batch(&job.job_id), "wait_timeout").await;
    let made = json!({ "job_id": job.job_id, "advice": "The job was made. Call batch_wait." });
    making.end(waited.map_err(|error| Failure::Advised(error, made))?)
}

/// `tasks` wins over `urls`, as in ZenRows' server.
fn tasks(asked: &Asked<'_>) -> Result<Vec<Task>, Failure> {
    let read = |(index, task): (usize, &Value)| {
        let fields = task.as_object().cloned().unwrap_or_default();
        Task::from_fields(fields).map_err(|it| Failure::usage(format!("tasks[{index}]: {it}")))
    };
    match (asked.list("tasks"), asked.list("urls")) {
        ([], []) => Err(Failure::usage("give either urls or tasks")),
        ([], _) => Ok(asked.texts("urls").map(Task::new).collect()),
        (tasks, _) => tasks.iter().enumerate().map(read).collect(),
    }
}

async fn batch_status(asked: &Asked<'_>) -> Replied {
    fields([describe(&asked.batch().get().await?)])
}

async fn batch_wait(asked: &Asked<'_>) -> Replied {
    fields([wait(asked, asked.batch(), "timeout").await?])
}

async fn wait(asked: &Asked<'_>, batch: Batch, limit: &str) -> Result<Value, Error> {
    let job = batch.wait(asked.wait(limit), |job| asked.tell(job)).await?;
    Ok(merged([describe(&job), flag("timed_out", !job.is_at_rest())]))
}

async fn batch_cancel(asked: &Asked<'_>) -> Replied {
    steered(asked, asked.batch().stop().await).await
}

async fn batch_pause(asked: &Asked<'_>) -> Replied {
    steered(asked, asked.batch().pause().await).await
}

async fn batch_resume(asked: &Asked<'_>) -> Replied {
    steered(asked, asked.batch().resume().await).await
}

async fn steered(asked: &Asked<'_>, answer: Result<Run, Error>) -> Replied {
    match answer {
        Err(error) if error.code() == Some("run_not_stoppable") => {
            fields([describe(&asked.batch().get().await?), flag("already_ended", true)])
        }
        // The action succeeded, so do not fail if the job cannot be read afterwards.
        answer => {
            fields([describe_run(&answer?), json!({ "job": asked.batch().get().await.ok() })])
        }
    }
}

async fn batch_rerun(asked: &Asked<'_>) -> Replied {
    let statuses = Vec::<TaskStatus>::deserialize(json!(asked.list("status"))).unwrap_or_default();
    if statuses.is_empty() != asked.is_on("full") {
        return Err(Failure::usage("give either status or full"));
    }
    let (making, batch) = (Making::start(asked), asked.batch());
    let job = making.send(|| batch.rerun(&statuses, Some(&making.key))).await?;
    making.end(merged([describe(&job), job.more.into()]))
}

async fn batch_results(asked: &Asked<'_>) -> Replied {
    let status = asked.text("status").filter(|it| *it != "all");
    let status = status.and_then(|it| TaskStatus::deserialize(json!(it)).ok());
    let (batch, limit) = (asked.batch(), asked.number("limit").unwrap_or(USUAL_RESULTS));
    // Check first, so that the results count as partial if the run ends while they are listed.
    let is_running = batch.run().await?.is_some_and(|run| !run.status.has_ended());
    let (mut skip, cursor) = place_of(asked.text("cursor"));
    let (mut cursor, mut results) = (cursor.map(str::to_owned), Vec::new());
    for _ in 0..MOST_PAGES {
        let page = batch.results_page(status.clone(), cursor.as_deref()).await?;
        let (length, end) = (page.items.len(), skip.saturating_add(limit - results.len()));
        results.extend(page.items.into_iter().take(end).skip(std::mem::take(&mut skip)));
        cursor = match end < length {
            true => Some(format!("{WITHIN_PAGE}{end}:{}", cursor.unwrap_or_default())),
            false => page.next_cursor,
        };
        if cursor.is_none() || results.len() == limit {
            break;
        }
    }
    let (count, partial) = (results.len(), cursor.is_some() || is_running);
    fields([
        json!({ "count": count, "next_cursor": cursor, "partial": partial, "results": results }),
    ])
}

/// The rows to skip, and the cursor of their page.
fn place_of(cursor: Option<&str>) -> (usize, Option<&str>) {
    let within = || {
        let (skip, page) = cursor?.strip_prefix(WITHIN_PAGE)?.split_once(':')?;
        Some((skip.parse().ok()?, Some(page).filter(|it| !it.is_empty())))
    };
    within().unwrap_or((0, cursor))
}

async fn batch_content(asked: &Asked<'_>) -> Replied {
    let (batch, task_id) = (asked.batch(), asked.required("task_id"));
    let content_type = match content::read(asked, batch.content(task_id).await?).await? {
        Content::Text(reply) => return Ok(reply),
        Content::Binary(content_type) => content_type,
    };
    let results = batch.results(None, place_of(asked.text("lookup_cursor")).1);
    let row = results.try_filter(|it| future::ready(it.task_id == task_id)).next().await;
    let url = row.transpose()?.and_then(|row| row.result_url);
    fields([json!({ "task_id": task_id, "content_type": content_type, "result_url": url })])
}

async fn batch_list(asked: &Asked<'_>) -> Replied {
    let limit = asked.number("limit").unwrap_or(USUAL_LIST).to_string();
    let given = ["status", "type", "cursor"].map(|name| Some((name, asked.text(name)?)));
    let query: Vec<_> = given.into_iter().flatten().chain([("limit", &*limit)]).collect();
    let page = asked.jobs.batches_page(&query).await?;
    fields([
        json!({ "count": page.items.len(), "next_cursor": page.next_cursor, "jobs": page.items }),
    ])
}

async fn batch_delete(asked: &Asked<'_>) -> Replied {
    asked.batch().delete().await?;
    fields([flag("deleted", true)])
}

fn describe(job: &Job) -> Value {
    let run = job.latest_run.as_ref().map(describe_run).unwrap_or_default();
    merged([json!({ "job_id": job.job_id, "status": job.status }), run, json!({ "job": job })])
}

fn describe_run(run: &Run) -> Value {
    let is_ingesting = run.ingest_status.as_deref() == Some("pending");
    let news = match run.status {
        RunStatus::Failed => {
            let reason = run.failure_reason.as_deref();
            let code = format!("BATCH_{}", reason.and_then(ending_of).unwrap_or("RUN_FAILED"));
            let message = format!("The run failed: {}", reason.unwrap_or("no reason was given"));
            let detail = &run.failure_detail;
            let error = json!({ "code": code, "message": message, "server_code": reason, "detail": detail });
            json!({ "ok": false, "error": error })
        }
        _ if run.is_paused() => json!({ "paused": true, "note": "batch_resume lets it go on." }),
        _ if !run.status.has_ended() => json!({ "note": "It goes on. batch_wait waits for it." }),
        _ => Value::Null,
    };
    let state = json!({ "run_id": run.run_id, "status": run.status, "stats": run.stats });
    merged([state, flag("ingesting", is_ingesting), news])
}
