use serde_json::Value;

use super::{TIME, body_of, json, number_in, polls_of, problem, problem_body, uneven_page};
use crate::{Hit, Reply, Server};

const LONGEST_URL: usize = 2048;

#[derive(Debug)]
pub(super) struct Batches {
    jobs: Vec<Job>,
    /// Pages are kept on another origin, which turns away a request with the key.
    storage: Server,
}

#[derive(Debug)]
struct Job {
    id: String,
    tasks: Vec<Value>,
    runs: usize,
    /// The last run of all tasks.
    full_run: usize,
    status: &'static str,
    polls_left: u32,
    is_paused: bool,
}

impl Default for Batches {
    fn default() -> Self {
        let storage = Server::answering(|hit| match hit.param("url") {
            Some(_) if hit.header("x-api-key").is_some() => Reply::status(400).body("a leaked key"),
            Some(url) if url.contains("pdf") => {
                Reply::ok(b"%PDF-\xff").header("content-type", "application/pdf")
            }
            Some(url) => Reply::ok(format!("<p>{url}</p>")).header("content-type", "text/html"),
            None => Reply::status(404),
        });
        Self { jobs: Vec::new(), storage }
    }
}

impl Batches {
    pub(super) fn active(&self) -> usize {
        self.jobs.iter().filter(|job| job.status == "running").count()
    }

    pub(super) fn answer(&mut self, method: &str, path: &[&str], hit: &Hit) -> Reply {
        let [id, rest @ ..] = path else {
            return if method == "POST" { self.create(&body_of(hit)) } else { self.list(hit) };
        };
        let job = number_in(id, "job-").and_then(|number| self.jobs.get_mut(number));
        let Some(job) = job.filter(|job| job.status != "deleted") else {
            return problem(404, "not_found");
        };
        let (run, rest) = match rest {
            ["runs", run, rest @ ..] => (number_in(run, "run-").unwrap_or(0), rest),
            rest => (job.runs, rest),
        };
        match (method, rest) {
            ("GET", []) => job.poll(),
            ("DELETE", []) => {
                job.status = "deleted";
                Reply::status(202)
            }
            ("POST", [action @ ("stop" | "cancel" | "pause" | "resume")]) => job.steer(action),
            ("POST", ["rerun"]) => job.rerun(hit.param("status").is_none()),
            ("GET", ["results"]) => {
                let wanted = hit.param("status").filter(|it| it != "all");
                let rows = (0..job.tasks.len()).map(|task| job.row(task, run, &self.storage));
                let rows =
                    rows.filter(|row| wanted.as_ref().is_none_or(|it| row["status"] == **it));
                let (results, next) = uneven_page(rows.collect(), hit);
                json(200, &json!({ "results": results, "next_cursor": next }))
            }
            ("GET", ["tasks", task, "content"]) => {
                let task = number_in(task, "task-").filter(|it| *it < job.tasks.len());
                let row = task.map(|task| job.row(task, run, &self.storage)).unwrap_or_default();
                match (row["result_url"].as_str(), row["status"].as_str()) {
                    (Some(url), _) => Reply::redirect(302, url),
                    (_, Some("failed")) => problem(422, "RESP001"),
                    (_, Some(_)) => problem(409, "task_not_ready"),
                    _ => problem(404, "not_found"),
                }
            }
            _ => problem(404, "not_found"),
        }
    }

    fn create(&mut self, body: &Value) -> Reply {
        let tasks = body["tasks"].as_array().cloned().unwrap_or_default();
        if let Some(index) =
            tasks.iter().position(|task| has(task, "rejected") || is_malformed(task))
        {
            let mut body = problem_body(400, "invalid_argument");
            body["invalid_tasks"] = json!([{ "index": index, "reason": "malformed_url" }]);
            return json(400, &body);
        }
        let (id, polls_left) = (format!("job-{}", self.jobs.len()), polls_of(&body.to_string()));
        let job = Job {
            id,
            tasks,
            runs: 1,
            full_run: 1,
            status: "running",
            polls_left,
            is_paused: false,
        };
        let answer = json!({ "job_id": job.id, "status": "closed", "latest_run": job.run(), "accepted_tasks": job.tasks.len() });
        self.jobs.push(job);
        json(201, &answer)
    }

