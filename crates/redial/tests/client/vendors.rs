//! Policies that look into bodies, through the client and both adapters.

use std::time::Duration;

use futures_util::future::join_all;
use redial::{Client, Fate, Policies, Policy, Report, RetryLayer, RetryMiddleware, Stop};
use redial_testkit::vendors::{Discord, GitHub};
use redial_testkit::{Reply, Server};
use tower::{Layer, ServiceExt, service_fn};

use crate::{builder, client, fates, quick};

fn under(name: &str) -> Client {
    builder(Policies::built_in().get(name).unwrap().clone().into_builder()).build().unwrap()
}

#[tokio::test]
async fn a_wait_in_a_compressed_body_is_read_and_the_body_is_passed_on_as_it_came() {
    let text = br#"{"retry_after":600}"#;
    // Brotli's form for bytes that are stored as they are.
    let stored = [&[0x0b, (text.len() as u8 - 1) / 2, 0x80][..], text, &[3]].concat();
    let coded =
        |coding, bytes: &[u8]| Reply::status(429).header("content-encoding", coding).body(bytes);
    let zstd = zstd::encode_all(&text[..], 0).unwrap();
    for reply in [Reply::status(429).body(text).gzip(), coded("zstd", &zstd), coded("br", &stored)]
    {
        let server = Server::start([reply]);
        let response = client().get(server.url("/")).compression(false).send().await.unwrap();
        assert_eq!(response.report().retry_after(), Some(Duration::from_secs(600)));
        assert_eq!(response.header("content-length").unwrap(), response.body().len().to_string());
    }
}

#[tokio::test]
async fn a_body_that_is_huge_or_stalls_is_judged_by_its_head_and_is_not_lost() {
    let huge = format!(r#"{{"retry_after":600,"pad":"{}"}}"#, " ".repeat(4 << 20));
    let server = Server::start([
        Reply::status(403).body(&huge).gzip(),
        Reply::status(403).body(&huge).stall_after(5),
    ]);
    let client = builder(quick(Policy::standard())).build().unwrap();
    let response = client.get(server.url("/")).send().await.unwrap();
    assert_eq!((response.report().fate(), response.body().len()), (Fate::Served, huge.len()));
    let mut stalled = client.get(server.url("/")).stream().await.unwrap();
    assert_eq!(stalled.chunk().await.unwrap().unwrap(), huge[..5]);
}

#[tokio::test]
async fn a_spent_graphql_quota_is_a_refusal_and_leaves_rest_open() {
    let github = Server::imitating(GitHub::new(1, Duration::from_secs(3000), 100));
    under("github").post(github.url("/graphql")).send().await.unwrap();
    let client = under("github");
    let refused = client.post(github.url("/graphql")).send().await.unwrap();
    assert_eq!(
        (refused.status().as_u16(), refused.is_ok(), refused.report().fate()),
        (200, false, Fate::Refused)
    );
    assert!(refused.report().why_stopped().contains("the server's limit resets at 20"));
    assert!(client.get(github.url("/user")).send().await.unwrap().is_ok());
}

#[tokio::test]
async fn every_message_reaches_its_channel_with_few_refusals() {
    let (discord, client) =
        (Server::imitating(Discord::new(Duration::from_millis(300))), under("discord"));
    let post = |number| {
        client.post(discord.url(&format!("/api/v10/channels/{}/messages", number / 20))).send()
    };
    assert!(join_all((0..60).map(post)).await.into_iter().all(|it| it.unwrap().is_ok()));
    assert!(discord.hit_count() <= 63, "{}", discord.hit_count());
}

#[tokio::test]
async fn the_adapters_split_by_model_and_know_spent_credit() {
    let inner = || reqwest::Client::builder().no_proxy().build().unwrap();
    let policies = Policies::built_in()
        .always("openai")
        .unwrap()
        .adjust(|it| it.budget(Duration::from_millis(100)));
    let client = || Client::builder().policies(policies.clone().unwrap()).build().unwrap();
    let middleware = reqwest_middleware::ClientBuilder::new(inner())
        .with(RetryMiddleware::new(client()))
        .build();
    let layered = RetryLayer::new(client()).layer(service_fn(
        move |request: http::Request<String>| async move {
            inner().execute(request.try_into().unwrap()).await.map(http::Response::from)
        },
    ));

    for is_layer in [false, true] {
        let spent = Reply::status(429).body(r#"{"error":{"code":"credit_balance_exhausted"}}"#);
        let openai = Server::start([Reply::status(429).retry_after("600"), Reply::ok(""), spent]);
        let call = async |key: &str, model: &str| {
            let request = http::Request::post(openai.url("/"))
                .header("authorization", format!("Bearer {key}"));
            let request = request.body(format!(r#"{{"model":"{model}"}}"#)).unwrap();
            match is_layer {
                true => layered
                    .clone()
                    .oneshot(request)
                    .await
                    .ok()?
                    .extensions()
                    .get::<Report>()
                    .cloned(),
                false => middleware
                    .execute(request.try_into().unwrap())
                    .await
                    .ok()?
                    .extensions()
                    .get()
                    .cloned(),
            }
        };
        call("sk", "busy").await;
        assert_eq!(call("sk", "busy").await, None);
        assert_eq!(fates(&call("sk", "free").await.unwrap()), [Fate::Served]);
        let spent = call("sk-spent", "free").await.unwrap();
        assert_eq!((spent.stop(), spent.is_refused_for_good()), (Stop::Permanent, true));
    }
}
