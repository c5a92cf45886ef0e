//! Any page gives Markdown and text, whole and as its main content, or an error.

#![no_main]

use redial_scrape::Document;

libfuzzer_sys::fuzz_target!(|page: &str| {
    let Ok(mut document) = Document::parse(page, &"http://a/b".parse().unwrap()) else { return };
    let _ = (document.markdown(), document.text());
    document.keep_main();
    let _ = (document.markdown(), document.text());
});
