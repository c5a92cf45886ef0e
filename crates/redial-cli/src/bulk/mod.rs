//! What the commands that make a call for each row have in common.

mod figures;
pub(crate) mod file_name;
mod log;
mod tally;

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use redial::{CancellationToken, Resend};
use redial_bulk::{Ending, Event, Folder, Halt, Input, Job, Run};
use redial_journal::Problem;

pub(crate) use self::figures::{dollars, roughly};
pub(crate) use self::log::note_retry;
use self::tally::Tally;
pub(crate) use self::tally::{Counted, Counts};
use crate::console::{self, Reader, note};
use crate::exit::{Exit, Usage};
use crate::out_file::Destination;
use crate::progress::Progress;
use crate::{interrupt, open_files, values};

/// A command that takes these has an argument group named `journal`, for the flag that keeps one.
#[derive(Debug, Args)]
pub(crate) struct RunFlags {
    /// The most requests in flight at once; the gate finds the server's limit below it
    #[arg(short, long, value_name = "N", value_parser = values::concurrency, default_value = "5")]
    #[arg(allow_negative_numbers = true)]
    concurrency: usize,

    /// Go on with an earlier run, sending only what was not served
    #[arg(long, requires = "journal")]
    pub(crate) resume: bool,

    /// With --resume, also send these again, at the risk of paying twice
    #[arg(
        long,
        value_name = "WHICH",
        value_delimiter = ',',
        requires = "resume",
        ignore_case = true
    )]
    again: Vec<Again>,

    /// Give up on a site after this many failures in a row, and report its other rows as not sent
    #[arg(long, value_name = "N", value_parser = values::positive_count, allow_negative_numbers = true)]
    pub(crate) stop_after: Option<u32>,

    /// Wait for the disk at each step, so that --resume is safe after a loss of power too
    #[arg(long, requires = "journal")]
    sync: bool,

    /// How long requests in flight may go on after Ctrl-C or SIGTERM [default: until they end, or a second signal]
    #[arg(long, value_name = "TIME", value_parser = values::seconds)]
    grace: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Again {
    /// Calls that were in flight when the run ended, or that got no answer
    MaybeServed,
    /// Calls that were answered with an error or a broken body
    Failed,
    /// Rows of `send` that were edited after their answers
    Edited,
}

/// Where a run's results go.
pub(crate) enum Results {
    Stdout,
    /// Records go to stdout too.
    Folder(Folder),
    /// `is_finite` tells that the input ends, so that even a stopped run can leave a whole file.
    File {
        file: Folder,
        is_finite: bool,
    },
}

/// A run's input, and perhaps a second copy with which to check it against the journal first.
pub(crate) struct Rows<T> {
    pub(crate) input: Input<T>,
    pub(crate) copy: Option<Input<T>>,
    /// How many there are, once that is known.
    pub(crate) total: Arc<OnceLock<usize>>,
}

impl<T> Rows<T> {
    /// If `path` is a file, has `count` go through it on a thread of its own, so that no call waits.
    pub(crate) fn counted(
        self,
        path: &Path,
        count: impl FnOnce(File) -> Option<usize> + Send + 'static,
    ) -> Self {
        // On some systems, opening /dev/stdin again shares the first reader's file offset.
        let is_file = path.is_file() && path != Path::new("-") && !path.starts_with("/dev");
        if let Some(Ok(file)) = is_file.then(|| File::open(path)) {
            let total = self.total.clone();
            std::thread::spawn(move || count(file).map(|count| total.set(count)));
        }
        self
    }
}

impl<T> From<Input<T>> for Rows<T> {
    fn from(input: Input<T>) -> Self {
        Self { input, copy: None, total: Arc::default() }
    }
}

/// What a resumed run must agree on.
pub(crate) struct Jobs {
    /// The first is written to a new journal. The others are equivalents that are accepted on
    /// resume.
    pub(crate) names: Vec<String>,
    /// The hint to show if the journal is of another job.
    pub(crate) differ_in: &'static str,
}

/// How [`Folder`] opens a place for results.
type Open = fn(&Path, &str, bool) -> Result<Folder, redial_bulk::Error>;

