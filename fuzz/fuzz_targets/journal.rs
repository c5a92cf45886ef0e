//! A damaged journal is either left as it is, or opened and can be opened again.

#![no_main]

use std::fs;

use redial_bulk::Folder;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (journal, open) = (folder.path().join("journal.jsonl"), || {
        Folder::open(folder.path(), "job", true).map(drop)
    });
    open().unwrap();
    let head = fs::read_to_string(&journal).unwrap();
    let old_head = head.replace(r#""version":2"#, r#""version":1"#);
    for start in [&head, &old_head, ""] {
        let bytes = [start.as_bytes(), data].concat();
        fs::write(&journal, &bytes).unwrap();
        match open() {
            Ok(()) => open().unwrap(),
            Err(_) => assert_eq!(fs::read(&journal).unwrap(), bytes),
        }
    }
});
