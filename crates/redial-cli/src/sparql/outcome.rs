//! Watches a job, and says how it ended.

use std::time::Instant;

use redial::Client;
use redial_sparql::{Error, ErrorKind, Harvest, Mend, Summary};

use super::flags::Output;
use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::interrupt;
use crate::progress::Progress;

pub(super) const ROUNDED: &str = "warning: responses in which the endpoint has rounded numbers, as Virtuoso does to six digits (STR(?x) or redial dump gives 16)";

pub(super) enum Outcome {
    /// With the seconds that it took.
    Whole(Summary, f64),
    /// The error has been printed already.
    Failed(Exit),
}

/// `progress` is given the seconds so far.
pub(super) async fn watch(
    client: &Client,
    progress: impl Fn(f64) -> String + Clone + Send + Sync + 'static,
    job: impl Future<Output = Result<Summary, Error>>,
) -> Result<Outcome, Usage> {
    let (interrupt, start) = (interrupt::on_signal()?, Instant::now());
    let progress = Progress::show(client, progress);
    let ended = interrupt.run_until_cancelled(job).await;
    drop(progress);
    Ok(match ended {
        Some(Ok(summary)) => Outcome::Whole(summary, start.elapsed().as_secs_f64()),
        Some(Err(error)) => Outcome::Failed(explain(&error)?),
        None => Outcome::Failed(Exit::Interrupted),
    })
}

fn explain(error: &Error) -> Result<Exit, Usage> {
    let flag = |mend: &Mend| match mend {
        Mend::Select => Some("--select"),
        Mend::Verify | Mend::DoNotVerify => Some("--verify"),
        Mend::SkipInvalid => Some("--skip-invalid"),
        Mend::Resume => Some("--resume"),
        Mend::Graph => Some("--graph"),
        _ => None,
    };
    let mut message = error.to_string();
    let flags: Vec<_> = error.mends().iter().filter_map(flag).collect();
    message.extend((!flags.is_empty()).then(|| format!(" (see {})", flags.join(" and "))));
    message.extend(error.mends().contains(&Mend::Dump).then_some(" (see redial dump)"));
    if error.kind() == ErrorKind::Usage {
        return Err(Usage::new(message));
    }
    note!("{message}");
    Ok(error.report().map_or(Exit::Failed, Exit::of_failure))
}

pub(super) fn offer_to_resume(out: &Output, triples: u64) {
    if out.path().is_some_and(Harvest::is_unfinished) && triples > 0 {
        note!("{triples} triples are kept; the same command with --resume goes on from here");
    }
}

/// Tells each count that is not zero.
pub(super) fn tell(counts: &[(u64, &str)]) {
    for (count, what) in counts.iter().filter(|(count, _)| *count > 0) {
        note!("{what}: {count}");
    }
}
