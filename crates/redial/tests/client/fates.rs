use redial::Fate::{MaybeServed, NotSent, Refused, Served};
use redial::{Cause, Client, Policy, Resend, Stop};
use redial_testkit::{Reply, Server, closed_port};

use crate::{builder, client, eventually, fates, ms, quick};

#[tokio::test]
async fn a_fractional_hint_is_waited_for_in_full() {
    let server = Server::start([Reply::status(429).retry_after("0.3"), Reply::ok("done")]);
    let response = client().get(server.url("/")).send().await.unwrap();
    assert_eq!(
        (response.text().as_ref(), fates(response.report())),
        ("done", vec![Refused, Served])
    );
    assert!(server.gaps()[0] >= ms(300));
}

#[tokio::test]
async fn a_hint_that_is_not_text_gives_a_back_off() {
    let server = Server::start([Reply::status(429).retry_after(b"\xff\xfe"), Reply::ok("")]);
    let response = client().get(server.url("/")).send().await.unwrap();
    assert_eq!(response.report().attempts()[0].wait.unwrap().source(), "backoff");
}

#[tokio::test]
async fn the_caller_reads_the_last_refusal_and_one_connection_serves_them_all() {
    let server =
        Server::answering(|hit| Reply::status(429).body(format!("attempt {}", hit.index + 1)));
    let response = client().get(server.url("/")).send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.text().as_ref()), (429, "attempt 3"));
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_refused_connection_is_not_sent_and_is_retried_even_for_a_post() {
    let error = client().post(closed_port()).body("x").send().await.unwrap_err();
    assert_eq!(
        (error.cause(), fates(error.report())),
        (Cause::ConnectionRefused, vec![NotSent; 3])
    );
    assert_eq!(error.to_string(), "connection refused");
}

#[tokio::test]
async fn a_name_that_cannot_resolve_is_not_sent() {
    // A label over 63 bytes fits in no DNS message, so the look-up fails without leaving this machine.
    let error =
        client().get(format!("http://{}.invalid/", "a".repeat(70))).send().await.unwrap_err();
    assert_eq!((error.cause(), fates(error.report())), (Cause::Dns, vec![NotSent; 3]));
}

#[tokio::test]
async fn a_timeout_while_connecting_is_not_sent() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = builder(quick(Policy::standard()).connect_timeout(ms(50))).build().unwrap();
    let url = format!("https://{}/", silent.local_addr().unwrap());
    let error = client.post(url).send().await.unwrap_err();
    assert_eq!((error.cause(), fates(error.report())), (Cause::ConnectTimeout, vec![NotSent; 3]));
}

#[tokio::test]
async fn an_untrusted_certificate_is_permanent() {
    let server = Server::tls([Reply::ok("private")]);
    let distrustful = Client::builder().system_proxy(false).build().unwrap();
    let error = distrustful.get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.cause(), error.report().stop()), (Cause::Tls, Stop::Permanent));
    assert_eq!((fates(error.report()), server.connections()), (vec![NotSent], 1));

    assert_eq!(client().get(server.url("/")).send().await.unwrap().text(), "private");
}

#[tokio::test]
async fn a_dropped_post_is_not_resent() {
    for drop in
        [Reply::close(), Reply::reset(), Reply::raw("HTTP/1.1 20"), Reply::raw("junk\r\n\r\n")]
    {
        let server = Server::start([drop, Reply::ok("")]);
        let error = client().post(server.url("/")).body("x").send().await.unwrap_err();
        assert_eq!((error.cause(), error.report().stop()), (Cause::Dropped, Stop::UnsafeToResend));
        assert_eq!((fates(error.report()), server.hit_count()), (vec![MaybeServed], 1));
    }
}

#[tokio::test]
async fn a_dropped_get_is_resent_unless_the_policy_says_never() {
    let never = quick(Policy::standard()).resend(Resend::Never);
    for (policy, hits) in [(quick(Policy::standard()), 2), (quick(Policy::mcp()), 1), (never, 1)] {
        for drop in [Reply::close(), Reply::reset()] {
            let server = Server::start([drop, Reply::ok("")]);
            let result = builder(policy.clone()).build().unwrap().get(server.url("/")).send().await;
            assert_eq!((server.hit_count(), result.is_ok()), (hits, hits == 2));
        }
    }
}

