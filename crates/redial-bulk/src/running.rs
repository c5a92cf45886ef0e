//! The loop of a run: rows in, calls under way, records out.

use std::ops::ControlFlow;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, interval, sleep};

use crate::account::{Account, Accounts};
use crate::call::{Shared, Trail};
use crate::folder::Earlier;
use crate::history::{Entry, Trace};
use crate::id::Id;
use crate::lanes::{Lanes, SPARE_CALLS, Task};
use crate::past::Past;
use crate::roll::Roll;
use crate::run::Settings;
use crate::{BadRow, Call, Ending, Event, Folder, Halt, Input, Job, Outcome, Row, Uncalled};

/// How long a site may go without finishing a call before a random waiting row is tried.
const SCOUT_AFTER: Duration = Duration::from_secs(1);

/// How long finished calls are batched while [`SPARE_CALLS`] wait for a slot. Waking this loop and
/// a worker for each one would be a large part of a fast call's cost.
const GATHER: Duration = Duration::from_millis(1);

pub(crate) struct Running<J: Job, O> {
    pub(crate) job: Arc<J>,
    pub(crate) folder: Option<Folder>,
    /// Whether every row read so far has or will get a record, unless the run is stopped.
    pub(crate) has_every_record: bool,
    /// The rows that were sent though an earlier run may have been served for them.
    pub(crate) resent: usize,
    pub(crate) roll: Roll,
    pub(crate) accounts: Accounts,
    settings: Settings,
    shared: Arc<Shared>,
    first_site: Option<String>,
    lanes: Lanes<J::Item>,
    calls: JoinSet<Ended<J::Record>>,
    observer: O,
}

struct Ended<R> {
    site: String,
    account: (u64, Arc<Account>),
    size: usize,
    record: R,
    json: Box<RawValue>,
    outcome: Outcome,
    trail: Trail,
    past: Option<Box<Past>>,
}

