//! Whatever passes as a query can be edited, and still passes.

#![no_main]

#[allow(dead_code, unused_imports)]
#[path = "../../crates/redial-sparql/src/query/mod.rs"]
mod query;

use query::{Construct, Select};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let subjects: Select = "SELECT ?s {}".parse().unwrap();
    if let Ok(construct) = format!("CONSTRUCT {text}").parse::<Construct>() {
        let _ = (construct.count(), construct.in_graph("a:g"));
        if let Ok(batched) = construct.batched(&subjects) {
            batched.with_rows(&["<a:s>".into()]).text.parse::<Construct>().unwrap();
        }
    }
    if let Ok(select) = format!("SELECT {text}").parse::<Select>() {
        let _ = select.in_graph("a:g");
        if let Ok(paged) = select.paged() {
            let _ = (paged.count(), paged.count_distinct(), paged.page(10, 20));
        }
    }
    let _ = text.parse::<Construct>();
});
