use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use redial_testkit::{Hit, Reply, Server};
use serde_json::Value;
use tempfile::tempdir;

use super::{CRASHED, at_every_point, run};
use crate::{redial, with_key};

const JOBS: [&str; 5] = [
    "fetch --direct --data order",
    "fetch --direct -X PUT --data order --sync",
    "fetch --direct",
    "fetch",
    "extract",
];

/// What the server knows of one URL.
#[derive(Debug, Default)]
struct Account {
    hits: u64,
    /// The requests for which it did the work.
    charges: usize,
    /// The bodies that it sent whole.
    bodies: BTreeSet<String>,
}

type Accounts = Arc<Mutex<HashMap<String, Account>>>;

/// Answers by the seed, the URL and how often it was asked for, so that each run meets the same.
fn answer(seed: u64, hit: &Hit, accounts: &Accounts) -> Reply {
    let (zenrows, url) = hit.param("url").map_or((false, hit.path().into()), |url| (true, url));
    let row = url.rsplit('/').next().unwrap();
    let mut accounts = accounts.lock().unwrap();
    let account = accounts.entry(row.to_owned()).or_default();
    account.hits += 1;
    let mut random = Rng::with_seed(seed << 16 | row.parse::<u64>().unwrap() << 8 | account.hits);
    let body = format!("\"{row} {}\"", account.hits);

    let (reply, is_charged) = match random.u8(0..10) {
        _ if hit.param("extract").is_some() && random.bool() => {
            (Reply::zenrows_error(403, "REQS007"), false)
        }
        0 | 1 => (Reply::status(503).retry_after("0"), false),
        2 => (Reply::close(), true),
        3 => (Reply::ok(&body).cut_after(2), true),
        4 => (Reply::status(404), true),
        5 if zenrows => (Reply::zenrows_error(402, "AUTH004"), false),
        5 => (Reply::redirect(307, &format!("{url}?moved")), false),
        6 | 7 if hit.method != "GET" => (Reply::redirect(303, &format!("/result/{row}")), true),
        _ => {
            account.bodies.insert(body.clone());
            (Reply::ok(body), true)
        }
    };
    account.charges += usize::from(is_charged && !url.starts_with("/result"));
    reply
}

fn pages(folder: &Path) -> BTreeSet<PathBuf> {
    let names = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    names.filter(|path| path.extension().is_some_and(|it| it == "bin" || it == "json")).collect()
}

fn check(seed: u64, point: u32) -> bool {
    let (folder, accounts) = (tempdir().unwrap(), Accounts::default());
    let shared = accounts.clone();
    let server = Server::answering(move |hit| answer(seed, hit, &shared));
    let rows = ["1", "2", "1"];
    let input = rows.map(|row| server.url(&format!("/{row}\n"))).concat();
    let job = JOBS[seed as usize % JOBS.len()];
    let go = |crash_at| {
        let args = format!("{job} -i - -c 1 --resume --resend never --no-gate --retries 1");
        let args: Vec<_> = args.split(' ').collect();
        let mut command =
            if job.contains("--direct") { redial(&args) } else { with_key(&server, &args) };
        run(command.arg("--out-dir").arg(folder.path()), &input, crash_at)
    };

    let has_crashed = go(Some(point)).code == CRASHED;
    let saved_before = pages(folder.path());
    // Spent credits stop a run, and some seeds spend them more than once.
    let last = (0..8).map(|_| go(None)).find(|run| !run.stderr.contains("was stopped")).unwrap();

    let records = fs::read_to_string(folder.path().join("records.jsonl")).unwrap();
    let accounts = accounts.lock().unwrap();
    let context = format!("seed {seed} ({job}), point {point}: {accounts:?}\n{records}{last:?}");
    let mut records: Vec<Value> =
        records.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    records.sort_by_key(|record| record["line"].as_u64());
    assert_eq!(records.iter().map(|it| &it["line"]).collect::<Vec<_>>(), [1, 2, 3], "{context}");

    let (mut named, mut doubted_in_vain) = (BTreeSet::new(), 0);
    for row in ["1", "2"] {
        let (nothing, own) =
            (Account::default(), records.iter().zip(rows).filter(|it| it.1 == row));
        let (account, own) =
            (accounts.get(row).unwrap_or(&nothing), own.map(|it| it.0).collect::<Vec<_>>());
        let count = |is: fn(&Value) -> bool| own.iter().filter(|record| is(record)).count();
        let is_free =
            |record: &Value| record["fate"] == "refused" && record["worst_fate"].is_null();
        let in_doubt =
            count(|record| record["attempts"] == Value::Array(vec![]) && record["ok"] == false);
        let paid = own.len() - count(is_free);
        assert!(account.charges <= paid, "paid twice, or without a word: {context}");
        assert!(account.charges + in_doubt >= paid, "not sent: {context}");
        doubted_in_vain += paid - account.charges;

        let files: Vec<_> =
            own.iter().filter_map(|it| it["file"].as_str()).map(PathBuf::from).collect();
        let read = |file| fs::read_to_string(file).unwrap().trim().to_owned();
        let kept: BTreeSet<_> = files.iter().map(read).collect();
        assert!(kept.is_subset(&account.bodies) && kept.len() == files.len(), "{context}");
        assert!(kept.len() + in_doubt >= account.bodies.len(), "a body is lost: {context}");
        named.extend(files);
    }
    assert!(doubted_in_vain <= 1, "only one request can have been about to leave: {context}");
    assert!(saved_before.is_subset(&named) && pages(folder.path()) == named, "{context}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), named.len() + 2, "{context}");
    has_crashed
}

#[test]
fn nothing_is_paid_for_twice_or_lost_and_each_row_ends_with_one_record() {
    at_every_point(15, check);
}