impl<J: Job, O: FnMut(Event<'_, J::Record>) -> ControlFlow<()>> Running<J, O> {
    pub(crate) fn new(
        job: J,
        folder: Option<Folder>,
        settings: Settings,
        shared: Arc<Shared>,
        observer: O,
    ) -> Self {
        let lanes = match J::KEEPS_ORDER && settings.concurrency == 1 {
            true => Lanes::in_order(),
            false => Lanes::new(settings.concurrency, settings.stop_after.is_some()),
        };
        Self {
            job: job.into(),
            folder,
            has_every_record: true,
            resent: 0,
            roll: Roll::default(),
            accounts: Accounts::default(),
            settings,
            shared,
            first_site: None,
            lanes,
            calls: JoinSet::new(),
            observer,
        }
    }

    pub(crate) async fn call_all(&mut self, Input(rows): &mut Input<J::Item>) {
        let (wind_down, mut clock) = (self.shared.wind_down.clone(), interval(SCOUT_AFTER));
        let mut has_input = true;
        let (mut gathering, mut is_gathering) = (pin!(sleep(GATHER)), false);
        while has_input || !self.calls.is_empty() {
            tokio::select! {
                biased;
                () = wind_down.cancelled() => break,
                () = &mut gathering, if is_gathering => is_gathering = false,
                Some(ended) = self.calls.join_next(), if !is_gathering => {
                    self.end(ended);
                    if self.calls.len() >= self.settings.concurrency + SPARE_CALLS {
                        self.end_gathered();
                        gathering.as_mut().reset(Instant::now() + GATHER);
                        is_gathering = true;
                    }
                }
                row = rows.recv(), if has_input && self.lanes.have_room() => match row {
                    Some(row) => self.take(row),
                    None => has_input = false,
                },
                _ = clock.tick() => {
                    self.send_scouts();
                    clock.reset();
                }
            }
        }
        self.drain().await;
    }

    /// Gives a record to each row that a stopped run has not got to.
    pub(crate) async fn account_for_rest(&mut self, Input(rows): &mut Input<J::Item>) {
        for Task { line, item, past, .. } in self.lanes.take_backlog() {
            self.leave_out(line, &item, past);
        }
        while let Some(row) = rows.recv().await {
            self.take(row);
        }
    }

    pub(crate) async fn drain(&mut self) {
        while let Some(ended) = self.calls.join_next().await {
            self.end(ended);
        }
    }

    /// Handles a batch of finished calls. It is bounded, since new calls may finish as fast as they
    /// start, which would starve interrupts.
    fn end_gathered(&mut self) {
        for _ in 0..self.calls.len() {
            let Some(ended) = self.calls.try_join_next() else { break };
            self.end(ended);
        }
    }

    fn send_scouts(&mut self) {
        if self.job.client().stats().gates.iter().any(|gate| gate.is_probing) {
            self.lanes.scouts().into_iter().for_each(|(site, task)| self.start(site, task));
        }
    }

    fn take(&mut self, row: std::io::Result<Row<J::Item>>) {
        let (line, item) = match row {
            Ok(Row { line, item: Ok(item) }) => (line, item),
            Ok(Row { line, item: Err(row) }) => return self.reject(line, &row),
            Err(error) => {
                self.has_every_record = false;
                return self.tell(Event::Unreadable(&error));
            }
        };
        let Some((id, earlier)) = self.roll.meet(self.folder.as_ref(), &*self.job, &item) else {
            let text = self.job.key(&item).to_owned();
            return self.reject(
                line,
                &BadRow { text, problem: "an earlier row has the same custom_id".into() },
            );
        };
        let past = match earlier {
            None => None,
            Some(Earlier::InTheWay(file)) => return self.shared.halt(Halt::InTheWay(file)),
            Some(Earlier::Found { file, lost }) => return self.adopt(id, line, &item, &file, lost),
            Some(Earlier::Journalled(traces)) => {
                let hashes = [self.job.digest(&item), self.job.former_hash(&item)];
                let Some(past) = self.past(&traces, line, hashes) else { return };
                if !self.settings.sends_again(&past) || (self.is_stopping() && !past.is_denied) {
                    return self.skip(line, &item, past);
                }
                Some(Box::new(past))
            }
        };
        if self.is_stopping() {
            return self.leave_out(line, &item, past);
        }
        let site = self.job.site(&item);
        if *self.first_site.get_or_insert_with(|| site.clone()) != site {
            self.shared.has_many_sites.store(true, Relaxed);
        }
        let record = past.as_ref().and_then(|past| past.record.as_deref());
        let size = self.job.size(&item) + record.map_or(0, |record| record.get().len());
        if let Some(task) = self.lanes.offer(&site, Task { id, line, item, size, past }) {
            self.start(site, task);
        }
    }

    /// Returns `None`, and stops the run, if the journal cannot be read.
    fn past(&self, traces: &[Trace], line: u64, hashes: [Option<&str>; 2]) -> Option<Past> {
        let past = Past::read(self.shared.store.as_ref()?, traces, line, hashes);
        past.map_err(|error| self.shared.halt(Halt::Folder(error))).ok()
    }

    fn is_stopping(&self) -> bool {
        self.shared.wind_down.is_cancelled()
    }

    /// Reports a bad row. If it was answered before an edit broke it, it keeps that answer.
    fn reject(&mut self, line: u64, row: &BadRow) {
        let json = self.record_without_call(line, Uncalled::Bad(row));
        let key = self.job.key_of_bad(row).filter(|_| self.folder.is_some());
        let answer = match key.and_then(|key| self.roll.peek(self.folder.as_ref()?, key)) {
            Some(Earlier::Journalled(traces)) => self.past(&traces, line, [None; 2]),
            _ => None,
        };
        let answer = answer.filter(|past| past.has_older_answer).and_then(|past| past.record);
        self.add_record(answer.as_deref().unwrap_or(&json));
        self.tell(Event::BadRow { line, row, json: json.get() });
    }

    fn leave_out(&mut self, line: u64, item: &J::Item, past: Option<Box<Past>>) {
        let earlier = past.and_then(|past| past.record);
        self.add_record(
            &earlier.unwrap_or_else(|| self.record_without_call(line, Uncalled::Stopped(item))),
        );
    }

    /// Records as saved a body file from an earlier run, whose journal entry is lost or missing.
    fn adopt(&mut self, id: Id, line: u64, item: &J::Item, file: &Path, has_lost: bool) {
        let record = self.record_without_call(line, Uncalled::Saved(item, file));
        self.shared.log(&Entry::Ended {
            id,
            r#as: Ending::Saved,
            digest: None,
            charge: None,
            record: &record,
        });
        self.add_record(&record);
        self.tell(Event::Skipped { ending: Ending::Saved, unjournalled: has_lost, json: None });
    }

    fn skip(&mut self, line: u64, item: &J::Item, past: Past) {
        let doubt = (past.ending == Ending::MaybeServed)
            .then(|| self.record_without_call(line, Uncalled::MaybeServed(item)));
        if let Some(record) = past.record.as_ref().or(doubt.as_ref()) {
            self.add_record(record);
        }
        self.tell(match past.is_edited {
            true => Event::Edited { line },
            false => Event::Skipped {
                ending: past.ending,
                unjournalled: false,
                json: doubt.as_deref().map(RawValue::get),
            },
        });
    }

    fn start(&mut self, site: String, Task { id, line, item, size, past }: Task<J::Item>) {
        let (job, state, stop_after) =
            (self.job.clone(), self.lanes.site(&site), self.settings.stop_after);
        let name = job.account(&item);
        let account = self.accounts.enter(name);
        let was_denied = past.as_ref().is_some_and(|past| past.is_denied);
        let call =
            Call::new(self.shared.clone(), state.clone(), account.clone(), id, line, was_denied);
        self.calls.spawn(Box::pin(async move {
            let (record, outcome) = tokio::select! {
                biased;
                why = call.needless() => (job.record_without_call(line, Uncalled::GivenUp(&item, why)), Outcome::Unanswered),
                called = job.call(&item, &call) => called,
            };
            state.count(outcome != Outcome::Ok, stop_after);
            let json = json_of(&record);
            let trail = call.end(outcome, &json, job.digest(&item));
            Ended { site, account: (name, account), size, record, json, outcome, trail, past }
        }));
    }

    fn end(&mut self, ended: Result<Ended<J::Record>, JoinError>) {
        let Ended { site, account: (name, account), size, record, json, outcome, trail, past } =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let is_told = trail != Trail::NothingSent || !self.is_stopping();
        let may_be_served = matches!(trail, Trail::Journalled | Trail::Lost);
        let was_in_doubt = past.as_ref().is_some_and(|past| past.ending == Ending::MaybeServed);
        self.resent += usize::from(may_be_served && was_in_doubt);
        if is_told || self.settings.accounts_for_all {
            // A failure never replaces an earlier answer that was paid for.
            let better = past
                .filter(|past| outcome != Outcome::Ok && (past.has_older_answer || !may_be_served));
            self.add_record(better.and_then(|past| past.record).as_deref().unwrap_or(&json));
        }
        let (record, json) = (&record, json.get());
        if is_told {
            self.tell(if trail == Trail::Lost {
                Event::Unkept { record, json }
            } else {
                Event::Called { record, json }
            });
        }
        if let Some(why) = account.news() {
            self.tell(Event::GivenUp(why));
        }
        if let Some(task) = self.lanes.end(&site, size, !self.is_stopping()) {
            self.start(site, task);
        }
        self.accounts.leave(name);
    }

    fn record_without_call(&self, line: u64, why: Uncalled<'_, J::Item>) -> Box<RawValue> {
        json_of(&self.job.record_without_call(line, why))
    }

    fn add_record(&self, record: &RawValue) {
        if let Some(Err(error)) = self.shared.store.as_ref().map(|store| store.add_record(record)) {
            self.shared.cannot_write(error);
        }
    }

    /// Notifies the observer, and stops the run if it wants no more results.
    fn tell(&mut self, event: Event<'_, J::Record>) {
        if (self.observer)(event).is_break() {
            self.shared.halt(Halt::Observer);
        }
    }
}

fn json_of(record: &impl Serialize) -> Box<RawValue> {
    to_raw_value(record).expect("a job's record is a JSON object")
}