impl RunFlags {
    /// Flags for free calls, so that a resumed run repeats any call that did not succeed.
    pub(crate) fn of_free_calls(concurrency: usize, resume: bool) -> Self {
        let again = vec![Again::MaybeServed, Again::Failed];
        Self {
            concurrency,
            resume,
            again,
            stop_after: None,
            sync: false,
            grace: Some(Duration::ZERO),
        }
    }

    /// Whether a resumed run refuses an edited input, whose rows might be paid for twice.
    pub(crate) fn is_wary_of_edits(&self) -> bool {
        self.resume && !self.again.contains(&Again::Edited)
    }

    /// `--concurrency`, lowered with a note if the limit on open files requires that.
    pub(crate) fn concurrency(&self) -> usize {
        let concurrency = self.concurrency.min(open_files::most_requests());
        if concurrency < self.concurrency {
            note!(
                "the limit on open files (ulimit -n) leaves room for {concurrency} requests at once"
            );
        }
        concurrency
    }

    /// Opens the journal for the `path` that `flag` names.
    pub(crate) fn open(
        &self,
        flag: &str,
        path: &Path,
        jobs: &Jobs,
        open: Open,
    ) -> Result<Folder, Usage> {
        let cannot = |why: &dyn std::fmt::Display| {
            Usage::new(format!("cannot use {flag} {}: {why}", path.display()))
        };
        let mut opened = open(path, &jobs.names[0], self.resume);
        for former in &jobs.names[1..] {
            if matches!(&opened, Err(redial_bulk::Error::Journal(it)) if matches!(it.problem(), Problem::OtherJob))
            {
                opened = open(path, former, self.resume);
            }
        }
        let mut folder = opened.map_err(|error| match &error {
            redial_bulk::Error::Journal(error) => Usage::new(match error.problem() {
                Problem::Exists => format!("{error} (see --resume)"),
                Problem::OtherJob => format!("{error}; {}", jobs.differ_in),
                Problem::Damaged(_) => {
                    format!("{error}; remove that line, and its call may be made again")
                }
                _ => error.to_string(),
            }),
            other => cannot(other),
        })?;
        if self.sync {
            folder.sync().map_err(|error| cannot(&error))?;
        }
        if self.resume && !folder.was_resumed() {
            note!("there is no journal for {} yet, so this starts one", path.display());
        }
        if let Some(name) = folder.moved_aside() {
            note!(
                "warning: the file of records is not this journal's, or the journal was cut and calls may be made again; that file is now {}",
                name.display()
            );
        }
        Ok(folder)
    }

    /// Like [`open`](Self::open), for the file of `--out`.
    pub(crate) fn open_out(&self, path: &Path, jobs: &Jobs) -> Result<Folder, Usage> {
        match Destination::of(path).map_err(Usage::io(format!("use --out {}", path.display())))? {
            Destination::File(file) => self.open("--out", &file, jobs, Folder::for_file),
            Destination::Stream(_) => Err(Usage::new(
                "--out must be a regular file, since a journal is kept beside it; use > for a pipe",
            )),
        }
    }

