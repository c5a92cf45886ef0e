//! The one retry loop.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use redial_policy::{Answer as Received, Decision, Outcome, Progress, Rank};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::silence::send_in_time;
use crate::cancel::{is_cancelled, unless_cancelled};
use crate::failure::Failure;
use crate::gates::{Gates, Slot, Visit};
use crate::retry::Observer;
use crate::target::Target;
use crate::{
    Attempt, CancellationToken, Cause, Fate, Hooks, Policies, Policy, Report, Retry, Stop,
};
use crate::{Response, Streaming, UploadProgress, Verdict, Wait};

mod silence;
#[cfg(test)]
mod tests;

/// How long and how far a response that will be retried is read, so that its connection can be
/// used again.
const RELEASE_TIME: Duration = Duration::from_millis(250);
const RELEASE_BYTES: usize = 64 << 10;

/// How long to wait for the start of a body that the policy wants to see. It can be short, since an
/// error's body arrives with its headers.
const PEEK_TIME: Duration = Duration::from_secs(1);

/// What all calls of one client share.
#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) policies: Policies,
    pub(crate) gates: Arc<Gates>,
    pub(crate) observer: Option<Observer>,
    pub(crate) wind_down: Option<CancellationToken>,
}

/// A request and the means to send it.
pub(crate) trait Exchange {
    /// Puts the request on the wire once, and returns when the response's headers are in.
    async fn send(&mut self, now: Instant) -> Result<Box<Response<Streaming>>, Failure>;

    /// The upload's progress tracker, if the request's body may be slow to send.
    fn progress(&self) -> Option<UploadProgress> {
        None
    }

    /// Reads as much of the body as it takes to know the response's fate.
    async fn inspect(&mut self, _response: &mut Response<Streaming>) -> Verdict {
        Verdict::ByStatus
    }

    async fn is_replayable(&mut self) -> bool;
}

/// One call in progress: its clock, the retries it has spent and its attempts so far.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    engine: &'a Engine,
    pub(crate) hooks: Hooks,
    pub(crate) report: Report,
    pub(crate) spent: Spent,
    /// The engine's shutdown token. It is cleared after a redirect to the result of work that may
    /// have been paid for, so that the result is still fetched.
    wind_down: &'a Option<CancellationToken>,
}

/// What a call has used of its retries and its budget.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    retries: u32,
    /// The refusals that the gate has provoked, whose retries are not counted.
    forgiven: u32,
    /// The retries of attempts that may have been served.
    resends: u32,
    budget_start: Option<Instant>,
}

impl Spent {
    fn counted_retries(&self) -> u32 {
        self.retries.saturating_sub(self.forgiven)
    }
}

/// A response with the slot that it occupies until its body has been read.
pub(crate) type Answer = Result<(Box<Response<Streaming>>, Option<Slot>), Failure>;

impl<'a> Call<'a> {
    pub(crate) fn new(engine: &'a Engine, hooks: Hooks) -> Self {
        let report = Report::never_sent();
        let budget_start = engine.policies.fallback().budget_spans_call().then(Instant::now);
        let spent = Spent { budget_start, ..Spent::default() };
        Self { engine, hooks, report, spent, wind_down: &engine.wind_down }
    }

    /// Makes this call the follow-up of the one that `earlier` reports.
    pub(crate) fn follow(&mut self, earlier: Report) {
        if self.engine.policies.fallback().budget_spans_call() {
            let held = earlier.attempts.first().map_or(Duration::ZERO, |attempt| attempt.held);
            self.spent.budget_start = Instant::now().checked_sub(earlier.elapsed + held);
        }
        self.report = earlier;
        self.report.followed_up();
    }

    /// Records that the last response is a followed redirect. `work` is what the server did for it.
    pub(crate) fn redirected(&mut self, work: Fate) {
        if work >= Fate::MaybeServed {
            self.wind_down = &None;
        }
        self.report.redirected(work);
        self.tell_worst_fate();
    }

    fn add(&mut self, attempt: Attempt, outcome: &Outcome) {
        self.report.add(attempt, outcome);
        self.tell_worst_fate();
    }

    fn tell_worst_fate(&self) {
        if let Some(observer) = &self.hooks.on_worst_fate {
            observer(self.report.worst_fate());
        }
    }

