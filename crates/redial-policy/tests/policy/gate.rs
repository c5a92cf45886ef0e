//! The gate's invariants, on the state machine alone, against a server that answers at random.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redial_policy::{Cause, Fate, Gate, Next, Outcome, Policy, Queue, Rank, Signal, Ticket};

use crate::{answer, headers, now};

const BUDGET: Duration = Duration::from_secs(90);

/// The longest that the gate waits of its own accord, which is behind streams that never end.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
enum Step {
    /// Attempts of this rank wait, and up to so many go if they may.
    Offer(Rank, u32),
    /// The nth of those in flight ends.
    End(usize, Reply),
    Pass(Duration),
}

#[derive(Clone, Copy, Debug)]
enum Reply {
    Status(u16),
    Pause(u32),
    Timeout,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let reply = prop_oneof![
        8 => Just(Reply::Status(200)),
        4 => prop::sample::select(vec![429, 503]).prop_map(Reply::Status),
        1 => (1..5_u32).prop_map(Reply::Pause),
        1 => Just(Reply::Timeout),
    ];
    let step = prop_oneof![
        3 => (prop::sample::select(vec![Rank::First, Rank::First, Rank::Retry, Rank::Last]), 1..9_u32)
            .prop_map(|(rank, count)| Step::Offer(rank, count)),
        6 => (any::<usize>(), reply).prop_map(|(nth, reply)| Step::End(nth, reply)),
        3 => (0.0..7.5_f64).prop_map(|power| Step::Pass(Duration::from_micros(10_f64.powf(power) as u64))),
    ];
    prop::collection::vec(step, 0..400)
}

#[derive(Clone, Default)]
struct Driver {
    gate: Gate,
    now: Duration,
    in_flight: Vec<Ticket>,
    /// The slots that every answer states.
    stated: Option<u32>,
    has_heard: bool,
    paused_until: Duration,
}

impl Driver {
    fn after(steps: Vec<Step>, stated: Option<u32>) -> Self {
        let mut driver = Self { stated, ..Self::default() };
        for step in steps {
            match step {
                Step::Offer(rank, count) => (0..count).for_each(|_| _ = driver.offer(rank)),
                Step::End(nth, reply) => driver.end(nth, reply),
                Step::Pass(time) => driver.now += time,
            }
        }
        driver
    }

    /// Sends one if it may go, and checks the invariants that hold at every step.
    fn offer(&mut self, rank: Rank) -> Next {
        let mut queue = Queue::default();
        (queue.first, queue.retry) = (rank == Rank::First, rank == Rank::Retry);
        queue.last = (rank == Rank::Last).then_some(self.now + BUDGET);
        let next = self.gate.next(self.now, queue, BUDGET);
        let stated = self.stated.filter(|_| self.has_heard);
        let is_full = stated.is_some_and(|slots| self.in_flight.len() >= slots as usize);
        match next {
            Next::Send(sent) => {
                assert!(
                    sent == rank
                        && !is_full
                        && self.now + Duration::from_micros(1) >= self.paused_until
                );
                self.in_flight.push(self.gate.sent(self.now, rank));
            }
            Next::Wait(Some(at)) => {
                assert!(self.now <= at && at <= self.now + LONGEST_WAIT, "{at:?}")
            }
            // Only an answer or a timeout ends a wait for a slot, under a stated limit or for a queue.
            Next::Wait(None) => {
                assert!(self.gate.slots().is_some_and(|it| self.in_flight.len() >= it as usize))
            }
            Next::Shut => assert!(self.in_flight.is_empty()),
        }
        next
    }

    fn end(&mut self, nth: usize, reply: Reply) {
        let Some(index) = nth.checked_rem(self.in_flight.len()) else { return };
        let (outcome, signal) = self.judge(reply);
        self.gate.answered(self.now, &self.in_flight.remove(index), &signal);
        self.gate.ended(outcome.fate == Fate::Served);
        match reply {
            Reply::Pause(seconds) => {
                self.paused_until =
                    self.paused_until.max(self.now + Duration::from_secs(seconds.into()))
            }
            Reply::Timeout | Reply::Status(_) => {}
        }
        self.has_heard |= outcome.status.is_some();
    }

