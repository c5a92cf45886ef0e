//! The counts of a bulk run, for its progress line, its summary and its exit code.

use std::collections::BTreeMap;
use std::time::Duration;

use redial::http::StatusCode;
use redial::{Attempt, Fate};
use redial_bulk::send::Usage;
use redial_bulk::{Ending, Event, Halt, Summary};

use super::roughly;
use crate::console::note;
use crate::exit::Exit;

/// This many 401s or 403s in a row suggest a bad key or a ban, and not a few private pages.
const DENIALS: u32 = 10;

/// Only this many edited rows are named, since a whole file may have been edited.
const NAMED_EDITS: u64 = 5;

/// A job's record.
pub(crate) trait Counted {
    fn counts(&self) -> Counts<'_>;
}

/// What a call adds to the summary.
pub(crate) struct Counts<'a> {
    pub(crate) ok: bool,
    pub(crate) fate: Fate,
    pub(crate) attempts: &'a [Attempt],
    pub(crate) credits: Option<u64>,
    pub(crate) usage: Option<Usage>,
    pub(crate) is_at_max_tokens: bool,
    /// Whether it was sent under a cap with no maximum of output.
    pub(crate) is_unbounded: bool,
    /// What the user can do about its failure. That of the last call is shown.
    pub(crate) advice: Option<String>,
    pub(crate) exit: Exit,
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    ok: u64,
    failed: u64,
    fates: [u64; 4],
    requests: usize,
    /// The requests that were not the first of their call.
    retries: usize,
    follow_ups: usize,
    /// Counts every response by status, retried or not.
    statuses: BTreeMap<u16, u64>,
    credits: Option<u64>,
    bad_rows: u64,
    saved_earlier: u64,
    unjournalled: u64,
    failed_earlier: u64,
    unknown_earlier: u64,
    edited: u64,
    unkept: u64,
    at_max_tokens: u64,
    maybe_paid_twice: u64,
    pub(super) has_given_up: bool,
    has_unbounded: bool,
    /// Input, output and total tokens.
    tokens: [u64; 3],
    /// Consecutive calls that got 401 or 403. Counting stops once the warning has been given.
    denials: u32,
    advice: Option<String>,
    pub(super) exit: Exit,
}

impl Tally {
    /// Returns a warning, if this event calls for one.
    pub(super) fn count(&mut self, event: &Event<'_, impl Counted>) -> Option<String> {
        match event {
            Event::Called { record, .. } => return self.call(record.counts()),
            Event::Skipped { ending, unjournalled, .. } => {
                self.unjournalled += u64::from(*unjournalled);
                self.earlier(*ending);
            }
            Event::Unkept { record, .. } => {
                self.unkept += 1;
                return self.call(Counts { ok: false, ..record.counts() });
            }
            Event::Edited { line } => {
                self.edited += 1;
                self.worsen(Exit::Failed);
                let warning = format!(
                    "line {line}: it was edited after it was answered, and keeps that answer"
                );
                return (self.edited <= NAMED_EDITS).then_some(warning);
            }
            Event::GivenUp(_) => {
                self.has_given_up = true;
                self.worsen(Exit::Failed);
            }
            Event::BadRow { .. } => {
                self.bad_rows += 1;
                self.worsen(Exit::Failed);
            }
            _ => self.worsen(Exit::Failed),
        }
        None
    }

