use std::io;

use futures_util::stream;
use redial::{Body, Cause, Fate, Policy, Stop};
use redial_testkit::{Reply, Server};

use crate::{builder, client, fates, ms, quick};

fn refuses_once() -> Server {
    Server::start([Reply::status(503), Reply::ok("")])
}

fn bodies(server: &Server) -> Vec<Vec<u8>> {
    server.hits().into_iter().map(|hit| hit.body).collect()
}

#[tokio::test]
async fn a_buffer_and_a_file_are_sent_again_byte_for_byte() {
    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &bytes).unwrap();

    for body in [Body::from(bytes.clone()), Body::file(file.path()).unwrap()] {
        let server = refuses_once();
        let request = client().post(server.url("/")).header("content-length", "7");
        request.body(body).send().await.unwrap();
        assert!(bodies(&server) == [bytes.clone(), bytes.clone()]);
    }
}

#[tokio::test]
async fn a_stream_is_sent_once() {
    let server = refuses_once();
    let body = Body::stream(stream::iter(["one", "two"].map(io::Result::Ok)));
    let response = client().post(server.url("/")).body(body).send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.report().stop()),
        (503, Stop::CannotBeReplayed)
    );
    assert_eq!(bodies(&server), [b"onetwo"]);
}

#[tokio::test]
async fn a_file_that_has_changed_is_not_sent_again() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "before").unwrap();
    let (body, path) = (Body::file(file.path()).unwrap(), file.path().to_owned());
    let server = Server::answering(move |_| {
        std::fs::write(&path, "afterwards").unwrap();
        Reply::status(503)
    });
    let response = client().post(server.url("/")).body(body).send().await.unwrap();
    assert_eq!((response.report().stop(), server.hit_count()), (Stop::CannotBeReplayed, 1));
}

#[tokio::test]
async fn a_cut_or_stalled_body_was_served_and_is_not_fetched_again() {
    let client = builder(quick(Policy::standard()).idle_timeout(Some(ms(100)))).build().unwrap();
    for (reply, cause) in [
        (Reply::ok("0123456789").cut_after(4), Cause::BodyCut),
        (Reply::ok("not gzip").header("content-encoding", "gzip"), Cause::BodyCut),
        (Reply::ok("0123456789").stall_after(4), Cause::BodyTimeout),
    ] {
        let server = Server::start([reply]);
        let error = client.get(server.url("/")).send().await.unwrap_err();
        assert_eq!((error.cause(), fates(error.report())), (cause, vec![Fate::Served]));
        assert_eq!((error.report().attempts()[0].cause, server.hit_count()), (Some(cause), 1));
    }
}

#[tokio::test]
async fn the_whole_attempt_timeout_covers_the_body() {
    let server = Server::start([Reply::ok("0123456789").stall_after(4)]);
    let client = builder(quick(Policy::zenrows()).timeout(ms(700))).build().unwrap();
    assert_eq!(client.get(server.url("/")).send().await.unwrap_err().cause(), Cause::BodyTimeout);
}

#[tokio::test]
async fn the_header_timeout_ends_with_the_headers() {
    let server = Server::start([Reply::ok("0123456789").stall_after(4), Reply::hang()]);
    let policy = quick(Policy::zenrows()).timeout(ms(700)).header_timeout(ms(700));
    let client = builder(policy.idle_timeout(None)).build().unwrap();

    let stalled = tokio::time::timeout(ms(1000), client.get(server.url("/")).send()).await;
    assert!(stalled.is_err(), "the body must still be awaited");
    assert_eq!(client.get(server.url("/")).send().await.unwrap_err().cause(), Cause::Timeout);
}

#[tokio::test]
async fn a_refusal_whose_body_never_ends_does_not_hold_up_the_retry() {
    let server =
        Server::start([Reply::status(503).body("0123456789").stall_after(4), Reply::ok("")]);
    assert_eq!(client().get(server.url("/")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_stream_hands_over_bytes_before_the_body_ends() {
    let server = Server::start([Reply::ok("0123456789").stall_after(4)]);
    let mut response = client().get(server.url("/")).stream().await.unwrap();
    assert_eq!(response.peek(2).await, b"0123");
    assert_eq!(response.chunk().await.unwrap().unwrap(), "0123");
}

#[tokio::test]
async fn the_limit_counts_decompressed_bytes_and_spares_streams() {
    let server = Server::start([Reply::ok(vec![0; 100_000]).gzip()]);
    let limited = |bytes| builder(quick(Policy::standard())).body_limit(bytes).build().unwrap();

    assert_eq!(limited(100_000).get(server.url("/")).send().await.unwrap().body().len(), 100_000);
    let error = limited(99_999).get(server.url("/")).send().await.unwrap_err();
    assert_eq!(error.cause(), Cause::BodyTooLarge);
    assert!(error.to_string().contains("99999 bytes"), "{error}");

    let (mut response, mut length) = (limited(10).get(server.url("/")).stream().await.unwrap(), 0);
    while let Some(chunk) = response.chunk().await.unwrap() {
        length += chunk.len();
    }
    assert_eq!(length, 100_000);
}

#[tokio::test]
async fn compression_can_be_left_to_the_caller() {
    let server = Server::start([Reply::ok("text").gzip()]);
    let response = client().get(server.url("/")).compression(false).send().await.unwrap();
    assert_eq!(response.body()[..2], [0x1f, 0x8b]);
    assert_eq!(server.hits()[0].header("accept-encoding"), None);
}

#[tokio::test]
async fn a_read_timeout_ends_a_silence_before_or_inside_the_answer() {
    let replies =
        [(Reply::hang(), Cause::Timeout), (Reply::ok("abc").stall_after(1), Cause::BodyTimeout)];
    for (reply, cause) in replies {
        let server = Server::start([reply]);
        let error = client().post(server.url("/")).read_timeout(ms(200)).send().await.unwrap_err();
        assert_eq!(error.cause(), cause);
    }
}