    fn judge(&self, reply: Reply) -> (Outcome, Signal) {
        let (policy, slots) = (Policy::standard(), self.stated.map(|it| it.to_string()));
        let stated: Vec<_> = slots.iter().map(|it| ("concurrency-limit", it.as_str())).collect();
        let (outcome, lines) = match reply {
            Reply::Status(status) => (answer(&policy, status, &[]), stated),
            Reply::Pause(seconds) => {
                (answer(&policy, 429, &[("retry-after", &seconds.to_string())]), stated)
            }
            Reply::Timeout => (Outcome::failed(Cause::Timeout), Vec::new()),
        };
        (outcome, policy.signal(&outcome, &headers(&lines), now()))
    }

    fn drain(&mut self, reply: Reply) {
        (0..self.in_flight.len()).for_each(|_| self.end(0, reply));
    }

    /// When each of so many first attempts goes, from now.
    fn departures(&mut self, count: usize) -> Vec<u128> {
        let (start, mut times) = (self.now, Vec::new());
        while times.len() < count {
            match self.offer(Rank::First) {
                Next::Send(_) => times.push((self.now - start).as_millis()),
                Next::Wait(Some(at)) => self.now = at,
                other => panic!("{other:?}"),
            }
        }
        times
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(429),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_keeps_stated_limits_never_sticks_and_stays_finite(steps in steps(), stated in prop::option::of(1..9_u32)) {
        let state = format!("{:?}", Driver::after(steps, stated).gate);
        prop_assert!(!state.contains("inf") && !state.contains("NaN"), "{state}");
    }

    #[test]
    fn refusals_of_attempts_from_before_a_cut_do_not_cut_again(burst in 4..40_usize, late in 1..30_usize, status in prop::sample::select(vec![429, 503])) {
        let mut driver = Driver::default();
        driver.departures(5 + burst + late);
        let mut early = driver.in_flight.split_off(5);
        let late = early.split_off(burst);
        driver.drain(Reply::Status(200));
        driver.in_flight = [early, late.clone()].concat();
        (0..burst).for_each(|_| driver.end(0, Reply::Status(status)));
        driver.departures(1);
        driver.end(late.len(), Reply::Status(200));

        let limits = (driver.gate.rate(), driver.gate.slots());
        prop_assert!(limits.0.is_some());
        driver.drain(Reply::Status(status));
        driver.departures(1);
        driver.drain(Reply::Status(200));
        prop_assert!(driver.gate.rate() >= limits.0 && driver.gate.slots() >= limits.1);
    }

    #[test]
    fn one_late_refusal_at_most_doubles_the_wait_for_a_probe(usual_ms in 500..3000_u64, late_ms in 3000..80_000_u64) {
        let wait_after = |last_ms| {
            let mut driver = Driver::default();
            for ms in [usual_ms; 20].into_iter().chain([last_ms]) {
                driver.in_flight.push(driver.gate.sent(driver.now, Rank::First));
                driver.now += Duration::from_millis(ms);
                driver.end(0, Reply::Status(503));
            }
            driver.in_flight.push(driver.gate.sent(driver.now, Rank::First));
            let Next::Wait(Some(at)) = driver.offer(Rank::First) else { panic!() };
            at - driver.now
        };
        prop_assert!(wait_after(late_ms) <= 2 * wait_after(usual_ms));
    }

    #[test]
    fn after_a_long_time_with_no_refusal_it_is_like_a_new_gate(steps in steps()) {
        let mut driver = Driver::after(steps, None);
        driver.drain(Reply::Status(200));
        driver.now += Duration::from_secs(3600);
        let (times, new) = (driver.departures(100), Driver::default().departures(100));
        prop_assert!(times.iter().zip(&new).all(|(old, new)| *old <= new + 1), "{times:?}");
        prop_assert_eq!((driver.gate.rate(), driver.gate.slots()), (None, None));
    }
}
