//! Any bulk input ends, with its rows in order and only usable URLs let through.

#![no_main]

#[path = "../../crates/redial-cli/src/pages/bulk/input/mod.rs"]
mod input;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for start in [&b""[..], b"n,url\n", b"http://a/\n"] {
        let data = [start, data].concat();
        let Ok(mut rows) = input::Rows::new(&data[..]) else { continue };
        let mut last_line = 0;
        while let Ok(Some(row)) = rows.next() {
            assert!(row.line > std::mem::replace(&mut last_line, row.line));
            assert!(row.problem.is_some() || redial::parse_url(&row.url).is_ok());
        }
    }
});
