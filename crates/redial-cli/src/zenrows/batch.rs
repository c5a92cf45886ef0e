//! `redial zenrows batch`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use redial_zenrows::jobs::{
    Error, Job, Jobs, MOST_TASKS, NewBatch, Run, RunStatus, Task, TaskStatus,
};
use serde_json::{Value, json};

use super::making::{MakeFlags, Order};
use super::results::{ResultFlags, Source, Stored};
use super::rows::Rows;
use super::session::{
    Ended, Session, Trouble, WaitLimit, after_making, in_plain_words, print, print_all,
};
use super::{Output, ZenRowsFlags};
use crate::bulk;
use crate::console::note;
use crate::exit::{Exit, Usage};

/// More would scroll the first ones off the screen.
const SHOWN_ROWS: usize = 20;

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Make a job of a file of URLs
    Create(Box<CreateArgs>),
    /// Show how far a job is
    Status(JobId),
    /// Wait until a job has ended or is paused
    Wait {
        #[command(flatten)]
        job: JobId,
        #[command(flatten)]
        limit: WaitLimit,
    },
    /// Get the pages of a job's tasks that have ended
    Results {
        #[command(flatten)]
        job: JobId,
        /// The run to read [default: the latest]
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        #[command(flatten)]
        flags: ResultFlags,
    },
    /// End a job's run
    #[command(alias = "cancel")]
    Stop(JobId),
    /// Pause a job's run
    Pause(JobId),
    /// Let a paused job go on
    Resume(JobId),
    /// Run a job's failed and pending tasks again
    Rerun {
        #[command(flatten)]
        job: JobId,
        /// Run and pay for all of its tasks again
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        make: MakeFlags,
    },
    /// Delete a job and its results
    Delete(JobId),
    /// List the jobs
    List,
}

#[derive(Debug, Args)]
pub(super) struct JobId {
    /// The job's id
    #[arg(value_name = "JOB")]
    id: String,
}

#[derive(Debug, Args)]
#[command(mut_arg("wait", |arg| arg.long("wait-ms")))]
pub(super) struct CreateArgs {
    /// A list of URLs, CSV or TSV, or JSON Lines; - is stdin
    #[arg(short, long, value_name = "FILE")]
    input: PathBuf,

    /// The column or field of URLs [default: url, or the only column that holds any]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,

    /// What to turn each page into
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Output>,

    #[command(flatten)]
    make: MakeFlags,

    #[command(flatten)]
    zenrows: ZenRowsFlags,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Ended {
        let jobs = || session.jobs();
        match self {
            Self::Create(args) => create(session, &args).await,
            Self::Status(job) => print(&jobs()?.batch(&job.id).get().await?),
            Self::Wait { job, limit } => wait(session, &jobs()?, &job.id, limit.wait_timeout).await,
            Self::Results { job, run, flags } => results(session, &job.id, run, &flags).await,
            Self::Stop(job) => print(&jobs()?.batch(&job.id).stop().await?),
            Self::Pause(job) => print(&jobs()?.batch(&job.id).pause().await?),
            Self::Resume(job) => print(&jobs()?.batch(&job.id).resume().await?),
            Self::Rerun { job, full, make } => {
                let (jobs, rerun) = (jobs()?, Rerun { job_id: job.id, is_full: full });
                let job = make.make(session, &jobs, &rerun).await?;
                started(session, &jobs, &job, &make).await
            }
            Self::Delete(job) => {
                Ok(jobs()?.batch(&job.id).delete().await.map(|()| Exit::Success)?)
            }
            Self::List => print_all(jobs()?.batches()).await,
        }
    }
}

async fn create(session: &Session, args: &CreateArgs) -> Ended {
    let mut new = NewBatch::default();
    new.params = args.zenrows.add_to(args.output.unwrap_or(Output::Html).params())?;
    new.auto_mode = !args.zenrows.manual;
    new.check(&Task::new("http://localhost"))?;
    let rows = bulk::source(&args.input).and_then(|it| Rows::read(it, args.column.as_deref()));
    let rows = rows.map_err(Usage::io(format!("read --input {}", args.input.display())))?;
    if !rows.ignored.is_empty() {
        let names = Vec::from_iter(rows.ignored).join(", ");
        note!(
            "these fields are ignored here: {names} (what is under metadata comes back in the results)"
        );
    }
    let lines = add_rows(&mut new, rows.tasks)?;

    let (jobs, make) = (session.jobs()?, &args.make);
    let made = make.make(session, &jobs, &new).await;
    if let Err(Trouble::Making(Error::Api(error, _), _)) = &made {
        let rejected = error.invalid_tasks().filter_map(|it| Some((lines.get(it.0)?, it.1)));
        rejected.take(SHOWN_ROWS).for_each(|(line, reason)| note!("line {line}: {reason}"));
    }
    started(session, &jobs, &made?, make).await
}

impl Order for NewBatch {
    type Made = Job;

    fn identity(&self) -> Value {
        json!(["batch", self.tasks, Vec::from_iter(self.params.iter()), self.auto_mode])
    }

