use std::time::Duration;

use http::Method;
use redial::{Response, Streaming};

use super::Product::Batch as BATCH;
use super::call::Call;
use super::paging::follow;
use super::{Error, Items, Job, Jobs, NewBatch, Page, Run, TaskResult, TaskStatus, polling};

impl Jobs {
    /// Makes a batch and starts its first run.
    pub async fn create_batch(&self, new: &NewBatch) -> Result<Job, Error> {
        let call = self.post(BATCH, &["jobs"]).body(&new.body()?);
        call.once(new.idempotency_key.as_deref()).json().await
    }

    /// The calls for one batch job.
    pub fn batch(&self, job_id: &str) -> Batch {
        Batch { jobs: self.clone(), id: job_id.to_owned(), run: None }
    }

    /// All batch jobs.
    pub fn batches(&self) -> Items<'_, Job> {
        follow(None, move |cursor| self.get(BATCH, &["jobs"]).query("cursor", cursor).json())
    }

    /// One page of them. `query` may have `status`, `type`, `cursor` and `limit`.
    pub async fn batches_page(&self, query: &[(&str, &str)]) -> Result<Page<Job>, Error> {
        let call = self.get(BATCH, &["jobs"]);
        query.iter().fold(call, |call, (name, value)| call.query(name, Some(value))).json().await
    }
}

/// The calls for one batch job.
#[derive(Clone, Debug)]
pub struct Batch {
    jobs: Jobs,
    id: String,
    run: Option<String>,
}

impl Batch {
    /// Reads the results and contents of this run, and not of the latest.
    #[must_use]
    pub fn in_run(self, run_id: Option<&str>) -> Self {
        Self { run: run_id.map(str::to_owned), ..self }
    }

    /// The job as it stands.
    pub async fn get(&self) -> Result<Job, Error> {
        self.jobs.get(BATCH, &["jobs", &self.id]).json().await
    }

    /// The selected run, or the latest if none is selected. `None` if a later run has replaced it.
    pub async fn run(&self) -> Result<Option<Run>, Error> {
        let is_chosen = |run: &Run| self.run.as_ref().is_none_or(|id| *id == run.run_id);
        Ok(self.get().await?.latest_run.filter(is_chosen))
    }

    /// Polls until the job [is at rest](Job::is_at_rest) or `limit` has passed, and gives it as it
    /// then stands. `on_poll` is shown each state.
    pub async fn wait(
        &self,
        limit: Option<Duration>,
        mut on_poll: impl FnMut(&Job),
    ) -> Result<Job, Error> {
        let is_over = |job: &Job| {
            on_poll(job);
            job.is_at_rest()
        };
        self.jobs.poll(polling::JOB, limit, || self.get(), is_over).await
    }

    /// Ends the run. One that has ended gives `run_not_stoppable`.
    pub async fn stop(&self) -> Result<Run, Error> {
        self.action("stop").json().await
    }

    /// Holds the run's remaining tasks back.
    pub async fn pause(&self) -> Result<Run, Error> {
        self.action("pause").json().await
    }

    /// Lets a paused run go on.
    pub async fn resume(&self) -> Result<Run, Error> {
        self.action("resume").json().await
    }

    /// Runs the tasks with these statuses again, or all tasks if `statuses` is empty. Each is charged.
    pub async fn rerun(
        &self,
        statuses: &[TaskStatus],
        idempotency_key: Option<&str>,
    ) -> Result<Job, Error> {
        let statuses: Vec<_> = statuses.iter().map(TaskStatus::to_string).collect();
        let statuses = (!statuses.is_empty()).then(|| statuses.join(","));
        self.action("rerun").query("status", statuses).once(idempotency_key).json().await
    }

    /// Deletes the job and its results.
    pub async fn delete(&self) -> Result<(), Error> {
        self.jobs.call(Method::DELETE, BATCH, &["jobs", &self.id]).stream().await.map(drop)
    }

    /// The results from `cursor` on, of the tasks with this status or of all.
    pub fn results(
        &self,
        status: Option<TaskStatus>,
        cursor: Option<&str>,
    ) -> Items<'_, TaskResult> {
        follow(cursor, move |cursor| self.page_at(status.clone(), cursor).json())
    }

    /// One page of them, of about a thousand at most.
    pub async fn results_page(
        &self,
        status: Option<TaskStatus>,
        cursor: Option<&str>,
    ) -> Result<Page<TaskResult>, Error> {
        self.page_at(status, cursor.map(str::to_owned)).json().await
    }

    /// A task's page. If that redirects to another host, the API key is not sent there.
    pub async fn content(&self, task_id: &str) -> Result<Response<Streaming>, Error> {
        self.of_run(&["tasks", task_id, "content"]).stream().await
    }

    fn page_at(&self, status: Option<TaskStatus>, cursor: Option<String>) -> Call<'_> {
        self.of_run(&["results"]).query("status", status).query("cursor", cursor)
    }

    fn action(&self, name: &str) -> Call<'_> {
        self.jobs.post(BATCH, &["jobs", &self.id, name])
    }

    fn of_run(&self, rest: &[&str]) -> Call<'_> {
        let mut path = vec!["jobs", &self.id];
        path.extend(self.run.iter().flat_map(|run| ["runs", run]));
        path.extend(rest);
        self.jobs.get(BATCH, &path)
    }
}
