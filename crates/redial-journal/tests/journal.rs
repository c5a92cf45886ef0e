//! Opening a log after everything that can happen to one.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

use std::fs;
use std::path::Path;

use redial_journal::{Journal, Kind};
use tempfile::NamedTempFile;

const KIND: Kind = Kind { name: "numbers", version: 1 };

fn open(path: &Path, job: &str, resume: bool) -> Result<(Journal, Vec<u32>), String> {
    let mut entries = Vec::new();
    let replay = |entry| {
        entries.push(entry);
        Some(())
    };
    let journal = Journal::open(path, KIND, job, resume, replay).map_err(|it| it.to_string())?;
    Ok((journal, entries))
}

fn log_of(entries: &[u32]) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    let (mut journal, _) = open(file.path(), "job", false).unwrap();
    entries.iter().for_each(|entry| journal.append(entry).unwrap());
    let text = fs::read_to_string(&file).unwrap();
    (file, text)
}

#[test]
fn a_log_cut_at_any_byte_keeps_its_whole_lines_and_goes_on() {
    let (file, text) = log_of(&[111, 222]);
    for length in 0..=text.len() {
        fs::write(&file, &text[..length]).unwrap();
        open(file.path(), "job", true).unwrap().0.append(&3).unwrap();
        let whole = text[..length].matches('\n').count().saturating_sub(1);
        assert_eq!(
            open(file.path(), "job", true).unwrap().1,
            [&[111, 222][..whole], &[3]].concat()
        );
    }
}

#[test]
fn a_log_that_cannot_be_continued_is_refused_and_left_alone() {
    let (file, text) = log_of(&[1, 2]);
    for (text, job, resume, why) in [
        (text.clone(), "job", false, "resume it"),
        (text.clone(), "other", true, "another job"),
        (text.replace(":1,", ":2,"), "job", true, "newer redial"),
        (text.replace("\n1\n", "\nx\n"), "job", true, "line 2 is damaged"),
        ("my notes".into(), "job", false, "not a numbers file"),
    ] {
        fs::write(&file, &text).unwrap();
        assert!(open(file.path(), job, resume).unwrap_err().contains(why), "{why}");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}

#[test]
fn two_runs_cannot_share_a_log() {
    let (file, _) = log_of(&[]);
    let _first = open(file.path(), "job", true).unwrap();
    assert!(open(file.path(), "job", true).unwrap_err().contains("another run"));
}
