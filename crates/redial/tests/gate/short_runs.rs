//! Bulk runs of some 15 seconds against models of the limiters that people deploy. Finding the limit
//! is much of such a run, and rivals finish at different times.

use std::time::Duration;

use fastrand::Rng;
use redial_testkit::Limit;

use crate::draw::{between, seconds};
use crate::scenario::{Quirk, Scenario};

/// The size of a limit, in the terms of each family.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    rate: f64,
    burst: u32,
    quota: u32,
    length: Duration,
    slots: u32,
    penalty: Duration,
}

/// A limit, its quirk, and whether a refusal has a `Retry-After`.
pub(crate) type Family = fn(Size) -> (Limit, Quirk, bool);

pub(crate) const FAMILIES: [(&str, Family); 19] = [
    ("no burst", |it| (Limit::Bucket(it.rate, 1), Quirk::None, false)),
    ("no burst, hinted", |it| (Limit::Bucket(it.rate, 1), Quirk::None, true)),
    ("no burst, hinted exactly", |it| (Limit::Bucket(it.rate, 1), Quirk::StatesExactWait, true)),
    ("bucket", |it| (Limit::Bucket(it.rate, it.burst), Quirk::None, false)),
    ("bucket, hinted", |it| (Limit::Bucket(it.rate, it.burst), Quirk::None, true)),
    ("bucket that delays", |it| (Limit::Bucket(it.rate, it.burst), Quirk::Delays, false)),
    ("slots", |it| (Limit::Slots(it.slots), Quirk::None, false)),
    ("slots with a short queue", |it| {
        (Limit::Slots(it.slots), Quirk::QueuesFor(Duration::from_secs(1)), false)
    }),
    ("sliding counter", |it| (Limit::SlidingCounter(it.quota, it.length), Quirk::None, false)),
    ("sliding counter of refusals too", |it| {
        (Limit::SlidingCounter(it.quota, it.length), Quirk::RefusalsCount, false)
    }),
    ("sliding log", |it| (Limit::SlidingLog(it.quota, it.length), Quirk::None, false)),
    ("sliding log, hinted", |it| (Limit::SlidingLog(it.quota, it.length), Quirk::None, true)),
    ("window", |it| (it.window(), Quirk::None, false)),
    ("window, hinted", |it| (it.window(), Quirk::None, true)),
    ("window, stated in seconds", |it| (it.window(), Quirk::StatesWholeSeconds, true)),
    ("window, stated as a Unix time", |it| (it.window(), Quirk::StatesUnixTime, true)),
    ("window and a block", |it| (it.window(), Quirk::Penalty(it.penalty), false)),
    ("window and a block, hinted", |it| (it.window(), Quirk::Penalty(it.penalty), true)),
    ("window that a refusal restarts", |it| (it.window(), Quirk::RenewedPenalty(it.length), true)),
];

impl Size {
    fn window(self) -> Limit {
        Limit::WindowFromFirst(self.quota, self.length)
    }
}

/// Who else uses the limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Company {
    Alone,
    SecondRun,
    /// A second run that starts when the first has used up the burst.
    LateRun,
    /// A steady client that takes 30 % of the limit.
    Foreign,
}

pub(crate) fn short_run(family: Family, company: Company, seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed);
    let (rate, length) = (between(rng, 12.0, 40.0), between(rng, 1.5, 8.0).round());
    let size = Size {
        rate,
        burst: (rate * between(rng, 0.25, 1.5)) as u32,
        quota: (rate * length) as u32,
        length: Duration::from_secs_f64(length),
        slots: rng.u32(4..=16),
        penalty: Duration::from_secs_f64((length + between(rng, 2.0, 8.0)).round()),
    };
    let (limit, quirk, retry_after) = family(size);
    let mean_work = match limit {
        Limit::Slots(slots) => Duration::from_secs_f64(f64::from(slots) / rate),
        _ => seconds(rng, 0.02, 0.1),
    };
    Scenario {
        seed,
        quirk,
        retry_after,
        mean_work,
        round_trip: Duration::from_millis(rng.u64(1..=4)),
        jitter: Duration::from_millis(rng.u64(1..=3)),
        calls: (rate * between(rng, 12.0, 20.0).max(2.3 * length)) as usize,
        is_bulk: true,
        clients: if matches!(company, Company::SecondRun | Company::LateRun) { 2 } else { 1 },
        lateness: if company == Company::LateRun { seconds(rng, 0.3, 3.0) } else { Duration::ZERO },
        foreign_rate: if company == Company::Foreign { 0.3 * rate } else { 0.0 },
        ..Scenario::new(limit, if retry_after || rng.bool() { 429 } else { 503 }, 0)
    }
}

/// The means of a family over some seeds must be at least this good.
#[track_caller]
fn holds(name: &str, company: Company, requests_per_call: f64, time: f64) {
    let (_, family) = FAMILIES.into_iter().find(|(it, _)| *it == name).unwrap();
    let scores: Vec<_> = (1..=4).map(|seed| short_run(family, company, seed).run()).collect();
    let score = crate::sweep::mean(&scores);
    assert!(score.meets(0.998, requests_per_call, time), "{name}: {score:?}");
}

#[test]
fn a_run_that_another_has_starved_does_not_crawl() {
    holds("no burst", Company::SecondRun, 1.5, 2.0);
    holds("slots", Company::SecondRun, 1.35, 1.5);
    holds("window, hinted", Company::LateRun, 1.2, 1.5);
}

#[test]
fn collisions_with_a_foreign_client_do_not_cut_the_pace_without_end() {
    holds("no burst", Company::Foreign, 1.6, 3.0);
    holds("no burst, hinted", Company::Foreign, 1.6, 10.0);
}

#[test]
fn a_block_is_not_taken_for_a_window() {
    holds("window and a block, hinted", Company::Alone, 1.1, 2.5);
}

#[test]
fn two_runs_do_not_keep_restarting_a_window_for_each_other() {
    holds("window that a refusal restarts", Company::SecondRun, 1.15, 2.0);
    holds("window that a refusal restarts", Company::LateRun, 1.2, 3.0);
}

#[test]
fn a_reset_that_is_rounded_up_costs_neither_time_nor_refusals() {
    holds("window, stated as a Unix time", Company::Alone, 1.01, 1.12);
}

#[test]
fn a_queue_that_refuses_late_is_kept_short() {
    holds("slots with a short queue", Company::Alone, 1.25, 1.2);
}
