//! However a stored call is damaged, what is read from it is the start of what was written.

#![no_main]

use std::fs;

use redial_replay::entry::{Kind, Reader, Writer};
use redial_replay::hashing::Hash;

const RECORDS: [(Kind, &[u8]); 4] =
    [(Kind::Request, b"asked"), (Kind::Sending, b""), (Kind::Data, b"answered"), (Kind::End, b"")];

libfuzzer_sys::fuzz_target!(|damage: (u8, Vec<(u8, u8)>, &[u8])| {
    let ((length, changes, tail), secret) = (damage, Hash::default());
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
    while let Ok(Some((kind, content))) = reader.next_record() {
        assert_eq!(Some((kind, &content[..])), written.next());
    }
});
