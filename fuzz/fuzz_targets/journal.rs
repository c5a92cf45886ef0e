//! A damaged journal or checkpoint is either left as it is, or opened and can be added to.

#![no_main]

#[path = "../../crates/redial-cli/src/pages/bulk/history.rs"]
#[allow(dead_code)]
mod history;
#[path = "../../crates/redial-cli/src/pages/bulk/names.rs"]
#[allow(dead_code)]
mod names;

use std::fs;

use history::{Entry, History};
use redial_journal::{Journal, Kind};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    let open = || {
        let (mut history, mut count) = (History::default(), 0);
        let replay = |entry: Value| {
            count += 1;
            serde_json::from_value::<Entry<Value>>(entry).map_or(Some(()), |it| history.add(&it))
        };
        let journal =
            Journal::open(file.path(), Kind { name: "log", version: 1 }, "job", true, replay);
        history.close();
        journal.map(|journal| (journal, count))
    };
    drop(open());
    for bytes in [[&fs::read(&file).unwrap(), data].concat(), data.to_vec()] {
        fs::write(&file, &bytes).unwrap();
        match open() {
            Ok((mut journal, count)) => {
                journal.append(&1).unwrap();
                drop(journal);
                assert_eq!(open().unwrap().1, count + 1);
            }
            Err(_) => assert_eq!(fs::read(&file).unwrap(), bytes),
        }
    }
});