    /// Sends the request until the policy says stop, and returns the last response or failure.
    pub(crate) async fn run(
        &mut self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
    ) -> Answer {
        let mut visit = match Visit::new(&self.engine.gates, target) {
            Ok(visit) => visit,
            Err(too_large) => {
                self.report.stop = Stop::Permanent;
                return Err(too_large.into());
            }
        };
        let mut started = (!self.report.attempts.is_empty()).then(Instant::now);
        let mut due = visit.passed.is_none().then(Instant::now);
        // Kept because it is the call's result if the next attempt cannot start.
        let mut previous: Option<Box<_>> = None;

        let (answer, stop, ended) = loop {
            let turn = match visit.passed.take() {
                Some(slot) => Ok(slot),
                None => {
                    let retry_due = due.filter(|_| previous.is_some());
                    Box::pin(self.wait_for_turn(target.policy, &mut visit, retry_due)).await
                }
            };
            let mut slot =
                match (turn.and_then(|slot| self.may_send().map(|()| slot)), previous.take()) {
                    (Ok(slot), _) => slot,
                    (Err(stop @ Stop::Cancelled), _) => {
                        break (Err(Cause::Cancelled.into()), stop, Instant::now());
                    }
                    (Err(stop), previous) => {
                        self.report.retry_after = Some(visit.pause()).filter(|it| !it.is_zero());
                        let answer = previous.map_or(Err(Cause::Held.into()), |it| *it);
                        break (answer, stop, Instant::now());
                    }
                };

            let sent = Instant::now();
            started.get_or_insert(sent);
            let held = due.map_or(Duration::ZERO, |due| sent - due);
            match &mut self.spent.budget_start {
                Some(start) if !held.is_zero() && visit.is_excused() => *start += held,
                start => _ = start.get_or_insert(sent),
            }
            // Boxed, to keep the futures of the many calls that wait at a gate small.
            let (mut result, outcome) =
                Box::pin(self.attempt(target, exchange, &mut visit, &mut slot, sent)).await;
            let ended = Instant::now();
            let mut progress = self.progress(ended);
            if outcome.fate != Fate::Served {
                self.spent.forgiven = visit.forgive(self.spent.retries);
                progress.retries = self.spent.counted_retries();
                progress.is_singled_out = visit.is_singled_out();
            }
            let decision = self.decide(&outcome, target, exchange.is_replayable().await, progress);

            let Outcome { fate, status, cause, .. } = outcome;
            self.engine.gates.counters.held(held);
            let mut attempt = Attempt { fate, status, cause, held, took: ended - sent, wait: None };
            let wait = match decision {
                Decision::Retry(wait) => wait,
                Decision::Stop(stop) => {
                    self.add(attempt, &outcome);
                    break (result.map(|response| (response, Some(slot))), stop, ended);
                }
            };
            attempt.wait = Some(wait);
            self.spent.retries += 1;
            self.spent.resends += u32::from(fate >= Fate::MaybeServed);
            self.announce(target, &attempt, wait, self.spent.counted_retries().max(1));
            self.add(attempt, &outcome);

            due = Some(Instant::now() + wait.duration);
            if let Ok(response) = &mut result {
                let reading =
                    timeout(RELEASE_TIME.min(wait.duration), response.body.fill(RELEASE_BYTES));
                Box::pin(unless_cancelled(&self.hooks.cancel, Box::pin(reading))).await;
                response.body.release();
            }
            previous = Some(Box::new(result.map(|response| (response, None))));
        };
        self.report.stop = stop;
        self.report.elapsed += started.map_or(Duration::ZERO, |started| ended - started);
        answer
    }

    /// Requests the rest of a body that ended with `cause`, unless the policy or the caller says
    /// stop.
    pub(crate) async fn resume(
        &mut self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
        cause: Cause,
        has_progressed: bool,
    ) -> Option<Answer> {
        if has_progressed {
            self.spent = Spent::default();
        }
        let decision = target.policy.decide_resume(
            has_progressed,
            &self.progress(Instant::now()),
            fastrand::f64(),
        );
        self.run_after(target, exchange, cause, decision, !has_progressed).await
    }

    /// Sends the request again after a body that held no whole answer, if the policy allows that.
    pub(crate) async fn run_again(
        &mut self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
        cause: Cause,
    ) -> Option<Answer> {
        let is_replayable = exchange.is_replayable().await;
        let progress = self.progress(Instant::now());
        let decision = self.decide(&Outcome::failed(cause), target, is_replayable, progress);
        self.run_after(target, exchange, cause, decision, true).await
    }

    async fn run_after(
        &mut self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
        cause: Cause,
        decision: Decision,
        spends_retry: bool,
    ) -> Option<Answer> {
        let wait = match decision {
            Decision::Retry(wait) => wait,
            Decision::Stop(stop) => {
                self.report.flawed(cause, None);
                self.report.stop = stop;
                return None;
            }
        };
        self.spent.retries += u32::from(spends_retry);
        let attempt = self.report.flawed(cause, Some(wait))?;
        self.announce(target, &attempt, wait, self.spent.counted_retries());
        if let Err(stop) = self.unless_stopped(pin!(sleep(wait.duration))).await {
            self.report.stop = stop;
            return None;
        }
        Some(self.run(target, exchange).await)
    }

    /// Waits until a retry is due, and then at the gate.
    async fn wait_for_turn(
        &self,
        policy: &Policy,
        visit: &mut Visit<'_>,
        retry_due: Option<Instant>,
    ) -> Result<Slot, Stop> {
        let waiting = pin!(async {
            let rank = match retry_due {
                None => Rank::First,
                Some(due) => {
                    sleep_until(due).await;
                    visit.rank(self.spent.retries, self.spent.counted_retries())
                }
            };
            let timed = rank != Rank::First || policy.budget_spans_call();
            let start = self.spent.budget_start.filter(|_| timed);
            visit.turn(rank, start.map(|start| start + policy.budget())).await
        });
        self.unless_stopped(waiting).await?
    }

