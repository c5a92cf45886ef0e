//! Any file of requests ends, with its rows in order.

#![no_main]

use redial_bulk::send::Requests;

const FRAMES: [(&str, &str); 4] =
    [("", ""), (r#"{"url":""#, r#""}"#), (r#"{"url":"/a","#, "}"), (r#"{"url":"/a","body":"#, "}")];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for (start, end) in FRAMES {
        let data = [start.as_bytes(), data, end.as_bytes()].concat();
        let Ok(rows) = Requests::new(&data[..], "http://a/v1".parse().ok()) else { continue };
        let mut last_line = 0;
        for row in rows.map_while(Result::ok) {
            assert!(row.line > std::mem::replace(&mut last_line, row.line));
        }
    }
});
