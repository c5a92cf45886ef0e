//! `redial construct`.

mod args;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Instant;

use redial::Policy;
use redial_sparql::{Error, ErrorKind, Harvest, Mend, Summary};

pub(crate) use self::args::ConstructArgs;
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::interrupt;
use crate::out_file::Destination;
use crate::progress::Progress;
use crate::terminal::Escaping;

pub(crate) async fn run(args: ConstructArgs) -> Result<Exit, Usage> {
    let client = args.retry.engine()?.policy(args.retry.apply(Policy::sparql())?);
    let client = client.on_retry(|retry| note!("{retry}")).build()?;
    let open = |path: &Path| {
        Destination::of(path).map_err(Usage::io(format!("write --out {}", path.display())))
    };
    let out = args.out.as_deref().filter(|path| *path != Path::new("-")).map(open).transpose()?;
    let harvest = args.harvest(&client, out.as_ref())?;
    if let Some(Destination::File(path)) = &out
        && args.resume
        && !Harvest::is_unfinished(path)
    {
        note!("there is no unfinished harvest into {}, so this starts anew", path.display());
    }

    let (interrupt, start, watched) = (interrupt::on_signal()?, Instant::now(), harvest.clone());
    let progress = Progress::show(&client, move |seconds| {
        let Summary { triples, responses, .. } = watched.progress();
        format!("{triples} triples from {responses} responses, {:.0}/s", triples as f64 / seconds)
    });
    let ended = interrupt.run_until_cancelled(async {
        match &out {
            Some(Destination::File(path)) => harvest.to_file(path, args.resume).await,
            Some(Destination::Stream(file)) => harvest.to_writer(file.try_clone()?).await,
            None if io::stdout().is_terminal() => {
                harvest.to_writer(Escaping::new(io::stdout())).await
            }
            None => harvest.to_writer(io::stdout()).await,
        }
    });
    let ended = ended.await;
    drop(progress);

    let exit = match ended {
        Some(Ok(summary)) => return Ok(summarise(&summary, start)),
        Some(Err(error)) => explain(&error)?,
        None => Exit::Interrupted,
    };
    match (harvest.progress(), &out) {
        (Summary { responses: 0, .. }, _) => {}
        (done, Some(Destination::File(_))) => note!(
            "{} triples are kept; the same command with --resume goes on from here",
            done.triples
        ),
        (done, _) => note!("the {} triples that were written are not all", done.triples),
    }
    Ok(exit)
}

fn explain(error: &Error) -> Result<Exit, Usage> {
    let flag = |mend: &Mend| match mend {
        Mend::Select => Some("--select"),
        Mend::Verify | Mend::DoNotVerify => Some("--verify"),
        Mend::SkipInvalid => Some("--skip-invalid"),
        Mend::Resume => Some("--resume"),
        _ => None,
    };
    let message = match &error.mends().iter().filter_map(flag).collect::<Vec<_>>()[..] {
        [] => error.to_string(),
        flags => format!("{error} (see {})", flags.join(" and ")),
    };
    if error.kind() == ErrorKind::Usage {
        return Err(Usage::new(message));
    }
    note!("{message}");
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