    pub(crate) async fn unless_stopped<T>(
        &self,
        waiting: impl Future<Output = T> + Unpin,
    ) -> Result<T, Stop> {
        let waiting = pin!(unless_cancelled(self.wind_down, waiting));
        unless_cancelled(&self.hooks.cancel, waiting)
            .await
            .ok_or(Stop::Cancelled)?
            .ok_or(Stop::WindingDown)
    }

    /// The final check for a cancel or a shutdown before sending. It also runs the `on_send` hook,
    /// which may itself cancel the call.
    fn may_send(&self) -> Result<(), Stop> {
        if !is_cancelled(&self.hooks.cancel) {
            if is_cancelled(self.wind_down) {
                return Err(Stop::WindingDown);
            }
            if let Some(on_send) = &self.hooks.on_send {
                on_send();
            }
        }
        if is_cancelled(&self.hooks.cancel) {
            self.tell_worst_fate();
            return Err(Stop::Cancelled);
        }
        Ok(())
    }

    /// Sends the request once, and tells the gate what became of it.
    async fn attempt(
        &self,
        target: &Target<'_>,
        exchange: &mut impl Exchange,
        visit: &mut Visit<'_>,
        slot: &mut Slot,
        sent: Instant,
    ) -> (Result<Box<Response<Streaming>>, Failure>, Outcome) {
        let policy = target.policy;
        slot.fate = Some(Fate::MaybeServed);
        let judged = pin!(async {
            let mut response = send_in_time(exchange, target, sent).await?;
            let (took, now) = (sent.elapsed(), SystemTime::now());
            let verdict = exchange.inspect(&mut response).await;
            let wants_body = policy.wants_body(&self.received(target, &response, took, now));
            let (start, lacks_body) = if wants_body {
                Box::pin(peek(&mut response, verdict)).await
            } else {
                Default::default()
            };
            let mut answer = self.received(target, &response, took, now);
            (answer.body, answer.lacks_body) = (&start, lacks_body);
            Ok((policy.judge_answer(&answer, verdict), now, response))
        });
        let judged = unless_cancelled(&self.hooks.cancel, judged).await;
        let judged: Result<_, Failure> = judged.unwrap_or_else(|| Err(Cause::Cancelled.into()));

        let (outcome, now, headers) = match &judged {
            Ok((outcome, now, response)) => (*outcome, *now, &response.headers),
            Err(failure) => (Outcome::failed(failure.cause), SystemTime::now(), &HeaderMap::new()),
        };
        slot.fate = Some(outcome.fate);
        if policy.uses_gate() {
            let signal = policy.signal(&outcome, headers, now).within(target.timeouts);
            visit.answered(slot, &outcome, headers, signal, sent);
        }
        (judged.map(|(.., response)| response), outcome)
    }

    fn received<'r>(
        &self,
        target: &Target<'r>,
        response: &'r Response<Streaming>,
        took: Duration,
        now: SystemTime,
    ) -> Received<'r> {
        let mut answer = Received::new(response.status, &response.headers, now);
        answer.path = target.path;
        answer.safe_method = target.method.is_safe();
        answer.is_resend = self.spent.resends > 0;
        answer.took = took;
        answer
    }

    fn decide(
        &self,
        outcome: &Outcome,
        target: &Target<'_>,
        replayable: bool,
        mut progress: Progress,
    ) -> Decision {
        progress.idempotent = target.idempotent;
        progress.replayable = replayable;
        match target.policy.decide(outcome, &progress, fastrand::f64()) {
            Decision::Retry(_) if is_cancelled(self.wind_down) => Decision::Stop(Stop::WindingDown),
            decision => decision,
        }
    }

    fn progress(&self, now: Instant) -> Progress {
        let mut progress = Progress::new();
        progress.retries = self.spent.counted_retries();
        progress.resends = self.spent.resends;
        progress.elapsed = self.spent.budget_start.map_or(Duration::ZERO, |start| now - start);
        progress
    }

    fn announce(&self, target: &Target<'_>, attempt: &Attempt, wait: Wait, number: u32) {
        let allowed = target.policy.retries();
        let retry = Retry { origin: &target.origin, attempt, number, allowed, wait };
        retry.trace();
        self.engine.gates.counters.retry(wait.duration);
        for Observer(observer) in self.engine.observer.iter().chain(&self.hooks.on_retry) {
            observer(&retry);
        }
    }
}

/// Returns the start of the body, and whether reading it failed or timed out. There is no wait if
/// the inspector has already judged the response as served.
async fn peek(response: &mut Response<Streaming>, verdict: Verdict) -> (Vec<u8>, bool) {
    let is_lacking = verdict != Verdict::Served
        && (timeout(PEEK_TIME, response.body.fill(Received::BODY_BYTES)).await.is_err()
            || response.body.failure().is_some());
    (response.decoded_start(Received::BODY_BYTES).into_owned(), is_lacking)
}
