//! Any bulk input ends, with its rows in order and only usable URLs let through.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for start in [&b""[..], b"n,url\n", b"http://a/\n"] {
        let data = [start, data].concat();
        let Ok(rows) = redial_bulk::Urls::new(&data[..]) else { continue };
        let mut last_line = 0;
        for row in rows.map_while(Result::ok) {
            assert!(row.line > std::mem::replace(&mut last_line, row.line));
            assert!(row.item.iter().all(|url| redial::parse_url(url).is_ok()));
        }
    }
});
