//! Polls a job until it has ended. The engine retries failed polls, so this module does not.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{Error, Jobs};

/// The first pause between polls and the longest, as in ZenRows' clients.
pub(super) type Pace = (Duration, Duration);

pub(super) const JOB: Pace = (Duration::from_secs(2), Duration::from_secs(15));
pub(super) const PREPARATION: Pace = (Duration::from_secs(30), Duration::from_secs(30));

/// How far past a wait's limit its last poll may run.
const LAST_POLL: Duration = Duration::from_secs(5);

/// How long to wait for an earlier call with the same key. Clients give up at about 60 s.
const FIRST_CALL: Duration = Duration::from_secs(45);

impl Jobs {
    /// Repeats a call that creates a job and got no answer. `make` must send the same body and
    /// idempotency key. While the API is still processing the first call, this waits for it.
    pub async fn repeat_making<T, F: Future<Output = Result<T, Error>>>(
        &self,
        make: impl Fn() -> F,
    ) -> Result<T, Error> {
        let ask = || {
            let made = make();
            async { Ok(made.await) }
        };
        let is_over = |made: &Result<T, Error>| {
            !made.as_ref().is_err_and(|it| it.code() == Some("idempotency_key_conflict"))
        };
        self.poll(JOB, Some(FIRST_CALL), ask, is_over).await?
    }

    /// The state for which `is_over` holds, or else the last one seen within `limit`.
    pub(super) async fn poll<T, F: Future<Output = Result<T, Error>>>(
        &self,
        (mut pause, longest): Pace,
        limit: Option<Duration>,
        ask: impl Fn() -> F,
        mut is_over: impl FnMut(&T) -> bool,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let left = || limit.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
        let cancel = self.cancel.clone().unwrap_or_default();
        let mut state = ask().await?;
        while !is_over(&state) && !left().is_zero() {
            // A cancel ends the sleep, and the next poll then fails as cancelled without being sent.
            cancel.run_until_cancelled(sleep(pause.min(left()))).await;
            pause = (pause * 3 / 2).min(longest);
            match timeout(left().saturating_add(LAST_POLL), ask()).await {
                Ok(next) => state = next?,
                Err(_) => break,
            }
        }
        Ok(state)
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::ZenRows;

    async fn seconds_of_polls(limit: Option<u64>, ends_at: u64) -> Vec<u64> {
        let (jobs, start, mut polls) =
            (ZenRows::new("key").unwrap().jobs(), Instant::now(), vec![]);
        let ask = || ready(Ok(start.elapsed().as_secs()));
        let is_over = |now: &u64| {
            polls.push(*now);
            *now >= ends_at
        };
        jobs.poll(JOB, limit.map(Duration::from_secs), ask, is_over).await.unwrap();
        polls
    }

    #[tokio::test(start_paused = true)]
    async fn polls_slow_down_and_the_last_is_at_the_limit() {
        assert_eq!(seconds_of_polls(None, 50).await, [0, 2, 5, 9, 16, 26, 41, 56]);
        assert_eq!(seconds_of_polls(Some(7), 50).await, [0, 2, 5, 7]);
    }
}
