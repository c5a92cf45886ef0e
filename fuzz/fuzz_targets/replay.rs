//! However a stored call is damaged, what is read from it is the start of what was written.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/redial-proxy/src/replay/entry.rs"]
mod entry;

/// What `entry` takes from its neighbour. Any key will do here.
mod caller {
    pub type Hash = [u8; 32];

    pub fn hash<'a>(_: impl IntoIterator<Item = &'a [u8]>) -> Hash {
        Hash::default()
    }
}

use std::fs;

use entry::{Kind, Reader, Writer};

const RECORDS: [(Kind, &[u8]); 4] =
    [(Kind::Request, b"asked"), (Kind::Sending, b""), (Kind::Data, b"answered"), (Kind::End, b"")];

libfuzzer_sys::fuzz_target!(|damage: (u8, Vec<(u8, u8)>, &[u8])| {
    let ((length, changes, tail), secret) = (damage, caller::Hash::default());
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.reopen().unwrap(), &secret).unwrap();
    RECORDS.iter().for_each(|(kind, content)| writer.append(*kind, content).unwrap());

    let mut bytes = fs::read(&file).unwrap();
    bytes.truncate(length.into());
    bytes.extend(tail);
    for (place, value) in changes {
        bytes.get_mut(usize::from(place)).into_iter().for_each(|byte| *byte = value);
    }
    fs::write(&file, bytes).unwrap();

    let Some(mut reader) = Reader::new(file.reopen().unwrap(), &secret).unwrap() else { return };
    let (_, mut written) = (reader.last_kind(), RECORDS.into_iter());
    while let Ok(Some((kind, content))) = reader.next() {
        assert_eq!(Some((kind, &content[..])), written.next());
    }
});
