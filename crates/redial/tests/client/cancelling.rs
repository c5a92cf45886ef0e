use futures_util::future::join_all;
use redial::{CancellationToken, Cause, Policy, Stop};
use redial_testkit::{Reply, Server};
use tokio::time::timeout;

use crate::{builder, client, eventually, ms, quick};

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_future_sends_nothing_more() {
    let (server, client) = (Server::start([Reply::status(429).retry_after("60")]), client());
    let call = tokio::spawn(client.get(server.url("/")).send());
    eventually("it waits to retry", || client.stats().retries == 1).await;
    assert_eq!(client.stats().gates.len(), 1);
    call.abort();
    eventually("no call is in progress", || client.stats().gates.is_empty()).await;
    assert_eq!(server.hit_count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_reaches_a_body_that_is_being_read() {
    let (server, token) =
        (Server::start([Reply::ok("0123").stall_after(0)]), CancellationToken::new());
    let response = client().get(server.url("/")).cancel_on(token.clone()).stream().await.unwrap();
    token.cancel();
    let error = response.buffered().await.unwrap_err();
    assert_eq!((error.cause(), error.report().stop()), (Cause::Cancelled, Stop::Cancelled));
    eventually("the socket is closed", || server.open_connections() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_give_up_or_are_cancelled_leave_no_slot_or_socket_behind() {
    let server = Server::answering(|hit| match hit.path() {
        "/busy" => Reply::status(503).header("connection", "close").then_close(),
        "/slow" => Reply::hang(),
        _ => Reply::ok("last").after(ms(100)).then_close(),
    });
    let client = builder(quick(Policy::standard()).retries(0)).concurrency(2).build().unwrap();
    let calls = |path, count| join_all((0..count).map(|_| client.get(server.url(path)).send()));

    assert!(calls("/busy", 10).await.iter().all(|it| it.as_ref().unwrap().status() == 503));
    timeout(ms(300), calls("/slow", 10)).await.unwrap_err();
    assert_eq!(server.hit_count(), 12);

    let last = tokio::spawn(calls("/last", 2));
    eventually("both slots are in use again", || server.hit_count() == 14).await;
    assert!(last.await.unwrap().iter().all(|it| it.as_ref().unwrap().text() == "last"));
    eventually("every socket is closed", || server.open_connections() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slot_that_is_dropped_outside_the_runtime_still_wakes_those_who_wait() {
    let quota = Reply::ok("unread").stall_after(1).header("ratelimit", "\"all\";r=0;t=1");
    let server = Server::start([quota, Reply::ok("next")]);
    let client = builder(quick(Policy::standard())).concurrency(1).build().unwrap();
    let first = client.get(server.url("/")).stream().await.unwrap();
    let second = tokio::spawn(client.get(server.url("/")).send());
    eventually("the second waits", || client.stats().gates[0].waiting == 1).await;

    std::thread::spawn(|| drop(first)).join().unwrap();
    eventually("the second is sent", || second.is_finished()).await;
    assert_eq!(second.await.unwrap().unwrap().text(), "next");
}