#[tokio::test]
async fn a_post_answered_with_504_is_resent_only_with_an_idempotency_key() {
    let server = Server::start([Reply::status(504)]);
    let response = client().post(server.url("/")).send().await.unwrap();
    assert_eq!((fates(response.report()), server.hit_count()), (vec![MaybeServed], 1));

    client().post(server.url("/")).header("Idempotency-Key", "k1").send().await.unwrap();
    assert_eq!(server.hit_count(), 4);
}

#[tokio::test]
async fn a_refusal_after_a_drop_does_not_hide_the_drop() {
    let server = Server::start([Reply::close(), Reply::status(503)]);
    let response = client().get(server.url("/")).send().await.unwrap();
    assert_eq!((response.report().fate(), response.report().worst_fate()), (Refused, MaybeServed));
}

#[tokio::test]
async fn an_answer_after_the_timeout_is_one_hit_that_may_be_served() {
    let server = Server::start([Reply::hang()]);
    let client = builder(quick(Policy::sparql()).timeout(ms(700))).build().unwrap();
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.cause(), fates(error.report())), (Cause::Timeout, vec![MaybeServed]));
    assert_eq!(server.hit_count(), 1);
}

#[tokio::test]
async fn refused_streams_are_not_resent_underneath_the_loop() {
    let server = Server::http2([Reply::refuse_stream()]);
    let error = client().post(server.url("/")).body("x").send().await.unwrap_err();
    assert_eq!((error.cause(), fates(error.report())), (Cause::StreamRefused, vec![Refused; 3]));
    assert_eq!(server.hit_count(), 3);
}

#[tokio::test]
async fn a_goaway_below_the_stream_lets_even_a_post_be_resent() {
    let server = Server::http2([Reply::goaway_below_stream(), Reply::ok("done")]);
    let response = client().post(server.url("/")).body("x").send().await.unwrap();
    assert_eq!((fates(response.report()), server.hit_count()), (vec![Refused, Served], 2));
}

#[tokio::test]
async fn a_goaway_at_the_stream_may_have_been_served() {
    let server = Server::http2([Reply::goaway_at_stream(), Reply::ok("done")]);
    let error = client().post(server.url("/")).body("x").send().await.unwrap_err();
    assert_eq!((fates(error.report()), server.hit_count()), (vec![MaybeServed], 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_closed_while_idle_does_not_fail_the_next_call() {
    let (server, client) =
        (Server::start([Reply::ok("one").then_close(), Reply::ok("two")]), client());
    client.get(server.url("/")).send().await.unwrap();
    eventually("the server has closed", || server.open_connections() == 0).await;
    tokio::time::sleep(ms(100)).await;
    assert_eq!(client.post(server.url("/")).body("x").send().await.unwrap().text(), "two");
}

#[tokio::test]
async fn bad_input_is_named_and_nothing_is_sent() {
    let server = Server::start([Reply::ok("")]);
    for (request, message) in [
        (
            client().get("example.com/a"),
            r#""example.com/a" is not a usable URL: start it with http"#,
        ),
        (client().get("ftp://example.com"), "start it with http"),
        (client().get("http://"), "empty host"),
        (client().get(server.url("/")).header("a b", "c"), r#"the header "a b" is not valid"#),
        (client().get(server.url("/")).header("a", "b\r\nc: d"), "line breaks"),
    ] {
        let error = request.send().await.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!((error.cause(), error.report().fate()), (Cause::InvalidRequest, NotSent));
    }
    assert_eq!(server.connections(), 0);
    assert!(Client::builder().concurrency(0).build().is_err());
    assert!(Client::builder().root_certificates("junk").build().is_err());
}

#[tokio::test]
async fn a_server_that_wants_a_certificate_has_read_nothing() {
    for http2 in [false, true] {
        let server = Server::mutual_tls(http2);
        let error = client().post(server.url("/")).body("order").send().await.unwrap_err();
        assert_eq!(
            (error.cause(), error.report().stop()),
            (Cause::Tls, Stop::Permanent),
            "{error:?}"
        );
        assert_eq!(fates(error.report()), [redial::Fate::NotSent]);
    }
}
