//! The counts of a bulk run, for its progress line, its summary and its exit code.

use std::collections::BTreeMap;

use redial::Fate;
use redial_bulk::{Ending, Event, Halt, Summary};

use crate::console::note;
use crate::exit::Exit;
use crate::pages::args::BulkFlags;
use crate::pages::record::Record;

const FATES: [Fate; 4] = [Fate::Served, Fate::MaybeServed, Fate::Refused, Fate::NotSent];

#[derive(Debug, Default)]
pub(super) struct Tally {
    ok: u64,
    failed: u64,
    fates: [u64; 4],
    requests: usize,
    /// Of every answer, retried or not.
    statuses: BTreeMap<u16, u64>,
    credits: Option<u64>,
    bad_rows: u64,
    saved_earlier: u64,
    unjournalled: u64,
    failed_earlier: u64,
    unknown_earlier: u64,
    /// The error of the last call that ended since its server's limit resets too late.
    reset: Option<String>,
    pub(super) exit: Exit,
}

impl Tally {
    pub(super) fn count(&mut self, event: &Event<'_, Record>) {
        match event {
            Event::Called { record, .. } => self.call(record),
            Event::Skipped { ending, unjournalled, .. } => {
                self.unjournalled += u64::from(*unjournalled);
                self.earlier(*ending);
            }
            Event::BadRow { .. } => {
                self.bad_rows += 1;
                self.worsen(Exit::Failed);
            }
            _ => self.worsen(Exit::Failed),
        }
    }

    fn call(&mut self, record: &Record) {
        *(if record.ok { &mut self.ok } else { &mut self.failed }) += 1;
        self.fates[record.fate as usize] += 1;
        self.requests += record.attempts.len();
        for status in record.attempts.iter().filter_map(|attempt| attempt.status) {
            *self.statuses.entry(status.as_u16()).or_default() += 1;
        }
        if let Some(credits) = record.credits {
            self.credits = Some(self.credits.unwrap_or(0).saturating_add(credits));
        }
        if record.awaits_reset {
            self.reset.clone_from(&record.error);
        }
        self.worsen(record.exit);
    }

    fn earlier(&mut self, ending: Ending) {
        let (count, exit) = match ending {
            Ending::Saved => (&mut self.saved_earlier, Exit::Success),
            Ending::Failed => (&mut self.failed_earlier, Exit::Failed),
            Ending::MaybeServed => (&mut self.unknown_earlier, Exit::MaybeServed),
        };
        *count += 1;
        self.worsen(exit);
    }

    /// Says why the run ended early, if it did.
    pub(super) fn end(&mut self, summary: &Summary, interrupted: bool, flags: &BulkFlags) {
        match summary.halt.as_deref() {
            None => {}
            Some(Halt::Job(why)) => self.stopped(why),
            Some(Halt::Folder(error)) => {
                self.stopped(&format!("--out-dir cannot be written: {error}"))
            }
            Some(Halt::InTheWay(file)) => self.stopped(&format!(
                "{} is from an earlier run whose journal is gone; move such files away, or resume if it was the same job",
                file.display()
            )),
            Some(_) => note!("the run was stopped early, since stdout takes no more records"),
        }
        if let Some(error) = &self.reset {
            note!("{error}");
        }
        if interrupted {
            self.worsen(Exit::Interrupted);
        }
        if summary.abandoned > 0 {
            let (count, grace) = (summary.abandoned, humantime::format_duration(flags.grace));
            note!(
                "requests that were abandoned in flight after {grace} (--grace gives them longer): {count}"
            );
        }
    }

    fn stopped(&mut self, why: &str) {
        note!("the run was stopped: {why}");
        self.worsen(Exit::Failed);
    }

    pub(super) fn worsen(&mut self, exit: Exit) {
        self.exit = self.exit.max(exit);
    }

    pub(super) fn progress(&self, seconds: f64) -> String {
        let rate = (self.ok + self.failed) as f64 / seconds;
        format!(
            "{} done, {} failed, {rate:.1}/s",
            self.ok + self.saved_earlier,
            self.failed + self.bad_rows
        )
    }

    pub(super) fn summarise(&self, seconds: f64) {
        let Self { ok, failed, requests, .. } = self;
        let statuses: Vec<_> =
            self.statuses.iter().map(|(status, count)| format!("{status} ({count})")).collect();
        if !statuses.is_empty() {
            note!("answers by status: {}", statuses.join(", "));
        }
        let fates = FATES.iter().filter(|fate| self.fates[**fate as usize] > 0);
        let fates: String =
            fates.map(|fate| format!(", {fate} {}", self.fates[*fate as usize])).collect();
        let credits =
            self.credits.map(|credits| format!(", credits {credits}")).unwrap_or_default();
        note!("{ok} ok and {failed} failed in {seconds:.1} s: requests {requests}{fates}{credits}");

        let others = [
            (self.bad_rows, "bad rows"),
            (self.saved_earlier, "saved by an earlier run"),
            (
                self.unjournalled,
                "warning: of those, known only by their files, since the journal was cut or removed (remove a file to fetch it again)",
            ),
            (self.failed_earlier, "failed in an earlier run (--again failed sends them)"),
            (
                self.unknown_earlier,
                "maybe served in an earlier run (--again maybe-served sends them)",
            ),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            note!("{what}: {count}");
        }
    }
}
