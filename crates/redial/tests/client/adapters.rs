//! The middleware and the layer, around clients that the user built.

use http_body_util::BodyExt;
use redial::{Cause, Fate, Report, RetryLayer, RetryMiddleware, SendOnce, Stop};
use redial_testkit::{Reply, Server, closed_port};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::{Layer, ServiceExt};

use crate::{client, fates};

fn with_middleware() -> ClientWithMiddleware {
    let inner = reqwest::Client::builder().no_proxy().build().unwrap();
    ClientBuilder::new(inner).with(RetryMiddleware::new(client())).build()
}

#[tokio::test]
async fn the_middleware_retries_a_refusal_and_keeps_the_response_whole() {
    let server = Server::start([Reply::status(429).body("busy"), Reply::ok("done")]);
    let response = with_middleware().post(server.url("/a?b")).body("order").send().await.unwrap();

    assert_eq!(fates(response.extensions().get().unwrap()), [Fate::Refused, Fate::Served]);
    assert_eq!(
        (response.url().to_string(), response.content_length()),
        (server.url("/a?b"), Some(4))
    );
    assert_eq!(response.text().await.unwrap(), "done");
    assert!(server.hits().iter().all(|hit| hit.body == b"order"));
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn the_middleware_resends_neither_a_dropped_post_nor_a_stream() {
    let server = Server::start([Reply::close(), Reply::status(503)]);
    let post = || with_middleware().post(server.url("/?key=CANARY"));
    let reqwest_middleware::Error::Middleware(error) = post().send().await.unwrap_err() else {
        panic!()
    };
    assert!(!format!("{error:?}").contains("CANARY"));
    assert_eq!(fates(error.downcast_ref::<redial::Error>().unwrap().report()), [Fate::MaybeServed]);

    let stream = futures_util::stream::iter([Ok::<_, std::io::Error>("once")]);
    let response = post().body(reqwest::Body::wrap_stream(stream)).send().await.unwrap();
    assert_eq!(response.extensions().get::<Report>().unwrap().stop(), Stop::CannotBeReplayed);
    assert_eq!(server.hit_count(), 2);
}

#[tokio::test]
async fn the_layer_knows_the_fates_of_a_hyper_client() {
    use hyper_util::{client::legacy::Client, rt::TokioExecutor};
    let inner = Client::builder(TokioExecutor::new()).build_http::<String>();
    let service = RetryLayer::new(client()).layer(inner);
    let post = |url| http::Request::post(url).body("order".to_owned()).unwrap();

    let error = service.clone().oneshot(post(closed_port())).await.unwrap_err();
    assert_eq!(
        (error.cause(), fates(error.report())),
        (Cause::ConnectionRefused, vec![Fate::NotSent; 3])
    );

    let server = Server::answering(|hit| Reply::status(503).body(hit.index.to_string()));
    let response = service.clone().oneshot(post(server.url("/"))).await.unwrap();
    assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), "2");

    let mut once = post(server.url("/"));
    once.extensions_mut().insert(SendOnce);
    service.oneshot(once).await.unwrap();
    assert_eq!(server.hit_count(), 4);
}
