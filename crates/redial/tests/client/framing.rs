//! What the caller may have set of a request's framing. The servers refuse any that is doubtful.

use std::io;

use futures_util::{StreamExt, stream};
use redial::http::Method;
use redial::{Body, Cause, Fate, Policy};
use redial_testkit::{Reply, Server};

use crate::{builder, client, ms, quick};

fn streamed() -> Body {
    Body::stream(stream::iter(["one", "two"].map(io::Result::Ok)))
}

#[tokio::test]
async fn the_server_gets_the_callers_bytes_whatever_framing_was_set() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "onetwo").unwrap();
    let (length, chunked) = (("content-length", "6"), ("transfer-encoding", "chunked"));
    let http1 = [("connection", "keep-alive"), ("te", "gzip"), ("keep-alive", "timeout=5")];

    for server in [Server::start([Reply::ok("")]), Server::http2([Reply::ok("")])] {
        let (client, address) = (client(), server.address().to_string());
        let host = ("host", address.as_str());
        for headers in [
            &[length][..],
            &[length, length],
            &[chunked],
            &[length, chunked],
            &[host, host],
            &http1,
        ] {
            for method in [Method::POST, Method::GET] {
                let file = Body::file(file.path()).unwrap();
                for body in [None, Some("onetwo".into()), Some(file), Some(streamed())] {
                    let expected = if body.is_some() { "onetwo" } else { "" };
                    let request = client.request(method.clone(), server.url("/"));
                    let request = body.into_iter().fold(request, |it, body| it.body(body));
                    let request =
                        headers.iter().fold(request, |it, (name, value)| it.header(name, value));
                    request.send().await.unwrap();
                    assert_eq!(
                        server.hits().pop().unwrap().body,
                        expected.as_bytes(),
                        "{headers:?}"
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn a_stream_of_another_length_than_was_stated_never_arrives_whole() {
    let server = Server::start([Reply::ok("")]);
    for (length, problem) in [("3", "longer than"), ("5", "longer than"), ("7", "shorter than")] {
        let request = client().post(server.url("/")).header("content-length", length);
        let error = request.body(streamed()).send().await.unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
    assert_eq!(server.hit_count(), 0);
}

#[tokio::test]
async fn another_host_is_named_once_and_a_bad_one_is_not_sent() {
    let server = Server::tls([Reply::ok("")]);
    client().get(server.url("/")).header("host", "other.test").send().await.unwrap();
    assert_eq!(server.hits()[0].all("host"), ["other.test"]);
    for hosts in [["a.test", "b.test"], ["a b", "a b"]] {
        let request =
            client().get(server.url("/")).header("host", hosts[0]).header("host", hosts[1]);
        let error = request.send().await.unwrap_err();
        assert_eq!((error.cause(), error.report().fate()), (Cause::InvalidRequest, Fate::NotSent));
    }
}

#[tokio::test]
async fn an_upload_that_moves_outlasts_the_header_timeout_but_not_that_of_the_whole_attempt() {
    let server = Server::start([Reply::ok("")]);
    let upload = async |policy| {
        let pieces = stream::iter(0..30).then(|_| async {
            tokio::time::sleep(ms(50)).await;
            io::Result::Ok("x")
        });
        let request = builder(policy).build().unwrap().post(server.url("/"));
        request.body(Body::stream(pieces)).send().await.map(drop).map_err(|it| it.cause())
    };
    let policy = || quick(Policy::standard());
    let ends =
        tokio::join!(upload(policy().header_timeout(ms(1000))), upload(policy().timeout(ms(1000))));
    assert_eq!(ends, (Ok(()), Err(Cause::Timeout)));
}