    /// `wind_down` is the token that the job's client winds down on.
    pub(crate) async fn run<J: Job<Record: Counted>>(
        &self,
        job: J,
        Rows { input, copy, total }: Rows<J::Item>,
        results: Results,
        wind_down: CancellationToken,
    ) -> Result<Exit, Usage> {
        let [interrupt, abandon] = interrupt::on_two_signals(job.client().clone(), self.grace)?;
        let (start, tally) = (Instant::now(), Arc::new(Mutex::new(Tally::default())));
        let spend = job.spend().cloned().unwrap_or_default();
        let (watched, spent) = (tally.clone(), spend.clone());
        let line = move |seconds| {
            let counts = watched.lock().map(|tally| tally.progress(seconds, total.get().copied()));
            counts.ok().into_iter().chain(figures::spent(&spent)).collect::<Vec<_>>().join(", ")
        };
        let progress = (Progress::show(job.client(), line.clone()), log::keep(line));

        let concurrency = self.concurrency.min(open_files::most_requests());
        let resends =
            (job.client().policy().resend() == Resend::Regardless).then_some(&Again::MaybeServed);
        let run = Run::new(job).concurrency(concurrency).stop_after(self.stop_after);
        let run = run.wind_down_on(wind_down).abandon_on(abandon);
        let run = run.interrupt_on(interrupt.clone(), self.grace.unwrap_or(Duration::MAX));
        let run = self.again.iter().chain(resends).fold(run, |run, again| match again {
            Again::MaybeServed => run.again(Ending::MaybeServed),
            Again::Failed => run.again(Ending::Failed),
            Again::Edited => run.again_edited(),
        });
        let (run, flag) = match results {
            Results::Stdout => (run, None),
            Results::Folder(folder) => (run.folder(folder), Some("--out-dir")),
            Results::File { file, is_finite } => {
                (run.folder(file).account_for_all(is_finite), Some("--out"))
            }
        };
        let observer = |event: Event<'_, _>| show(event, &tally, flag != Some("--out"));
        let summary = match copy {
            Some(copy) => run.finish_unless_in_doubt(copy, input, observer).await,
            None => run.finish(input, observer).await,
        };
        drop(progress);
        if let Some(Halt::InDoubt { unmatched, unknown }) = summary.halt.as_deref() {
            return Err(Usage::new(format!(
                "nothing was sent, since rows may have been edited and would be paid for again: earlier results that match no row of this input: {unmatched}; rows that are new or cannot be read: {unknown}. Undo the change to get those results, or add --again edited to send the new rows"
            )));
        }

        let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
        tally.end(&summary, interrupt.is_cancelled(), self.grace, flag.unwrap_or_default());
        if flag == Some("--out") && summary.unmatched > 0 {
            note!(
                "warning: earlier results that match no row of this input: {}. They are not in --out, but its journal keeps them, and gives them back when their rows are back",
                summary.unmatched
            );
        }
        tally.summarise(start.elapsed().as_secs_f64());
        if let Some(spent) =
            figures::spent(&spend).filter(|_| spend.is_capped() || spend.usd().is_some())
        {
            note!("spent by the job so far: {spent}");
        }
        if flag.is_some()
            && (summary.halt.is_some() || interrupt.is_cancelled() || tally.has_given_up)
        {
            tally.worsen(Exit::NotServed);
            if flag == Some("--out") && !summary.has_records {
                note!("--out was not written, and its journal has the results so far");
            }
            note!("the same command with --resume goes on from here");
        }
        Ok(tally.exit)
    }
}

/// The file of `--input`, or stdin.
pub(crate) fn source(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Counts an event and, if `prints`, prints its record. Breaks if stdout is closed or fails.
fn show(event: Event<'_, impl Counted>, tally: &Mutex<Tally>, prints: bool) -> ControlFlow<()> {
    // The progress line takes this lock too, so it is never held while printing.
    let tally = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    let warning = tally().count(&event);
    warning.into_iter().for_each(|warning| note!("warning: {warning}"));
    let json = match event {
        Event::Called { json, .. } | Event::Skipped { json: Some(json), .. } => json,
        Event::BadRow { line, row, json } => {
            note!("line {line}: {}", row.problem);
            json
        }
        Event::Unkept { json, .. } => {
            if !matches!(console::print([json, "\n"].concat().as_bytes()), Ok(Reader::Present)) {
                note!("{json}");
            }
            return ControlFlow::Continue(());
        }
        Event::GivenUp(why) => {
            note!("stopped sending the rows with this key and model: {why}");
            return ControlFlow::Continue(());
        }
        Event::Unreadable(error) => {
            note!("cannot read the rest of --input: {error}");
            return ControlFlow::Continue(());
        }
        _ => return ControlFlow::Continue(()),
    };
    match if prints {
        console::print([json, "\n"].concat().as_bytes())
    } else {
        Ok(Reader::Present)
    } {
        Ok(Reader::Present) => return ControlFlow::Continue(()),
        Ok(Reader::Gone) => {}
        Err(error) => note!("cannot write to stdout: {error}"),
    }
    ControlFlow::Break(())
}
