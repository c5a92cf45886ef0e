//! The `redial` binary, run as a user runs it.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod bulk;
mod construct;
mod crashes;
mod credentials;
mod dead_keys;
mod direct;
mod downloads;
mod edited_rows;
mod files;
mod local_fleet;
mod mcp;
mod paid_answers;
mod policies;
mod promises;
mod proxy;
mod replay;
mod resume;
mod robots;
mod secrets;
mod send;
mod served;
mod spend;
mod stopping;
mod team;
mod usage;
mod zenrows;
mod zenrows_jobs;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use redial_testkit::{Server, closed_port};
use serde_json::Value;

/// The binary with no key, no proxy, and an API address at which nothing listens.
fn redial(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redial"));
    command.args(args).env("ZENROWS_API_BASE", closed_port()).env("NO_PROXY", "*");
    command
        .env_remove("ZENROWS_API_KEY")
        .env_remove("ZENROWS_FETCH_RETRIES")
        .env_remove("REDIAL_CONFIG")
        .env_remove("REDIAL_FLEET");
    for product in ["BATCH_API_BASE", "BATCH_BASE_URL", "CRAWL_API_BASE", "EXTRACT_API_BASE"] {
        command.env_remove(format!("ZENROWS_{product}"));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// `redial fetch --direct URL`, with the shortest back-off.
fn fetch(url: &str, args: &[&str]) -> Command {
    redial(&[&["fetch", "--direct", url, "--retry-max-wait", "1ms"], args].concat())
}

/// `redial fetch --direct --input -`, with the shortest back-off.
fn bulk(args: &[&str]) -> Command {
    redial(&[&["fetch", "--direct", "--input", "-", "--retry-max-wait", "1ms"], args].concat())
}

/// One line for each of these paths on `server`.
fn list(server: &Server, paths: &[&str]) -> Vec<u8> {
    paths.iter().flat_map(|path| (server.url(path) + "\n").into_bytes()).collect()
}

/// The binary with a key for `api`.
fn with_key(api: &Server, args: &[&str]) -> Command {
    let mut command = redial(args);
    command.env("ZENROWS_API_KEY", " CANARY\r\n").env("ZENROWS_API_BASE", api.url("/v1"));
    command
}

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().unwrap_or(-1);
        Self { code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    fn json(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The records of a bulk run, in the order of the input.
    fn records(&self) -> Vec<Value> {
        let mut records: Vec<Value> =
            self.stdout.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        records.sort_by_key(|record| record["line"].as_u64());
        records
    }
}

trait Runs {
    fn run_with(&mut self, stdin: &[u8]) -> Run;

    fn run(&mut self) -> Run {
        self.run_with(b"")
    }
}

impl Runs for Command {
    fn run_with(&mut self, stdin: &[u8]) -> Run {
        let mut child = self.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(stdin);
        Run::of(child)
    }
}

/// `command` after a shell has set its `limits`.
fn limited(limits: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{limits}; exec "$@""#), "sh"]).env("NO_PROXY", "*");
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
fn the_demo_shows_each_attempt_and_charges_once() {
    let run = redial(&["demo"]).env("HTTP_PROXY", closed_port()).env("NO_PROXY", "").run();
    assert_eq!(run.code, 0);
    let parts = [
        "429 Too Many Requests    refused",
        "403 Forbidden            refused",
        "(retry-after)",
        "would fail in the same way",
        "maybe-served",
        "API made: 1",
        " 5 of 12 served",
        "5/s   12 of 12 served",
    ];
    for part in parts {
        assert!(run.stdout.contains(part), "{part} in {}", run.stdout);
    }
    let lost = run.stdout.lines().find_map(|line| line.trim().strip_prefix("calls lost")).unwrap();
    let lost: Vec<u32> = lost.split_whitespace().map(|count| count.parse().unwrap()).collect();
    assert!(lost[0] > lost[1], "{}", run.stdout);
}

#[test]
fn completions_name_the_flags() {
    assert!(redial(&["completions", "bash"]).run().stdout.contains("--retry-budget"));
}
