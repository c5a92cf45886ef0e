//! The server of a [`Scenario`], as a state machine that takes the time as an argument.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, UNIX_EPOCH};

use http::response::Builder;
use redial_testkit::{Limit, Limiter};

use crate::scenario::{Call, Quirk, Scenario};

/// Moments, earliest first.
type Times = BinaryHeap<Reverse<Duration>>;

pub(crate) struct Server {
    scenario: Scenario,
    limiters: Vec<Limiter>,
    /// When each request that holds a slot ends.
    working: Times,
    /// How much longer than its work a request holds its slot.
    lag: Duration,
    penalty_ends: Duration,
    /// When the foreign client's next request comes.
    foreign_at: Duration,
    /// When the last request in a queue gets its slot.
    queue_ends: Duration,
    taken: usize,
    pub(crate) requests: usize,
    pub(crate) last_request: Duration,
}

impl Server {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let second =
            if let Quirk::SecondLimit(limit) = scenario.quirk { Some(limit) } else { None };
        Self {
            scenario: scenario.clone(),
            limiters: [scenario.limit].into_iter().chain(second).map(Limiter::new).collect(),
            working: Times::new(),
            lag: Duration::ZERO,
            penalty_ends: Duration::ZERO,
            foreign_at: Duration::from_millis(scenario.seed % 50),
            queue_ends: Duration::ZERO,
            taken: 0,
            requests: 0,
            last_request: Duration::ZERO,
        }
    }

    /// The head of the answer, and how long the server is busy with the request.
    pub(crate) fn receive(&mut self, now: Duration, call: Call) -> (Builder, Duration) {
        (self.requests, self.last_request) = (self.requests + 1, now);
        let Scenario { quirk, status, retry_after, noise, foreign_rate, .. } = self.scenario;
        while foreign_rate > 0.0 && self.foreign_at <= now {
            let _ = self.judge(self.foreign_at, Call::USUAL);
            self.foreign_at += Duration::from_secs_f64(1.0 / foreign_rate);
        }
        // Vendors add their hint to every refusal.
        if fastrand::f64() < noise || (!call.is_servable && self.scenario.vendor.is_none()) {
            return (Builder::new().status(status), Duration::ZERO);
        }
        let verdict = if call.is_servable { self.judge(now, call) } else { Err(Duration::ZERO) };
        let head = self.stated(now);
        let Err(wait) = verdict else { return (head, verdict.unwrap()) };
        let delay = match quirk {
            Quirk::LateRefusals(delay) | Quirk::QueuesFor(delay) => delay,
            _ => Duration::ZERO,
        };
        let seconds = wait.saturating_sub(delay).as_secs_f64().ceil().max(1.0) as u64;
        let head = if retry_after { head.header("retry-after", seconds) } else { head };
        let head = match quirk {
            Quirk::StatesExactWait => head.header("x-retry-in", format!("{}ns", wait.as_nanos())),
            _ => head,
        };
        (head.status(status), delay)
    }

    /// How long the answer takes, or how long the client should stay away.
    fn judge(&mut self, now: Duration, call: Call) -> Result<Duration, Duration> {
        match (self.scenario.quirk, self.scenario.limit) {
            (Quirk::Queues(_), _) => {
                let (at, work) = self.admit_first_chance(now.max(self.queue_ends), call);
                self.queue_ends = at;
                Ok(at - now + work)
            }
            (Quirk::QueuesFor(longest), Limit::Slots(slots)) => {
                let is_full = self.working.len() >= slots as usize;
                if is_full && self.working.peek().is_some_and(|end| end.0 > now + longest) {
                    return Err(Duration::ZERO);
                }
                let (at, work) = self.admit_first_chance(now.max(self.queue_ends), call);
                self.queue_ends = at;
                Ok(at - now + work)
            }
            (Quirk::Delays, Limit::Bucket(rate, _)) => {
                let work = self.admit(now, call)?;
                Ok(work + Duration::from_secs_f64((self.limiters[0].used() - 1.0).max(0.0) / rate))
            }
            (Quirk::RenewedPenalty(_), _) if now < self.penalty_ends => {
                Err(self.punish(now, Duration::ZERO))
            }
            _ if now < self.penalty_ends => Err(self.penalty_ends - now),
            _ => self.admit(now, call).map_err(|wait| self.punish(now, wait)),
        }
    }

    /// When the last request goes if each goes at the first moment that the server would take it.
    pub(crate) fn ideal_time(scenario: &Scenario) -> Duration {
        // A slot is of no use to a client until it has heard that the slot is free.
        let mut server = Self { lag: scenario.round_trip, ..Self::new(scenario) };
        let mut workers: Times = vec![Reverse(Duration::ZERO); scenario.concurrency].into();
        let (mut last, mut last_limited) = (Duration::ZERO, Duration::ZERO);
        for call in scenario.servable() {
            let Reverse(free) = workers.pop().unwrap();
            let from = if call.is_limited { free.max(last_limited) } else { free };
            let (at, work) = server.admit_first_chance(from, call);
            workers.push(Reverse(at + work + scenario.round_trip));
            (last, last_limited) = (last.max(at), if call.is_limited { at } else { last_limited });
        }
        last
    }

    /// When the server takes a call that has waited since `now`, and how long the work takes.
    fn admit_first_chance(&mut self, mut now: Duration, call: Call) -> (Duration, Duration) {
        loop {
            match self.admit(now, call) {
                Ok(work) => return (now, work),
                Err(Duration::ZERO) => now = self.working.peek().unwrap().0,
                Err(wait) => now += wait + Duration::from_nanos(1),
            }
        }
    }

    /// How long the work takes, or how long the client should stay away.
    fn admit(&mut self, now: Duration, call: Call) -> Result<Duration, Duration> {
        let work = self.scenario.work(self.taken + 1);
        if call.is_limited {
            while self.working.peek().is_some_and(|end| end.0 <= now) {
                self.working.pop();
                self.limiters.iter_mut().for_each(Limiter::finish);
            }
            if let Some(limit) =
                self.scenario.later_limit.filter(|_| self.taken >= self.scenario.calls / 2)
            {
                self.limiters[0].limit = limit;
            }
            // One limit is not used up by a request that the other refuses.
            for limiter in &mut self.limiters[1..] {
                limiter.clone().admit(now)?;
            }
            for limiter in &mut self.limiters {
                limiter.admit_costing(now, call.cost.into())?;
            }
            self.working.push(Reverse(now + work + self.lag));
        }
        self.taken += 1;
        Ok(work)
    }

    /// Returns how long the client should stay away after all.
    fn punish(&mut self, now: Duration, wait: Duration) -> Duration {
        match self.scenario.quirk {
            Quirk::RefusalsCount => self.limiters[0].count_refusal(),
            Quirk::Penalty(length) | Quirk::RenewedPenalty(length) => {
                self.penalty_ends = now + length
            }
            _ => {}
        }
        wait.max(self.penalty_ends.saturating_sub(now))
    }

    /// A head with what the server says of its limit.
    fn stated(&self, now: Duration) -> Builder {
        let (head, used) = (Builder::new(), self.limiters[0].used().ceil() as u32);
        let left = self.limiters[0].reset(now).as_secs_f64();
        let counted = |quota: u32| {
            let head = Builder::new().header("x-ratelimit-limit", quota);
            head.header("x-ratelimit-remaining", quota - used)
        };
        match (self.scenario.quirk, self.limiters[0].limit) {
            (Quirk::StatesSlots, Limit::Slots(slots)) => head.header("concurrency-limit", slots),
            (Quirk::StatesQuota, Limit::Window(quota, _)) => {
                counted(quota).header("x-ratelimit-reset-after", format!("{:.3}", left + 0.0005))
            }
            (Quirk::StatesWholeSeconds, Limit::WindowFromFirst(quota, _)) => {
                counted(quota).header("x-ratelimit-reset", left.ceil() as u64)
            }
            (Quirk::StatesUnixTime, Limit::WindowFromFirst(quota, _)) => {
                let clock =
                    now + Duration::from_millis(1_800_000_000_000 + 377 * self.scenario.seed);
                counted(quota)
                    .header("date", httpdate::fmt_http_date(UNIX_EPOCH + clock))
                    .header("x-ratelimit-reset", (clock.as_secs_f64() + left).ceil() as u64)
            }
            (Quirk::StatesTokens(_), Limit::Bucket(rate, size)) => head
                .header("x-ratelimit-limit-tokens", size)
                .header("x-ratelimit-remaining-tokens", size.saturating_sub(used))
                .header(
                    "x-ratelimit-reset-tokens",
                    format!("{:.0}ms", f64::from(used) * 1e3 / rate),
                ),
            _ => head,
        }
    }
}
