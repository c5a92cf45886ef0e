//! The transport sends what it is given, and reports what it got.

use std::io::{Read, Write};
use std::net::TcpListener;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use redial::Cause;
use redial_testkit::{Reply, Server};

use crate::{builder, client, eventually, ms, quick};

#[tokio::test]
async fn a_prepared_target_goes_as_it_is() {
    for server in [Server::start([Reply::ok("")]), Server::http2([Reply::ok("")])] {
        for target in ["/a/%2E%2E/b", "/a\\b", "/?q=it's", "/a/../b"] {
            client().get(server.url(target)).verbatim(target).send().await.unwrap();
            let hit = server.hits().pop().unwrap();
            assert_eq!((&*hit.target, hit.header("user-agent")), (target, None));
        }
    }
}

#[tokio::test]
async fn a_head_that_other_clients_read_is_read() {
    let many: String = (0..300).map(|number| format!("x-{number}: 1\r\n")).collect();
    let head = format!(
        "HTTP/1.1 400 Missing field foo\r\nx-folded: a\r\n b\r\nX-A : a\r\nset-cookie: \x01\r\n{many}"
    );
    let server = Server::start([Reply::raw(head + "content-length: 2\r\n\r\nno")]);
    let response = client().get(server.url("/")).send().await.unwrap();
    assert_eq!((response.reason(), &*response.text()), (&b"Missing field foo"[..], "no"));
    assert_eq!(
        ["x-folded", "x-a", "x-299"].map(|it| response.header(it).unwrap()),
        ["a b", "a", "1"]
    );
}

#[tokio::test]
async fn every_coding_is_undone_whole() {
    fn packed<E: Write>(
        mut encoder: E,
        bytes: &[u8],
        finish: fn(E) -> std::io::Result<Vec<u8>>,
    ) -> Vec<u8> {
        encoder.write_all(bytes).and_then(|()| finish(encoder)).unwrap()
    }
    let level = Compression::fast();
    let gzip = |bytes: &[u8]| packed(GzEncoder::new(Vec::new(), level), bytes, GzEncoder::finish);
    let zlib =
        |bytes: &[u8]| packed(ZlibEncoder::new(Vec::new(), level), bytes, ZlibEncoder::finish);
    for (coding, body) in [
        ("gzip", [gzip(b"one"), gzip(b"two")].concat()),
        ("X-GZIP", gzip(b"onetwo")),
        ("deflate", zlib(b"onetwo")),
        (
            "deflate",
            packed(DeflateEncoder::new(Vec::new(), level), b"onetwo", DeflateEncoder::finish),
        ),
        ("deflate, identity, gzip", gzip(&zlib(b"onetwo"))),
        ("zstd", ["one", "two"].map(|it| zstd::encode_all(it.as_bytes(), 0).unwrap()).concat()),
        ("unknown", b"onetwo".into()),
    ] {
        let server = Server::start([Reply::ok(body).header("content-encoding", coding)]);
        assert_eq!(
            client().get(server.url("/")).send().await.unwrap().text(),
            "onetwo",
            "{coding}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_used_again_and_close_with_their_client() {
    let answer = |hit: &redial_testkit::Hit| match hit.path() {
        "/moved" => Reply::redirect(302, "/").body("see there"),
        "/empty" => Reply::status(204),
        _ => Reply::ok("page").gzip(),
    };
    let (http1, http2) = (Server::answering(answer), Server::http2([Reply::ok("")]));
    let client = client();
    for path in ["/", "/moved", "/empty", "/"] {
        for server in [&http1, &http2] {
            client.get(server.url(path)).send().await.unwrap();
        }
    }
    assert_eq!([http1.connections(), http2.connections()], [1, 1]);
    drop(client);
    eventually("both are closed", || http1.open_connections() + http2.open_connections() == 0)
        .await;
}

#[test]
fn a_client_serves_one_runtime_while_another_stands_still() {
    let (server, client) = (Server::start([Reply::ok("page")]), client());
    let runtimes = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    for runtime in runtimes.iter().chain(&runtimes) {
        assert_eq!(runtime.block_on(client.get(server.url("/")).send()).unwrap().text(), "page");
    }
}

#[tokio::test]
async fn given_roots_can_stand_in_place_of_the_systems() {
    let server = Server::tls([Reply::ok("")]);
    let pinned = builder(quick(redial::Policy::standard())).system_roots(false).build().unwrap();
    assert!(pinned.get(server.url("/")).send().await.is_ok());
    let none = redial::Client::builder().system_proxy(false).system_roots(false).build().unwrap();
    assert_eq!(none.get(server.url("/")).send().await.unwrap_err().cause(), Cause::Tls);
}

#[tokio::test]
async fn a_write_timeout_ends_an_upload_that_is_not_taken() {
    let deaf = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let request =
        client().post(format!("http://{}/", deaf.local_addr().unwrap())).body(vec![0; 50 << 20]);
    let error = request.write_timeout(ms(200)).send().await.unwrap_err();
    assert!(
        error.cause() == Cause::Timeout && error.to_string().contains("takes no more"),
        "{error}"
    );
}

#[tokio::test]
async fn an_early_answer_is_read_though_the_server_closes_during_the_upload() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    // Whether a write or the read is first to meet the close is a race, so there are many tries.
    let tries = 30;
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(tries).flatten() {
            stream.read_exact(&mut [0; 100_000]).unwrap();
            stream.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").unwrap();
        }
    });
    let body = redial::Bytes::from(vec![0; 20 << 20]);
    for _ in 0..tries {
        assert_eq!(client().post(&url).body(body.clone()).send().await.unwrap().status(), 413);
    }
}
