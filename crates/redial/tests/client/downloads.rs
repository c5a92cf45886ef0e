//! A download is the right one, or an error.

use std::time::Duration;

use proptest::prelude::*;
use redial::Policy;
use redial_testkit::{Reply, Server};

use crate::{builder, quick};

const FILE: &[u8] = b"The quick brown fox jumps over a lazy dog.";
const OTHER: &[u8] = b"0123456789012345678901234567890123456789ab";
const TAG: &str = "\"1\"";

fn download(replies: Vec<Reply>) -> Option<Vec<u8>> {
    let server = Server::start(replies);
    let policy = quick(Policy::standard()).min_wait(Duration::from_millis(1)).gate(false);
    let request = builder(policy).build().unwrap().get(server.url("/")).resumable(true);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(request.send()).ok().filter(|it| it.is_ok()).map(|it| it.body().to_vec())
}

fn chunked(status: u16, headers: &str, body: &[u8], is_ended: bool) -> Reply {
    let head = format!(
        "HTTP/1.1 {status} \r\n{headers}transfer-encoding: chunked\r\nconnection: close\r\n\r\n"
    );
    let chunk = body.iter().flat_map(|byte| [b"1\r\n", &[*byte][..], b"\r\n"].concat());
    let end = if is_ended { "0\r\n\r\n" } else { "" };
    Reply::raw(head.bytes().chain(chunk).chain(end.bytes()).collect::<Vec<_>>())
}

/// An answer whose bytes are wrong only where its headers or its lengths show that, or where it
/// repeats what the client has.
fn any_answer(cut: usize) -> impl Strategy<Value = Reply> {
    let place = move || prop_oneof![Just(0), Just(cut), Just(FILE.len()), 0..FILE.len()];
    let total = prop::sample::select(vec!["42", "42", "42", "*", "41", "50"]);
    let tag = prop::sample::select(vec![TAG, TAG, TAG, "\"2\"", ""]);
    let status = prop::sample::select(vec![200, 206, 206, 416]);
    let claimed = prop::option::of((place(), place(), total));
    (status, claimed, tag, any::<[bool; 3]>()).prop_map(
        move |(status, claimed, tag, [is_chunked, is_all, is_other])| {
            let mut headers =
                if tag.is_empty() { String::new() } else { format!("etag: {tag}\r\n") };
            let (from, to) =
                claimed.map_or((0, FILE.len()), |(one, other, _)| (one.min(other), one.max(other)));
            if let Some((.., total)) = claimed {
                let range =
                    if status == 416 { "*".into() } else { format!("{from}-{}", to.max(1) - 1) };
                headers += &format!("content-range: bytes {range}/{total}\r\n");
            }
            let is_shown = tag != TAG || (from == 0 && cut > 0);
            let source = if is_other && is_shown { OTHER } else { FILE };
            let body = if is_all { source } else { &source[from..to] };
            if is_chunked {
                return chunked(status, &headers, body, true);
            }
            let head = format!(
                "HTTP/1.1 {status} \r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            Reply::raw([head.as_bytes(), body].concat())
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_download_that_is_cut_anywhere_and_answered_in_any_way_is_right_or_absent(
        (cut, answers) in (1..FILE.len()).prop_flat_map(|cut| (Just(cut), prop::collection::vec(any_answer(cut), 1..3))),
    ) {
        let first = Reply::ok(FILE).header("etag", TAG).cut_after(cut);
        let got = download([vec![first], answers, vec![Reply::status(404)]].concat());
        prop_assert!(got.as_deref().is_none_or(|it| it == FILE), "{:?}", got.map(String::from_utf8));
    }
}

#[test]
fn a_server_that_is_odd_but_right_is_followed_to_the_end() {
    let tagged = |reply: Reply| reply.header("etag", TAG);
    let part = |status, from: usize, to: usize| {
        Reply::status(status)
            .body(&FILE[from..to])
            .header("content-range", format!("bytes {from}-{}/42", to - 1))
    };
    let dated = Reply::ok(FILE).header("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");
    let dated = dated.header("date", "Mon, 07 Nov 1994 08:49:37 GMT");
    let stored_as_gzip = || tagged(Reply::ok(FILE).gzip());
    let rest_of_gzip = tagged(part(206, 9, 42)).header("content-encoding", "gzip");
    let nothing_more = || Reply::status(416).header("content-range", "bytes */42").body("no");
    for (case, replies) in [
        ("a part with a 200", vec![tagged(Reply::ok(FILE)).cut_after(9), tagged(part(200, 9, 42))]),
        ("a part that nobody asked for", vec![tagged(part(206, 0, 9)), tagged(part(206, 9, 42))]),
        ("no date in the rest", vec![dated.cut_after(9), part(206, 9, 42)]),
        ("a 416 at the end", vec![chunked(200, "etag: \"1\"\r\n", FILE, false), nothing_more()]),
        ("stored as gzip", vec![stored_as_gzip().cut_after(30), rest_of_gzip, stored_as_gzip()]),
        ("gzip and a 416", vec![stored_as_gzip().cut_after(30), nothing_more(), stored_as_gzip()]),
    ] {
        assert_eq!(download(replies).as_deref(), Some(FILE), "{case}");
    }
    for first in [part(206, 0, 9), part(200, 0, 9), tagged(part(206, 9, 42)), Reply::status(206)] {
        assert_eq!(download(vec![first]), None);
    }
}

#[tokio::test]
async fn a_rest_that_is_labelled_as_all_is_not_taken_for_it() {
    for wrong in [
        Reply::ok(&FILE[9..]).header("etag", TAG),
        chunked(200, "etag: \"1\"\r\n", &FILE[9..], true),
        Reply::status(204),
    ] {
        let server = Server::start([wrong, Reply::ok(FILE)]);
        let version = [("etag", TAG), ("content-length", "42")];
        let version = version.map(|(name, value)| redial::parse_header(name, value).unwrap());
        let partial = redial::Partial::read(version.into_iter().collect(), &FILE[..9]).unwrap();
        let request = builder(quick(Policy::standard())).build().unwrap().get(server.url("/"));
        assert_eq!(request.continuing(partial).send().await.unwrap().body(), FILE);
        assert_eq!(server.hits()[1].header("range"), None);
    }
}
