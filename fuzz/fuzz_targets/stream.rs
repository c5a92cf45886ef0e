//! A success is judged alike, wherever the network has split its body.

#![no_main]

use std::sync::LazyLock;
use std::time::SystemTime;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use redial_policy::{Answer, Policies};

static POLICIES: LazyLock<Policies> = LazyLock::new(Policies::built_in);

const ROUTES: [(&str, &str); 2] =
    [("openai", "/v1/chat/completions"), ("anthropic", "/v1/messages")];

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for kind in ["application/json", "text/event-stream"] {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]);
        for (policy, path) in ROUTES {
            let mut answer = Answer::new(StatusCode::OK, &headers, SystemTime::now());
            answer.path = path;
            let in_pieces_of = |size: usize| {
                let mut judge = POLICIES.get(policy).unwrap().judge_for(&answer, usize::MAX);
                body.chunks(size).for_each(|piece| _ = judge.read(piece));
                judge.finish()
            };
            assert_eq!(in_pieces_of(1), in_pieces_of(usize::MAX));
        }
    }
});
