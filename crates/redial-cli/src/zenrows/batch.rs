//! `redial zenrows batch`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use redial_bulk::{Row, Urls};
use redial_zenrows::jobs::{
    Error, Job, Jobs, MOST_TASKS, NewBatch, Run, RunStatus, Task, TaskStatus,
};

use super::results::{ResultFlags, Source, Stored};
use super::session::{Ended, MakeFlags, Session, WaitLimit, after_making, print, print_all};
use crate::bulk;
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::pages::{Output, ZenRowsFlags};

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
                let (jobs, unfinished) = (jobs()?, [TaskStatus::Failed, TaskStatus::Pending]);
                let made = jobs
                    .batch(&job.id)
                    .rerun(if full { &[] } else { &unfinished }, Some(&make.idempotency_key))
                    .await;
                started(session, &jobs, made, &make).await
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
    new.idempotency_key = Some(args.make.idempotency_key.clone());
    new.check(&Task::new("http://localhost"))?;
    let rows = read(&args.input, args.column.as_deref());
    let lines = add_rows(
        &mut new,
        rows.map_err(Usage::io(format!("read --input {}", args.input.display())))?,
    )?;

    let jobs = session.jobs()?;
    let made = jobs.create_batch(&new).await;
    if let Err(Error::Api(error, _)) = &made {
        let rejected = error.invalid_tasks().filter_map(|it| Some((lines.get(it.0)?, it.1)));
        rejected.take(SHOWN_ROWS).for_each(|(line, reason)| note!("line {line}: {reason}"));
    }
    started(session, &jobs, made, &args.make).await
}

/// One row more than a batch takes is enough to refuse the file.
fn read(path: &Path, column: Option<&str>) -> io::Result<Vec<Row<String>>> {
    let advise = || note!("a row's method, headers and body are ignored here");
    let urls = Urls::in_column(bulk::source(path)?, column)?.on_whole_request(advise);
    urls.take(MOST_TASKS + 1).collect()
}

/// Returns the line of each task. A job is all of the file or none of it.
fn add_rows(new: &mut NewBatch, rows: Vec<Row<String>>) -> Result<Vec<u64>, Usage> {
    if let Some(Row { line, .. }) = rows.get(MOST_TASKS) {
        return Err(Usage::new(format!(
            "line {line}: a batch takes at most {MOST_TASKS} URLs; split the file"
        )));
    }
    let (mut lines, mut bad) = (Vec::new(), Vec::new());
    for Row { line, item } in rows {
        let task = item.map(Task::new).map_err(|row| row.problem);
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

async fn started(
    session: &Session,
    jobs: &Jobs,
    made: Result<Job, Error>,
    flags: &MakeFlags,
) -> Ended {
    let job = made.map_err(|error| flags.trouble(error))?;
    if !flags.waiting.is_on() {
        return print(&job);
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
            note!(
                "the run ended early: {}",
                run.failure_reason.clone().unwrap_or(status.to_string())
            );
            Exit::Failed
        }
        _ => Exit::NotServed,
    }
}

async fn results(session: &Session, id: &str, run: Option<String>, flags: &ResultFlags) -> Ended {
    let batch = session.uninterrupted.batch(id).in_run(run.as_deref());
    // Asked first, so that a run that ends during the listing is not taken as whole.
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
        // A rerun gives a task a new page, unless it takes over the old one.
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
            url: row.url,
            content,
            error,
        }))
    });
    let (rows, job) =
        (rows.try_collect().await?, format!("batch {id} {}", run.unwrap_or_default()));
    flags.download(session, Source::Batch(batch), rows, &job, standing).await
}
