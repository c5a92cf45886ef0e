//! Ends the binary between every two of its writes, resumes it, and asks the server what it saw.

mod bulk;
mod harvest;
#[cfg(unix)]
mod mishaps;
mod send;

use std::process::Command;
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use crate::{Run, Runs};

const CRASHED: i32 = 137;

/// Reading the system's certificates would be most of each run's time.
static CERTIFICATES: LazyLock<NamedTempFile> = LazyLock::new(|| {
    let file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(&file, redial_testkit::root_certificate()).unwrap();
    file
});

fn run(command: &mut Command, input: &str, crash_at: Option<u32>) -> Run {
    command.env("SSL_CERT_FILE", CERTIFICATES.path()).env_remove("SSL_CERT_DIR");
    command.envs(crash_at.map(|point| ("REDIAL_CRASH_AT", point.to_string())));
    command.run_with(input.as_bytes())
}

/// Tries each point of each seed. `check` returns whether the run got as far as that point.
fn at_every_point(seeds: u64, check: impl Fn(u64, u32) -> bool + Sync) {
    // The runs mostly sleep, so they overlap.
    std::thread::scope(|scope| {
        for seed in 0..seeds {
            let check = &check;
            scope.spawn(move || {
                let points = (0..).take_while(|point| check(seed, *point)).count();
                assert!(points >= 8, "seed {seed} has only {points} points");
            });
        }
    });
}
