//! A run with many URLs.

mod job;
mod tally;

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use redial::CancellationToken;
use redial_bulk::{Ending, Event, Folder, Input, Run, Urls};
use redial_journal::Problem;
use sha2::{Digest, Sha256};

use self::tally::Tally;
use super::args::{Again, BulkFlags};
use super::call::Caller;
use super::record::Record;
use crate::console::{self, Reader, note};
use crate::exit::{Exit, Usage};
use crate::interrupt;
use crate::progress::Progress;

/// `data` is the `--data` flag as given.
pub(super) async fn run(
    caller: Caller,
    data: Option<&str>,
    flags: &BulkFlags,
    wind_down: CancellationToken,
) -> Result<Exit, Usage> {
    let path = flags.input.as_deref().unwrap_or(Path::new("-"));
    let input = read(path).await.map_err(Usage::io(format!("read --input {}", path.display())))?;
    let open = |path| open_folder(path, &describe(&caller, data), flags);
    let folder = flags.out_dir.as_deref().map(open).transpose()?;
    let interrupt = interrupt::on_signal_within(flags.grace.saturating_add(interrupt::TIDYING))?;

    let (start, tally) = (Instant::now(), Arc::new(Mutex::new(Tally::default())));
    let watched = tally.clone();
    let progress = Progress::show(caller.scraper.engine(), move |seconds| {
        watched.lock().map(|tally| tally.progress(seconds)).unwrap_or_default()
    });
    let run = Run::new(caller).concurrency(flags.concurrency).wind_down_on(wind_down);
    let run =
        folder.into_iter().fold(run.interrupt_on(interrupt.clone(), flags.grace), Run::folder);
    let run = flags.again.iter().fold(run, |run, again| match again {
        Again::MaybeServed => run.again(Ending::MaybeServed),
        Again::Failed => run.again(Ending::Failed),
    });
    let summary = run.finish(input, |event| show(event, &tally)).await;
    drop(progress);

    let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
    tally.end(&summary, interrupt.is_cancelled(), flags);
    tally.summarise(start.elapsed().as_secs_f64());
    if flags.out_dir.is_some() && (summary.halt.is_some() || interrupt.is_cancelled()) {
        tally.worsen(Exit::NotServed);
        note!("the same command with --resume goes on from here");
    }
    Ok(tally.exit)
}

async fn read(path: &Path) -> io::Result<Input<String>> {
    let source: Box<dyn Read + Send> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Input::read(|| Urls::new(source)).await
}

fn open_folder(path: &Path, job: &str, flags: &BulkFlags) -> Result<Folder, Usage> {
    let cannot = |why: &dyn std::fmt::Display| {
        Usage::new(format!("cannot use --out-dir {}: {why}", path.display()))
    };
    let mut folder = Folder::open(path, job, flags.resume).map_err(|error| match &error {
        redial_bulk::Error::Journal(error) => Usage::new(match error.problem() {
            Problem::Exists => format!("{error} (see --resume)"),
            Problem::Damaged(_) => {
                format!("{error}; remove that line, and its call may be made again")
            }
            _ => error.to_string(),
        }),
        other => cannot(other),
    })?;
    if flags.sync {
        folder.sync().map_err(|error| cannot(&error))?;
    }
    if flags.resume && !folder.was_resumed() {
        note!("there is no journal in {} yet, so this starts one", path.display());
    }
    if let Some(name) = folder.moved_aside() {
        note!(
            "warning: records.jsonl is not this journal's, or the journal was cut and calls may be made again; that file is now {}",
            name.display()
        );
    }
    Ok(folder)
}

/// Counts an event and prints its record. It breaks once nobody reads them.
fn show(event: Event<'_, Record>, tally: &Mutex<Tally>) -> ControlFlow<()> {
    // The progress line takes this lock too, so it is never held while printing.
    let tally = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    tally().count(&event);
    let json = match event {
        Event::Called { json, .. } | Event::Skipped { json: Some(json), .. } => json,
        Event::BadRow { line, row, json } => {
            note!("line {line}: {}", row.problem);
            json
        }
        Event::Unreadable(error) => {
            note!("cannot read the rest of --input: {error}");
            return ControlFlow::Continue(());
        }
        _ => return ControlFlow::Continue(()),
    };
    match console::print([json, "\n"].concat().as_bytes()) {
        Ok(Reader::Present) => return ControlFlow::Continue(()),
        Ok(Reader::Gone) => {}
        Err(error) => {
            note!("cannot write to stdout: {error}");
            tally().worsen(Exit::Failed);
        }
    }
    ControlFlow::Break(())
}

/// What makes two runs the same job. Headers do not, so that a token may be renewed in between.
/// Journals hold a hash of this text, so it must stay as it is.
fn describe(caller: &Caller, data: Option<&str>) -> String {
    let job = &caller.job;
    let file =
        data.and_then(|data| data.strip_prefix('@')).map(Path::new).filter(|path| path.is_file());
    let data = file.and_then(|path| hash_of(path).ok()).or(data.map(str::to_owned));
    let params: Vec<_> = job.params.iter().collect();
    serde_json::json!([caller.scraper.is_direct(), job.extract, job.method.as_str(), params, data])
        .to_string()
}

fn hash_of(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