    fn list(&self, hit: &Hit) -> Reply {
        let jobs = self.jobs.iter().filter(|job| job.status != "deleted").map(Job::describe);
        let (jobs, next) = uneven_page(jobs.collect(), hit);
        json(200, &json!({ "jobs": jobs, "next_cursor": next }))
    }
}

impl Job {
    fn poll(&mut self) -> Reply {
        match self.polls_left.checked_sub(1) {
            _ if self.status != "running" || self.is_paused => {}
            Some(left) => self.polls_left = left,
            None if self.tasks.iter().any(|task| has(task, "poor")) => self.status = "failed",
            None => self.status = "completed",
        }
        json(200, &self.describe())
    }

    fn steer(&mut self, action: &str) -> Reply {
        match action {
            _ if self.status != "running" => return problem(409, "run_not_stoppable"),
            "pause" | "resume" => self.is_paused = action == "pause",
            _ => self.status = "stopped",
        }
        json(200, &self.run())
    }

    fn rerun(&mut self, is_full: bool) -> Reply {
        if self.status == "running" {
            return problem(409, "run_not_terminal");
        }
        let inherited = if is_full { 0 } else { self.count("successful") };
        if inherited == self.tasks.len() {
            return problem(409, "no_matching_tasks");
        }
        (self.runs, self.status, self.is_paused) = (self.runs + 1, "running", false);
        self.full_run = if is_full { self.runs } else { self.full_run };
        json(
            201,
            &json!({
                "job_id": self.id, "status": "closed", "latest_run": self.run(), "rerun_of": format!("run-{}", self.runs - 1),
                "retried_tasks": self.tasks.len() - inherited, "inherited_tasks": inherited,
            }),
        )
    }

    fn status_of(&self, task: &Value, run: usize) -> &'static str {
        match () {
            () if has(task, "broken") && run == 1 => "failed",
            () if run == self.runs && self.status != "completed" && has(task, "endless") => {
                "pending"
            }
            () => "successful",
        }
    }

    fn count(&self, status: &str) -> usize {
        self.tasks.iter().filter(|task| self.status_of(task, self.runs) == status).count()
    }

    fn row(&self, number: usize, run: usize, storage: &Server) -> Value {
        let task = &self.tasks[number];
        let (url, status) = (task["url"].as_str().unwrap_or_default(), self.status_of(task, run));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).append_pair("url", url).finish();
        json!({
            "task_id": format!("task-{number}"), "external_id": task["external_id"], "metadata": task["metadata"],
            "run_id": format!("run-{run}"),
            "source_run_id": (run > self.full_run && !has(task, "broken")).then(|| format!("run-{}", self.full_run)),
            "url": url, "status": status, "type": if url.contains("pdf") { "pdf" } else { "html" },
            "result_url": (status == "successful").then(|| storage.url(&format!("/page?{query}"))),
            "error": (status == "failed").then(|| problem_body(422, "RESP001")),
            "created_at": TIME, "updated_at": TIME,
        })
    }

    fn run(&self) -> Value {
        let (successful, failed) = (self.count("successful"), self.count("failed"));
        json!({
            "run_id": format!("run-{}", self.runs), "job_id": self.id, "run_sequence": self.runs, "status": self.status,
            "stats": { "total": self.tasks.len(), "completed": successful + failed, "successful": successful, "failed": failed },
            "pause_state": if self.is_paused { "paused" } else { "active" }, "ingest_status": "done",
            "failure_reason": (self.status == "failed").then_some("insufficient_credits"),
            "created_at": TIME, "updated_at": TIME,
        })
    }

    fn describe(&self) -> Value {
        json!({
            "job_id": self.id, "type": "regular", "status": "closed", "latest_run": self.run(),
            "created_at": TIME, "updated_at": TIME,
        })
    }
}

fn has(task: &Value, word: &str) -> bool {
    task["url"].as_str().is_some_and(|url| url.contains(word))
}

fn is_malformed(task: &Value) -> bool {
    task["url"].as_str().is_none_or(|url| url.chars().count() > LONGEST_URL)
        || task["zenrows_params"]["response_type"] == "html"
}
