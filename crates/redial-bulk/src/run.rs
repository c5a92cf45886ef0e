//! The loop of a run: rows in, calls under way, records out.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use redial::CancellationToken;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{interval, timeout};

use crate::call::Shared;
use crate::folder::Earlier;
use crate::history::Entry;
use crate::id::Id;
use crate::lanes::{Lanes, Task};
use crate::{BadRow, Call, Ending, Folder, Halt, Input, Job, Row, Uncalled};

/// How long a site may end no call before a row from far down its list is tried.
const SCOUT_AFTER: Duration = Duration::from_secs(1);

/// A [`Job`], and how to run it over an [`Input`].
#[derive(Debug)]
#[must_use]
pub struct Run<J> {
    job: J,
    concurrency: usize,
    folder: Option<Folder>,
    again: Vec<Ending>,
    wind_down: CancellationToken,
    interrupt: CancellationToken,
    grace: Duration,
}

/// What a run tells its observer. `json` is a record as one line.
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are described with their variants")]
pub enum Event<'a, R> {
    /// A call has ended with this `record`.
    Called { record: &'a R, json: &'a str },
    /// The row on this `line` cannot be used.
    BadRow { line: u64, row: &'a BadRow, json: &'a str },
    /// A row is not sent, since an earlier run took it to this `ending`. If it is `unjournalled`,
    /// only its file shows that. One that may have been served is reported anew, with `json`.
    Skipped { ending: Ending, unjournalled: bool, json: Option<&'a str> },
    /// The rest of the input cannot be read.
    Unreadable(&'a io::Error),
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Why it was stopped, if it was and not by an interrupt.
    pub halt: Option<Arc<Halt>>,
    /// The calls that were still in flight at the end of an interrupt's grace.
    pub abandoned: usize,
}

impl<J: Job> Run<J> {
    /// A run with no folder, for a client that has 5 requests in flight.
    pub fn new(job: J) -> Self {
        let (folder, again, wind_down, interrupt, grace) = Default::default();
        Self { job, concurrency: 5, folder, again, wind_down, interrupt, grace }
    }

    /// The concurrency of the job's client, from which follows how many calls are started.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Keeps a journal there, and skips what earlier runs may have paid for.
    pub fn folder(self, folder: Folder) -> Self {
        Self { folder: Some(folder), ..self }
    }

    /// Sends the rows that earlier runs took to this ending all the same.
    pub fn again(mut self, ending: Ending) -> Self {
        self.again.push(ending);
        self
    }

    /// The token that the job's client [winds down on](redial::ClientBuilder::wind_down_on). The
    /// run cancels it when it stops early, so that calls which are waiting send nothing more.
    pub fn wind_down_on(self, token: CancellationToken) -> Self {
        Self { wind_down: token, ..self }
    }

    /// Stops when `token` is cancelled. The calls in flight may be paid for already, and get
    /// `grace` to end.
    pub fn interrupt_on(self, token: CancellationToken, grace: Duration) -> Self {
        Self { interrupt: token, grace, ..self }
    }

    /// Goes through the input. An `observer` that breaks stops the run.
    pub async fn finish(
        self,
        input: Input<J::Item>,
        observer: impl FnMut(Event<'_, J::Record>) -> ControlFlow<()>,
    ) -> Summary {
        let Self { job, concurrency, folder, again, wind_down, interrupt, grace } = self;
        let store = folder.as_ref().map(|folder| folder.store.clone());
        let shared = Arc::new(Shared { store, wind_down, ..Shared::default() });
        let mut run = Running {
            job: job.into(),
            shared: shared.clone(),
            folder,
            again,
            lanes: Lanes::new(concurrency),
            calls: JoinSet::new(),
            observer,
        };

        let is_whole = interrupt.run_until_cancelled(run.call_all(input)).await == Some(true);
        let mut abandoned = 0;
        if interrupt.is_cancelled() {
            shared.wind_down.cancel();
            let _ = timeout(grace, run.drain()).await;
            abandoned = run.job.client().stats().gates.iter().map(|gate| gate.in_flight).sum();
            shared.cancel.cancel();
            run.drain().await;
        }
        if let Some(Err(error)) = run.folder.filter(|_| is_whole).map(Folder::finish) {
            shared.halt(Halt::Folder(error));
        }
        Summary { halt: shared.halt.get().cloned(), abandoned }
    }
}

struct Running<J: Job, O> {
    job: Arc<J>,
    shared: Arc<Shared>,
    folder: Option<Folder>,
    again: Vec<Ending>,
    lanes: Lanes<J::Item>,
    calls: JoinSet<Ended<J::Record>>,
    observer: O,
}

struct Ended<R> {
    site: String,
    record: R,
    json: Box<RawValue>,
    has_sent: bool,
}

impl<J: Job, O: FnMut(Event<'_, J::Record>) -> ControlFlow<()>> Running<J, O> {
    /// Returns whether every row has its record.
    async fn call_all(&mut self, Input(mut rows): Input<J::Item>) -> bool {
        let (wind_down, mut clock) = (self.shared.wind_down.clone(), interval(SCOUT_AFTER));
        let (mut has_input, mut is_readable) = (true, true);
        while has_input || !self.calls.is_empty() {
            tokio::select! {
                biased;
                () = wind_down.cancelled() => break,
                Some(ended) = self.calls.join_next() => self.end(ended),
                row = rows.recv(), if has_input && self.lanes.have_room() => match row {
                    Some(Ok(row)) => self.take(row),
                    Some(Err(error)) => {
                        is_readable = false;
                        self.tell(Event::Unreadable(&error));
                    }
                    None => has_input = false,
                },
                _ = clock.tick() => {
                    self.send_scouts();
                    clock.reset();
                }
            }
        }
        self.drain().await;
        is_readable && !wind_down.is_cancelled()
    }

    async fn drain(&mut self) {
        while let Some(ended) = self.calls.join_next().await {
            self.end(ended);
        }
    }

    fn send_scouts(&mut self) {
        if self.job.client().stats().gates.iter().any(|gate| gate.is_probing) {
            self.lanes.scouts().into_iter().for_each(|(site, task)| self.start(site, task));
        }
    }

    fn take(&mut self, Row { line, item }: Row<J::Item>) {
        let item = match item {
            Ok(item) => item,
            Err(row) => {
                let json = self.record_without_call(line, Uncalled::Bad(&row));
                self.add_record(&json);
                return self.tell(Event::BadRow { line, row: &row, json: json.get() });
            }
        };
        let identified = self.folder.as_mut().map(|folder| folder.identify(self.job.key(&item)));
        let (id, earlier) = identified.unwrap_or_default();
        match earlier {
            Some(Earlier::Journalled(trace)) if self.again.contains(&trace.ending()) => {}
            Some(earlier) => return self.skip(id, line, &item, earlier),
            None => {}
        }
        let (site, size) = (self.job.site(&item), self.job.size(&item));
        if let Some(task) = self.lanes.offer(&site, Task { id, line, item, size }) {
            self.start(site, task);
        }
    }

    fn skip(&mut self, id: Id, line: u64, item: &J::Item, earlier: Earlier) {
        let (ending, unjournalled, record) = match earlier {
            Earlier::InTheWay(file) => return self.shared.halt(Halt::InTheWay(file)),
            Earlier::Found { file, lost } => {
                let record = self.record_without_call(line, Uncalled::Saved(item, &file));
                self.shared.log(&Entry::Ended { id, r#as: Ending::Saved, record: &record });
                (Ending::Saved, lost, Some(record))
            }
            Earlier::Journalled(trace) => {
                match self.folder.as_ref().map_or(Ok(None), |it| it.earlier_record(trace, line)) {
                    Ok(record) => (trace.ending(), false, record),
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

    fn start(&mut self, site: String, Task { id, line, item, .. }: Task<J::Item>) {
        let (job, call) = (self.job.clone(), Call::new(self.shared.clone(), id, line));
        self.calls.spawn(Box::pin(async move {
            let (record, outcome) = job.call(&item, &call).await;
            let json = json_of(&record);
            Ended { has_sent: call.end(outcome, &json), site, record, json }
        }));
    }

    fn end(&mut self, ended: Result<Ended<J::Record>, JoinError>) {
        let Ended { site, record, json, has_sent } =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        let is_stopping = self.shared.wind_down.is_cancelled();
        if has_sent || !is_stopping {
            self.add_record(&json);
            self.tell(Event::Called { record: &record, json: json.get() });
        }
        if let Some(task) = self.lanes.end(&site).filter(|_| !is_stopping) {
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