    fn call(&mut self, record: Counts<'_>) -> Option<String> {
        *(if record.ok { &mut self.ok } else { &mut self.failed }) += 1;
        self.fates[record.fate as usize] += 1;
        self.requests += record.attempts.len();
        for pair in record.attempts.windows(2) {
            *(if pair[0].wait.is_some() { &mut self.retries } else { &mut self.follow_ups }) += 1;
        }
        for status in record.attempts.iter().filter_map(|attempt| attempt.status) {
            *self.statuses.entry(status.as_u16()).or_default() += 1;
        }
        if let Some(credits) = record.credits {
            self.credits = Some(self.credits.unwrap_or(0).saturating_add(credits));
        }
        if let Some(Usage { input_tokens, output_tokens, total_tokens, .. }) = record.usage {
            for (sum, tokens) in
                self.tokens.iter_mut().zip([input_tokens, output_tokens, total_tokens])
            {
                *sum = sum.saturating_add(tokens);
            }
        }
        self.at_max_tokens += u64::from(record.is_at_max_tokens);
        self.maybe_paid_twice += u64::from(record.attempts.windows(2).any(may_have_paid_twice));
        self.advice = record.advice.or(self.advice.take());
        self.worsen(record.exit);
        if record.is_unbounded && !std::mem::replace(&mut self.has_unbounded, true) {
            return Some("a row names no maximum of output, so the cap can be passed by the output of as many answers as --concurrency".into());
        }

        let status = record.attempts.last().filter(|_| self.denials < DENIALS)?.status;
        let is_denied = status.is_some_and(|status| matches!(status.as_u16(), 401 | 403));
        self.denials = if is_denied { self.denials + 1 } else { 0 };
        (self.denials == DENIALS).then(|| {
            format!("{DENIALS} calls in a row got 401 or 403; check the credentials, since sending on may bring a ban (--stop-after says when to give up)")
        })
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

    /// Says why the run ended early, if it did. `flag` names where its journal is.
    pub(super) fn end(
        &mut self,
        summary: &Summary,
        interrupted: bool,
        grace: Option<Duration>,
        flag: &str,
    ) {
        match summary.halt.as_deref() {
            None => {}
            Some(Halt::Job(why)) => self.stopped(why),
            Some(Halt::Paused(why)) => {
                note!("the run was stopped: {why}");
                self.worsen(Exit::NotServed);
            }
            Some(Halt::Folder(error)) => {
                self.stopped(&format!("{flag} cannot be written: {error}"))
            }
            Some(Halt::InTheWay(file)) => self.stopped(&format!(
                "{} is from an earlier run whose journal is gone; move such files away, or resume if it was the same job",
                file.display()
            )),
            Some(_) => {
                note!("the run was stopped early, since stdout takes no more records");
                self.worsen(Exit::Failed);
            }
        }
        self.maybe_paid_twice += summary.resent as u64;
        if let Some(advice) = &self.advice {
            note!("{advice}");
        }
        if interrupted {
            self.worsen(Exit::Interrupted);
        }
        if let count @ 1.. = summary.abandoned {
            let after = grace.map(humantime::format_duration);
            let after = after.map(|grace| format!(" after {grace} (--grace gives them longer)"));
            note!("requests that were abandoned in flight{}: {count}", after.unwrap_or_default());
        }
    }

    fn stopped(&mut self, why: &str) {
        note!("the run was stopped: {why}");
        self.worsen(Exit::Failed);
    }

    pub(super) fn worsen(&mut self, exit: Exit) {
        self.exit = self.exit.max(exit);
    }

    /// `total` is the number of rows in the input.
    pub(super) fn progress(&self, seconds: f64, total: Option<usize>) -> String {
        let rate = (self.ok + self.failed) as f64 / seconds;
        let earlier = self.failed_earlier + self.unknown_earlier + self.edited;
        let failed = self.failed + self.bad_rows + earlier;
        let done = self.ok + self.saved_earlier + failed;
        let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
        let left = total.map(|total| (total as u64).saturating_sub(done) as f64 / rate);
        let left = left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let left = left.map(|time| format!(", {} left", roughly(time))).unwrap_or_default();
        let credits = self.credits.map(|it| format!(", {it} credits")).unwrap_or_default();
        format!("{done}{of} done, {failed} failed, {rate:.1}/s{left}{credits}")
    }

    /// Explains the summary's counts wherever they differ from one served request for each row.
    fn explain(&self) {
        let of = |fate: Fate| self.fates[fate as usize];
        let lines = [
            (self.follow_ups as u64, "requests that followed a redirect or a fallback"),
            (self.retries as u64, "requests that were retries"),
            (of(Fate::NotSent), "rows for which no request reached the server (not-sent)"),
            (
                of(Fate::Refused),
                "rows that the server turned away without doing the work (refused)",
            ),
            (
                of(Fate::MaybeServed),
                "rows with no answer, which may have been charged (maybe-served)",
            ),
        ];
        for (count, what) in lines.into_iter().filter(|(count, _)| *count > 0) {
            note!("{what}: {count}");
        }
    }

    pub(super) fn summarise(&self, seconds: f64) {
        let Self { ok, failed, requests, .. } = self;
        let statuses: Vec<_> =
            self.statuses.iter().map(|(status, count)| format!("{status} ({count})")).collect();
        if !statuses.is_empty() {
            note!("answers by status: {}", statuses.join(", "));
        }
        self.explain();
        let fates = Fate::ALL.iter().rev().filter(|fate| self.fates[**fate as usize] > 0);
        let fates: String =
            fates.map(|fate| format!(", {fate} {}", self.fates[*fate as usize])).collect();
        let credits =
            self.credits.map(|credits| format!(", credits {credits}")).unwrap_or_default();
        note!("{ok} ok and {failed} failed in {seconds:.1} s: requests {requests}{fates}{credits}");

        if let [input, output, total @ 1..=u64::MAX] = self.tokens {
            note!("tokens that the answers state: {input} in, {output} out, {total} in all");
        }

        let others = [
            (self.unkept, "lost, since the journal could not take them, and printed to stdout"),
            (self.at_max_tokens, "answers that were cut off at their maximum of tokens"),
            (self.maybe_paid_twice, "calls that were sent again and may have been paid twice"),
            (self.bad_rows, "bad rows"),
            (self.edited, "edited after their answers, and marked so (--again edited sends them)"),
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

/// Whether an attempt and its retry may both have been charged. Resuming a download does not count.
fn may_have_paid_twice(pair: &[Attempt]) -> bool {
    let is_resent = pair[0].wait.is_some() && pair[0].fate >= Fate::MaybeServed;
    is_resent && pair[1].status != Some(StatusCode::PARTIAL_CONTENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_goes_by_this_runs_calls_alone() {
        let tally = Tally { ok: 18, failed: 2, saved_earlier: 780, ..Tally::default() };
        assert_eq!(
            tally.progress(10.0, Some(1000)),
            "800 of 1000 done, 2 failed, 2.0/s, 1m 40s left"
        );
        assert_eq!(Tally::default().progress(10.0, Some(5)), "0 of 5 done, 0 failed, 0.0/s");
    }
}
