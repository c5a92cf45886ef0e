//! The loop of a run: rows in, calls under way, records out.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::task::{JoinError, JoinSet};
use tokio::time::interval;

use crate::call::Shared;
use crate::folder::Earlier;
use crate::history::Entry;
use crate::id::{Id, Seen};
use crate::lanes::{Lanes, Task};
use crate::{BadRow, Call, Ending, Event, Folder, Halt, Input, Job, Outcome, Row, Uncalled};

/// How long a site may end no call before a row from far down its list is tried.
const SCOUT_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Running<J: Job, O> {
    pub(crate) job: Arc<J>,
    pub(crate) folder: Option<Folder>,
    pub(crate) again: Vec<Ending>,
    pub(crate) stop_after: Option<u32>,
    pub(crate) accounts_for_all: bool,
    /// Whether every row read so far has or will get a record, unless the run is stopped.
    pub(crate) has_every_record: bool,
    shared: Arc<Shared>,
    seen: Seen,
    first_site: Option<String>,
    lanes: Lanes<J::Item>,
    calls: JoinSet<Ended<J::Record>>,
    observer: O,
}

struct Ended<R> {
    site: String,
    size: usize,
    record: R,
    json: Box<RawValue>,
    has_sent: bool,
}

impl<J: Job, O: FnMut(Event<'_, J::Record>) -> ControlFlow<()>> Running<J, O> {
    pub(crate) fn new(job: J, shared: Arc<Shared>, lanes: Lanes<J::Item>, observer: O) -> Self {
        let (folder, again, stop_after, accounts_for_all, seen, first_site, calls) =
            Default::default();
        let (job, has_every_record) = (job.into(), true);
        Self {
            job,
            folder,
            again,
            stop_after,
            accounts_for_all,
            has_every_record,
            shared,
            seen,
            first_site,
            lanes,
            calls,
            observer,
        }
    }

    pub(crate) async fn call_all(&mut self, Input(rows): &mut Input<J::Item>) {
        let (wind_down, mut clock) = (self.shared.wind_down.clone(), interval(SCOUT_AFTER));
        let mut has_input = true;
        while has_input || !self.calls.is_empty() {
            tokio::select! {
                biased;
                () = wind_down.cancelled() => break,
                Some(ended) = self.calls.join_next() => self.end(ended),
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
        self.lanes.take_backlog().iter().for_each(|task| self.leave_out(task.line, &task.item));
        while let Some(row) = rows.recv().await {
            self.take(row);
        }
    }

    pub(crate) async fn drain(&mut self) {
        while let Some(ended) = self.calls.join_next().await {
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
        let Some((id, earlier)) = self.identify(&item) else {
            return self.reject_named(line, &item, "an earlier row has the same custom_id");
        };
        match earlier {
            Some(Earlier::Journalled(trace))
                if self.again.contains(&trace.ending()) && !self.is_stopping() => {}
            Some(earlier) => return self.skip(id, line, &item, earlier),
            None if self.is_stopping() => return self.leave_out(line, &item),
            None => {}
        }
        let (site, size) = (self.job.site(&item), self.job.size(&item));
        if *self.first_site.get_or_insert_with(|| site.clone()) != site {
            self.shared.has_many_sites.store(true, Relaxed);
        }
        if let Some(task) = self.lanes.offer(&site, Task { id, line, item, size }) {
            self.start(site, task);
        }
    }

    /// The id of a row and what earlier runs did with it, unless its name is taken.
    fn identify(&mut self, item: &J::Item) -> Option<(Id, Option<Earlier>)> {
        let (key, is_named) = (self.job.key(item), self.job.digest(item).is_some());
        let Some(folder) = &mut self.folder else {
            return (!is_named || self.seen.meet(key).1.is_none()).then(Default::default);
        };
        if let Some(former) =
            self.job.former_hash(item).filter(|_| !is_named && folder.was_resumed())
        {
            let (first, repeat) = self.seen.meet(former);
            if let known @ (_, Some(_)) = folder.identify(first, repeat) {
                return Some(known);
            }
        }
        let (first, repeat) = self.seen.meet(key);
        (!is_named || repeat.is_none()).then(|| folder.identify(first, repeat))
    }

    fn is_stopping(&self) -> bool {
        self.shared.wind_down.is_cancelled()
    }

    fn reject(&mut self, line: u64, row: &BadRow) {
        let json = self.record_without_call(line, Uncalled::Bad(row));
        self.add_record(&json);
        self.tell(Event::BadRow { line, row, json: json.get() });
    }

    fn reject_named(&mut self, line: u64, item: &J::Item, problem: &str) {
        self.reject(
            line,
            &BadRow { text: self.job.key(item).to_owned(), problem: problem.to_owned() },
        );
    }

    fn leave_out(&mut self, line: u64, item: &J::Item) {
        let json = self.record_without_call(line, Uncalled::Stopped(item));
        self.add_record(&json);
    }

    fn skip(&mut self, id: Id, line: u64, item: &J::Item, earlier: Earlier) {
        let (ending, unjournalled, record) = match earlier {
            Earlier::InTheWay(file) => return self.shared.halt(Halt::InTheWay(file)),
            Earlier::Found { file, lost } => {
                let record = self.record_without_call(line, Uncalled::Saved(item, &file));
                self.shared.log(&Entry::Ended {
                    id,
                    r#as: Ending::Saved,
                    digest: None,
                    record: &record,
                });
                (Ending::Saved, lost, Some(record))
            }
            Earlier::Journalled(trace) => {
                let earlier = self.folder.as_ref().map(|folder| folder.earlier_record(trace, line));
                match earlier.transpose().map(Option::unwrap_or_default) {
                    Ok((_, Some(digest)))
                        if trace.ending() != Ending::MaybeServed
                            && ![self.job.digest(item), self.job.former_hash(item)]
                                .contains(&Some(&digest)) =>
                    {
                        let problem = "it was edited after it was answered; give it a new custom_id, or undo the edit to get that answer";
                        return self.reject_named(line, item, problem);
                    }
                    Ok((record, _)) => (trace.ending(), false, record),
                    Err(error) => return self.shared.halt(Halt::Folder(error)),
                }
            }
        };
        let doubt = (ending == Ending::MaybeServed)
            .then(|| self.record_without_call(line, Uncalled::MaybeServed(item)));
        record.iter().chain(&doubt).take(1).for_each(|record| self.add_record(record));
        self.tell(Event::Skipped {
            ending,
            unjournalled,
            json: doubt.as_deref().map(RawValue::get),
        });
    }

    fn start(&mut self, site: String, Task { id, line, item, size }: Task<J::Item>) {
        let (job, state, stop_after) = (self.job.clone(), self.lanes.site(&site), self.stop_after);
        let call = Call::new(self.shared.clone(), state.clone(), id, line);
        self.calls.spawn(Box::pin(async move {
            let (record, outcome) = tokio::select! {
                biased;
                why = call.needless() => (job.record_without_call(line, Uncalled::GivenUp(&item, why)), Outcome::Unanswered),
                called = job.call(&item, &call) => called,
            };
            state.count(outcome != Outcome::Ok, stop_after);
            let json = json_of(&record);
            Ended { has_sent: call.end(outcome, &json, job.digest(&item)), site, size, record, json }
        }));
    }

    fn end(&mut self, ended: Result<Ended<J::Record>, JoinError>) {
        let Ended { site, size, record, json, has_sent } =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let is_told = has_sent || !self.is_stopping();
        if is_told || self.accounts_for_all {
            self.add_record(&json);
        }
        if is_told {
            self.tell(Event::Called { record: &record, json: json.get() });
        }
        if let Some(task) = self.lanes.end(&site, size, !self.is_stopping()) {
            self.start(site, task);
        }
    }

    fn record_without_call(&self, line: u64, why: Uncalled<'_, J::Item>) -> Box<RawValue> {
        json_of(&self.job.record_without_call(line, why))
    }

    fn add_record(&mut self, record: &RawValue) {
        if let Some(Err(error)) = self.folder.as_mut().map(|folder| folder.add_record(record)) {
            self.shared.halt(Halt::Folder(error));
        }
    }

    /// Nothing more is paid for once nobody wants the results.
    fn tell(&mut self, event: Event<'_, J::Record>) {
        if (self.observer)(event).is_break() {
            self.shared.halt(Halt::Observer);
        }
    }
}

fn json_of(record: &impl Serialize) -> Box<RawValue> {
    to_raw_value(record).expect("a job's record is a JSON object")
}
