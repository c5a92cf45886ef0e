//! The one retry loop.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use redial_policy::{Decision, Outcome, Progress};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::failure::Failure;
use crate::retry::Observer;
use crate::{Attempt, CancellationToken, Cause, Policy, Report, Retry, Stop, Verdict, Wait};

#[cfg(test)]
mod tests;

/// How long a response that will be retried is read for, so that its connection can be reused.
const RELEASE_TIME: Duration = Duration::from_millis(250);

/// A request's place among those in flight.
pub(crate) type Slot = OwnedSemaphorePermit;

/// What all calls of one client share.
#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) policy: Policy,
    pub(crate) slots: Arc<Semaphore>,
    pub(crate) observer: Option<Observer>,
}

/// A request and the means to send it.
pub(crate) trait Exchange {
    type Response;

    /// Puts the request on the wire once, and returns when the response's headers are in.
    async fn send(&mut self) -> Result<Self::Response, Failure>;

    fn head(response: &Self::Response) -> (StatusCode, &HeaderMap);

    /// Reads as much of the body as it takes to know the response's fate.
    async fn inspect(&mut self, _response: &mut Self::Response) -> Verdict {
        Verdict::ByStatus
    }

    /// Reads ahead in a response that is to be retried. It may be cut short at any point.
    async fn read_ahead(_response: &mut Self::Response) {}

    /// Frees the connection of a response that is to be retried, keeping what was read of it.
    fn release(_response: &mut Self::Response) {}

    async fn is_replayable(&self) -> bool;
}

/// What the engine needs to know of a request.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) origin: String,
    pub(crate) idempotent: bool,
}

/// One call in progress: its clock, the retries it has spent and its attempts so far.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    engine: &'a Engine,
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) observer: Option<Observer>,
    pub(crate) report: Report,
    retries: u32,
    budget_start: Option<Instant>,
}

/// A response with the slot that it occupies until its body has been read.
pub(crate) type Answer<R> = Result<(R, Option<Slot>), Failure>;

impl<'a> Call<'a> {
    pub(crate) fn new(engine: &'a Engine) -> Self {
        let report = Report::never_sent();
        Self { engine, cancel: None, observer: None, report, retries: 0, budget_start: None }
    }

    /// Makes this call the follow-up of the one that `earlier` reports.
    pub(crate) fn follow(&mut self, earlier: Report) {
        if self.engine.policy.follow_up_shares_budget() {
            self.budget_start = Instant::now().checked_sub(earlier.elapsed);
        }
        self.report = earlier;
    }

    /// Sends the request until the policy says stop, and returns the last response or failure.
    pub(crate) async fn run<X: Exchange>(
        &mut self,
        target: &Target,
        exchange: &mut X,
    ) -> Answer<X::Response> {
        let since = (!self.report.attempts.is_empty()).then(Instant::now);
        let mut first_sent = None;
        let (answer, stop) = self.attempt_until_stop(target, exchange, &mut first_sent).await;
        self.report.stop = stop;
        self.report.elapsed += since.or(first_sent).map_or(Duration::ZERO, |start| start.elapsed());
        answer
    }

    async fn attempt_until_stop<X: Exchange>(
        &mut self,
        target: &Target,
        exchange: &mut X,
        first_sent: &mut Option<Instant>,
    ) -> (Answer<X::Response>, Stop) {
        let cancelled = || (Err(Cause::Cancelled.into()), Stop::Cancelled);
        let policy = &self.engine.policy;
        let mut due = Instant::now();
        // Kept because it is the call's result if the next attempt cannot start within the budget.
        let mut previous = None;

        loop {
            let deadline = previous.as_ref().and(self.budget_start).map(|at| at + policy.budget());
            let slot = match self.unless_cancelled(self.take_slot(due, deadline)).await {
                None => return cancelled(),
                Some(Some(slot)) => slot,
                Some(None) => {
                    return (previous.unwrap_or_else(|| cancelled().0), Stop::BudgetSpent);
                }
            };

            let sent = Instant::now();
            first_sent.get_or_insert(sent);
            let budget_start = *self.budget_start.get_or_insert(sent);
            let attempt = self.unless_cancelled(attempt(policy, exchange)).await;
            let (mut result, outcome) = attempt.unwrap_or_else(|| failed(Cause::Cancelled.into()));

            let mut progress = Progress::new();
            progress.retries = self.retries;
            progress.elapsed = budget_start.elapsed();
            progress.idempotent = target.idempotent;
            progress.replayable = exchange.is_replayable().await;
            let decision = policy.decide(&outcome, &progress, fastrand::f64());

            let Outcome { fate, status, cause, .. } = outcome;
            let (held, took) = (sent - due, sent.elapsed());
            let mut attempt = Attempt { fate, status, cause, held, took, wait: None };
            let wait = match decision {
                Decision::Retry(wait) => wait,
                Decision::Stop(stop) => {
                    self.report.attempts.push(attempt);
                    return (result.map(|response| (response, Some(slot))), stop);
                }
            };
            attempt.wait = Some(wait);
            self.retries += 1;
            self.announce(target, &attempt, wait);
            self.report.attempts.push(attempt);

            due = Instant::now() + wait.duration;
            if let Ok(response) = &mut result {
                let reading = timeout(RELEASE_TIME.min(wait.duration), X::read_ahead(response));
                self.unless_cancelled(reading).await;
                X::release(response);
            }
            previous = Some(result.map(|response| (response, None)));
        }
    }

    /// Waits until `due` and then for a free slot, or returns `None` at `deadline`.
    async fn take_slot(&self, due: Instant, deadline: Option<Instant>) -> Option<Slot> {
        let slot = self.engine.slots.clone().acquire_owned();
        let Some(deadline) = deadline else { return slot.await.ok() };
        sleep_until(due).await;
        timeout_at(deadline, slot).await.ok()?.ok()
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        unless_cancelled(self.cancel.as_ref(), work).await
    }

    fn announce(&self, target: &Target, attempt: &Attempt, wait: Wait) {
        let (number, allowed) = (self.retries, self.engine.policy.retries());
        let retry = Retry { origin: &target.origin, attempt, number, allowed, wait };
        retry.trace();
        for Observer(observer) in self.engine.observer.iter().chain(&self.observer) {
            observer(&retry);
        }
    }
}

async fn attempt<X: Exchange>(
    policy: &Policy,
    exchange: &mut X,
) -> (Result<X::Response, Failure>, Outcome) {
    match timeout(policy.timeouts().headers, exchange.send()).await {
        Ok(Ok(mut response)) => {
            let verdict = exchange.inspect(&mut response).await;
            let (status, headers) = X::head(&response);
            let outcome = policy.judge(status, headers, verdict, SystemTime::now());
            (Ok(response), outcome)
        }
        Ok(Err(failure)) => failed(failure),
        Err(_) => failed(Cause::Timeout.into()),
    }
}

fn failed<R>(failure: Failure) -> (Result<R, Failure>, Outcome) {
    let outcome = Outcome::failed(failure.cause);
    (Err(failure), outcome)
}

/// The token is asked first, so that a call which is already cancelled starts nothing.
pub(crate) async fn unless_cancelled<T>(
    token: Option<&CancellationToken>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let cancelled = async {
        match token {
            Some(token) => token.cancelled().await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        () = cancelled => None,
        output = work => Some(output),
    }
}
