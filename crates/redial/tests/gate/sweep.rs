//! The gate's scores over many scenarios, as the tables of `docs/figures.md`.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;

use redial_testkit::Limit;

use crate::draw::{KINDS, of_kind, textbook};
use crate::scenario::Scenario;
use crate::short_runs::{Company, FAMILIES, short_run};
use crate::simulation::Score;

/// The first seed of the scenarios that every release is compared on.
const STANDING: u64 = 1;

/// Work on the gate looks at these runs alone.
const TUNING: u64 = 100_000;

/// Only the means of these are ever printed, so that nothing can be fitted to them.
const UNSEEN: u64 = 1_000_000;

type Groups = BTreeMap<&'static str, Vec<Score>>;

fn run_all(scenarios: impl Iterator<Item = Scenario> + Send) -> Vec<(Scenario, Score)> {
    let (scenarios, runs) = (Mutex::new(scenarios), Mutex::new(Vec::new()));
    let next = || scenarios.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(scenario) = next() {
                    let score = scenario.run();
                    runs.lock().unwrap().push((scenario, score));
                }
            });
        }
    });
    let mut runs = runs.into_inner().unwrap();
    runs.sort_by_key(|(scenario, _)| scenario.seed);
    for (scenario, score) in runs.iter().filter(|(it, _)| (TUNING..UNSEEN).contains(&it.seed)) {
        println!("{score:.3?} {scenario:.3?}");
    }
    runs
}

fn textbook_groups(first_seed: u64, runs: usize) -> Groups {
    let mut groups = Groups::new();
    for (scenario, score) in run_all(textbook(first_seed).take(runs)) {
        let kind = match (scenario.limit, scenario.retry_after) {
            (Limit::Slots(_), false) => "slots",
            (Limit::Slots(_), true) => "slots, with Retry-After",
            (Limit::Bucket(..), false) => "token bucket",
            (Limit::Bucket(..), true) => "token bucket, with Retry-After",
            (_, false) => "window",
            (_, true) => "window, with Retry-After",
        };
        let twist = match (scenario.clients, scenario.later_limit) {
            (2, _) => "with a second client",
            (_, Some(_)) => "with a limit that halves or doubles",
            _ => "with a steady limit",
        };
        ["all", kind, twist].into_iter().for_each(|it| groups.entry(it).or_default().push(score));
    }
    groups
}

fn kind_groups(first_seed: u64, runs: usize) -> Groups {
    let scores = |twist| run_all(of_kind(twist, first_seed).take(runs)).into_iter().map(|it| it.1);
    KINDS.into_iter().map(|(name, twist)| (name, scores(twist).collect())).collect()
}

fn short_runs(company: Company, first_seed: u64, runs: usize) -> Groups {
    let scenarios = |family| (first_seed..).map(move |seed| short_run(family, company, seed));
    let scores = |family| run_all(scenarios(family).take(runs)).into_iter().map(|it| it.1);
    FAMILIES.into_iter().map(|(name, family)| (name, scores(family).collect())).collect()
}

pub(crate) fn mean(scores: &[Score]) -> Score {
    let mean = |part: fn(&Score) -> f64| scores.iter().map(part).sum::<f64>() / scores.len() as f64;
    Score {
        served: mean(|it| it.served),
        requests_per_call: mean(|it| it.requests_per_call),
        time: mean(|it| it.time.max(1.0)),
    }
}

fn row(name: &str, scores: &[Score]) -> String {
    let (runs, Score { served, requests_per_call, time }) = (scores.len(), mean(scores));
    let meeting = scores.iter().filter(|it| it.meets(0.999, 1.2, 1.25)).count() * 100 / runs;
    let served = 100.0 * served;
    format!(
        "| {name} | {runs} | {served:.2} % | {requests_per_call:.2} | {time:.2} | {meeting} % |"
    )
}

/// A row for each family, with a column for each company.
fn print_short_runs(title: &str, first_seed: u64, runs: usize) {
    println!(
        "| {title} | Runs | Alone | Beside a second run | That starts late | Beside a foreign client |"
    );
    println!("|---|---|---|---|---|---|");
    let columns = [Company::Alone, Company::SecondRun, Company::LateRun, Company::Foreign]
        .map(|company| short_runs(company, first_seed, runs));
    for (name, _) in FAMILIES {
        let cells = columns.each_ref().map(|groups| {
            let Score { served, requests_per_call, time } = mean(&groups[name]);
            format!("{:.1} % / {requests_per_call:.2} / {time:.2}", 100.0 * served)
        });
        println!("| {name} | {runs} | {} |", cells.join(" | "));
    }
}

fn print_table(title: &str, groups: Groups) {
    println!(
        "| {title} | Runs | Served | Requests a call | Time | Runs that meet all three aims |"
    );
    println!("|---|---|---|---|---|---|");
    groups.into_iter().for_each(|(name, scores)| println!("{}", row(name, &scores)));
}

#[test]
fn a_slice_of_the_sweep_keeps_its_floor() {
    let is_short = |scenario: &Scenario| scenario.calls <= 1000;
    let kinds =
        KINDS.into_iter().flat_map(|(_, twist)| of_kind(twist, STANDING).filter(is_short).take(2));
    let runs = run_all(textbook(STANDING).filter(is_short).take(40).chain(kinds));
    let score = mean(&runs.into_iter().map(|(_, score)| score).collect::<Vec<_>>());
    assert!(score.meets(0.995, 1.2, 1.25), "{score:?}");
}

#[test]
#[ignore = "a measurement, which bench/run prints"]
fn published() {
    print_table("The standing seeds", textbook_groups(STANDING, 1000));
    print_table("Unseen seeds", textbook_groups(UNSEEN, 1000));
    print_table("Unseen seeds, other kinds", kind_groups(UNSEEN, 100));
    print_short_runs("Unseen seeds, short runs", UNSEEN, 30);
}

#[test]
#[ignore = "a measurement, with every run, for work on the gate"]
fn tuning_textbook() {
    print_table("Textbook", textbook_groups(TUNING, 600));
}

#[test]
#[ignore = "a measurement, with every run, for work on the gate"]
fn tuning_other_kinds() {
    print_table("Other kinds", kind_groups(TUNING, 40));
}

#[test]
#[ignore = "a measurement, with every run, for work on the gate"]
fn tuning_short_runs() {
    print_short_runs("Short runs", TUNING, 10);
}