    async fn send(&self, jobs: &Jobs, key: &str) -> Result<Job, Error> {
        let mut new = self.clone();
        new.idempotency_key = Some(key.into());
        jobs.create_batch(&new).await
    }

    async fn find(jobs: &Jobs, id: &str) -> Result<Job, Error> {
        jobs.batch(id).get().await
    }

    fn id_of(job: &Job) -> &str {
        &job.job_id
    }
}

struct Rerun {
    job_id: String,
    is_full: bool,
}

impl Order for Rerun {
    type Made = Job;

    fn identity(&self) -> Value {
        json!(["rerun", self.job_id, self.is_full])
    }

    async fn send(&self, jobs: &Jobs, key: &str) -> Result<Job, Error> {
        let unfinished = [TaskStatus::Failed, TaskStatus::Pending];
        jobs.batch(&self.job_id)
            .rerun(if self.is_full { &[] } else { &unfinished }, Some(key))
            .await
    }

    async fn find(jobs: &Jobs, id: &str) -> Result<Job, Error> {
        NewBatch::find(jobs, id).await
    }

    fn id_of(job: &Job) -> &str {
        &job.job_id
    }
}

/// Returns the line of each task. A job is all of the file or none of it.
fn add_rows(new: &mut NewBatch, rows: Vec<(u64, Result<Task, String>)>) -> Result<Vec<u64>, Usage> {
    if let Some((line, _)) = rows.get(MOST_TASKS) {
        return Err(Usage::new(format!(
            "line {line}: a batch takes at most {MOST_TASKS} URLs; split the file"
        )));
    }
    let (mut lines, mut bad) = (Vec::new(), Vec::new());
    for (line, task) in rows {
        match task.and_then(|task| new.check(&task).map(|()| task).map_err(|it| it.to_string())) {
            Ok(task) => new.tasks.push(task),
            Err(problem) => bad.push((line, problem)),
        }
        lines.push(line);
    }
    bad.iter().take(SHOWN_ROWS).for_each(|(line, problem)| note!("line {line}: {problem}"));
    match (bad.len(), lines.len()) {
        (0, 0) => Err(Usage::new("--input has no URLs")),
        (0, _) => Ok(lines),
        (bad, all) => Err(Usage::new(format!("no job was made: bad rows {bad} of {all}"))),
    }
}

async fn started(session: &Session, jobs: &Jobs, job: &Job, flags: &MakeFlags) -> Ended {
    if !flags.waiting.is_on() {
        return print(job);
    }
    note!("the job is {}", job.job_id);
    after_making(
        wait(session, jobs, &job.job_id, flags.waiting.limit()).await,
        "batch",
        &job.job_id,
    )
}

async fn wait(session: &Session, jobs: &Jobs, id: &str, limit: Option<Duration>) -> Ended {
    let job = jobs.batch(id).wait(limit, session.watcher()).await?;
    print(&job)?;
    let Some(run) = &job.latest_run else { return Ok(Exit::Failed) };
    Ok(exit_of(run).max(if run.stats.failed > 0 && run.status.has_ended() {
        Exit::Failed
    } else {
        Exit::Success
    }))
}

/// Also says why a run ended early.
fn exit_of(run: &Run) -> Exit {
    match &run.status {
        RunStatus::Completed => Exit::Success,
        status if status.has_ended() => {
            let why = in_plain_words(run.failure_reason.as_deref(), status);
            note!("the run ended early: {why}; `rerun` runs the tasks that are left");
            Exit::Failed
        }
        _ => Exit::NotServed,
    }
}

async fn results(session: &Session, id: &str, run: Option<String>, flags: &ResultFlags) -> Ended {
    let batch = session.uninterrupted.batch(id).in_run(run.as_deref());
    // Get the status first, so that a run that ends during the listing is not taken as complete.
    let standing = batch.run().await?.as_ref().map_or(Exit::Success, exit_of);
    let is_running = standing == Exit::NotServed;
    let rows = batch.results(None, None).try_filter_map(|row| async move {
        let error = match (&row.status, row.error) {
            (TaskStatus::Successful, _) => None,
            (TaskStatus::Pending | TaskStatus::Processing, _) if is_running => return Ok(None),
            (status, problem) => {
                let problem = problem.unwrap_or_default();
                let words =
                    ["code", "title", "detail"].iter().filter_map(|it| problem[it].as_str());
                Some(words.fold(format!("the task is {status}"), |text, more| text + ": " + more))
            }
        };
        // The key includes the run, since a rerun fetches a new page unless it reuses the old one.
        let run = row
            .source_run_id
            .filter(|it| !it.is_empty())
            .or(row.run_id)
            .filter(|_| error.is_none());
        let key = format!("{} {}", row.task_id, run.unwrap_or_default());
        let content = error.is_none().then(|| row.task_id.clone());
        Ok(Some(Stored {
            key,
            id: row.task_id,
            external_id: row.external_id,
            metadata: row.more.get("metadata").filter(|it| !it.is_null()).cloned(),
            url: row.url,
            content,
            error,
        }))
    });
    let (rows, job) =
        (rows.try_collect().await?, format!("batch {id} {}", run.unwrap_or_default()));
    flags.download(session, Source::Batch(batch), rows, &job, standing).await
}
