//! The loop of a bulk run: rows in, calls under way, records out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redial::{CancellationToken, Fate, Stop};
use tokio::task::JoinSet;
use tokio::time::{interval, timeout};

use super::Input;
use super::history::{Ending, History};
use super::input::Row;
use super::lanes::Lanes;
use super::names::PageId;
use super::tally::Tally;
use super::worker::Worker;
use crate::console::{self, Reader, note};
use crate::exit::Exit;
use crate::pages::args::{Again, BulkFlags};
use crate::pages::record::Record;
use crate::progress::Progress;

/// How long a site may end no call before a row from far down its list is tried.
const SCOUT_AFTER: Duration = Duration::from_secs(1);

/// How long the calls in flight may take after Ctrl-C. They may be paid for already.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Run<'a> {
    worker: Arc<Worker>,
    history: History,
    flags: &'a BulkFlags,
    lanes: Lanes,
    calls: JoinSet<(String, Record)>,
    tally: Arc<Mutex<Tally>>,
}

impl<'a> Run<'a> {
    pub(super) fn new(worker: Worker, history: History, flags: &'a BulkFlags) -> Self {
        let lanes = Lanes::new(flags.concurrency);
        Self {
            worker: worker.into(),
            history,
            flags,
            lanes,
            calls: JoinSet::new(),
            tally: Arc::default(),
        }
    }

    pub(super) async fn finish(mut self, input: Input, interrupt: CancellationToken) -> Exit {
        let (start, tally) = (Instant::now(), self.tally.clone());
        let progress = Progress::show(self.worker.caller.scraper.engine(), move |seconds| {
            tally.lock().map(|tally| tally.progress(seconds)).unwrap_or_default()
        });
        interrupt.run_until_cancelled(self.call_all(input)).await;
        if interrupt.is_cancelled() {
            self.worker.wind_down.cancel();
            self.tally().worsen(Exit::Interrupted);
            let _ = timeout(GRACE, self.drain()).await;
            self.worker.cancel.cancel();
            self.drain().await;
        }
        drop(progress);

        let mut tally = self.tally();
        if let Some(why) = self.worker.stopped.get() {
            note!("the run was stopped: {why}");
            tally.exit = Exit::Failed;
        }
        tally.summarise(start.elapsed().as_secs_f64());
        if self.worker.folder.is_some() && self.worker.wind_down.is_cancelled() {
            tally.worsen(Exit::NotServed);
            note!("the same command with --resume goes on from here");
        }
        tally.exit
    }

    async fn call_all(&mut self, mut input: Input) {
        let (wind_down, mut clock, mut has_input) =
            (self.worker.wind_down.clone(), interval(SCOUT_AFTER), true);
        while has_input || !self.calls.is_empty() {
            tokio::select! {
                biased;
                () = wind_down.cancelled() => break,
                Some(ended) = self.calls.join_next() => self.end(ended),
                row = input.recv(), if has_input && self.lanes.have_room() => match row {
                    Some(Ok(row)) => self.take(row),
                    Some(Err(error)) => {
                        note!("cannot read the rest of --input: {error}");
                        self.tally().worsen(Exit::Failed);
                    }
                    None => has_input = false,
                },
                _ = clock.tick() => {
                    let gates = self.worker.caller.scraper.engine().stats().gates;
                    if gates.iter().any(|gate| gate.waiting > 0 && gate.in_flight == 0 && gate.pause.is_zero()) {
                        self.lanes.scouts().into_iter().for_each(|(site, row)| self.start(site, row));
                    }
                    clock.reset();
                }
            }
        }
        self.drain().await;
    }

    async fn drain(&mut self) {
        while let Some(ended) = self.calls.join_next().await {
            self.end(ended);
        }
    }

    fn take(&mut self, row: Row) {
        if let Some(problem) = &row.problem {
            note!("line {}: {problem}", row.line);
            self.tally().bad_row();
            return self.print_unsent(&row, Fate::NotSent, Stop::Permanent, problem);
        }
        let again = |which| self.flags.again.contains(&which);
        match self.history.ending(PageId::of(&row.url)) {
            None => self.offer(row),
            Some(Ending::Failed) if again(Again::Failed) => self.offer(row),
            Some(Ending::MaybeServed) if again(Again::MaybeServed) => self.offer(row),
            Some(ending) => {
                self.tally().earlier(ending);
                if ending == Ending::MaybeServed {
                    let why = "an earlier run may have been served; --again maybe-served sends it";
                    self.print_unsent(&row, Fate::MaybeServed, Stop::UnsafeToResend, why);
                }
            }
        }
    }

    fn offer(&mut self, row: Row) {
        let url =
            redial::Url::parse(&row.url).ok().filter(|_| self.worker.caller.scraper.is_direct());
        let site = url.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        if let Some(row) = self.lanes.offer(&site, row) {
            self.start(site, row);
        }
    }

    fn start(&mut self, site: String, row: Row) {
        let call = Box::pin(self.worker.clone().call(row));
        self.calls.spawn(async { (site, call.await) });
    }

    fn end(&mut self, ended: Result<(String, Record), tokio::task::JoinError>) {
        let (site, record) =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let stopping = self.worker.wind_down.is_cancelled();
        if !(stopping && record.attempts.is_empty()) {
            self.tally().call(&record);
            self.print(&record);
        }
        if let Some(row) = self.lanes.end(&site).filter(|_| !stopping) {
            self.start(site, row);
        }
    }

    fn print_unsent(&self, row: &Row, fate: Fate, stop: Stop, why: &str) {
        let mut record = Record::without_attempts(&row.url, fate, stop);
        record.line = Some(row.line);
        record.fail(why);
        self.print(&record);
    }

    /// Nothing more is paid for once nobody reads the results.
    fn print(&self, record: &Record) {
        match console::print(&record.json_line()) {
            Ok(Reader::Present) => return,
            Ok(Reader::Gone) => {}
            Err(error) => {
                note!("cannot write to stdout: {error}");
                self.tally().worsen(Exit::Failed);
            }
        }
        self.worker.wind_down.cancel();
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
