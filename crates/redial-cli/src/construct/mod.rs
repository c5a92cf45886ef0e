//! `redial construct`.

mod args;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use redial::Policy;
use redial_sparql::{Error, ErrorKind, Summary};

pub(crate) use self::args::ConstructArgs;
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::interrupt;
use crate::out_file::open_stream;
use crate::progress::Progress;

pub(crate) async fn run(args: ConstructArgs) -> Result<Exit, Usage> {
    let client = args.retry.engine()?.policy(args.retry.apply(Policy::sparql())?);
    let client = client.on_retry(|retry| note!("{retry}")).build()?;
    let target = Target::of(args.out.as_deref())?;
    let harvest = args.harvest(&client, &target)?;

    let (interrupt, start, watched) = (interrupt::on_signal()?, Instant::now(), harvest.clone());
    let progress = Progress::show(&client, move |seconds| {
        let Summary { triples, responses, .. } = watched.progress();
        format!("{triples} triples from {responses} responses, {:.0}/s", triples as f64 / seconds)
    });
    let ended = interrupt.run_until_cancelled(async {
        match &target {
            Target::File(path) => harvest.to_file(path, args.resume).await,
            Target::Device(file) => harvest.to_writer(file.try_clone()?).await,
            Target::Stdout => harvest.to_writer(io::stdout()).await,
        }
    });
    let ended = ended.await;
    drop(progress);

    let exit = match ended {
        Some(Ok(summary)) => return Ok(summarise(&summary, start)),
        Some(Err(error)) => explain(&error)?,
        None => Exit::Interrupted,
    };
    match (harvest.progress(), &target) {
        (Summary { responses: 0, .. }, _) => {}
        (done, Target::File(_)) => note!(
            "{} triples are kept; the same command with --resume goes on from here",
            done.triples
        ),
        (done, _) => note!("the {} triples that were written are not all", done.triples),
    }
    Ok(exit)
}

enum Target {
    File(PathBuf),
    Device(File),
    Stdout,
}

impl Target {
    fn of(out: Option<&Path>) -> Result<Self, Usage> {
        let Some(path) = out.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout);
        };
        let target = match path.canonicalize() {
            _ if let Some(stream) = open_stream(path) => stream.map(Self::Device),
            Ok(existing) => Ok(Self::File(existing)),
            Err(error) if path.to_string_lossy().ends_with(std::path::is_separator) => Err(error),
            Err(_) => std::path::absolute(path).map(Self::File),
        };
        target.map_err(Usage::io(format!("write --out {}", path.display())))
    }
}

fn explain(error: &Error) -> Result<Exit, Usage> {
    if error.kind() == ErrorKind::Usage {
        return Err(Usage::new(error.to_string()));
    }
    note!("{error}");
    Ok(error.report().map_or(Exit::Failed, Exit::of_failure))
}

fn summarise(summary: &Summary, start: Instant) -> Exit {
    let Summary { triples, responses, .. } = summary;
    note!("{triples} triples in {:.1} s: responses {responses}", start.elapsed().as_secs_f64());
    let others = [
        (summary.rows, "rows of the SELECT"),
        (summary.splits, "batches that were too much, and were halved"),
        (summary.skipped_triples, "invalid triples skipped"),
        (summary.skipped_rows, "invalid rows skipped"),
        (
            summary.unproven,
            "warning: responses with no marked end, in which a cut could go unseen (--verify checks them)",
        ),
    ];
    for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
        note!("{what}: {count}");
    }
    Exit::Success
}
