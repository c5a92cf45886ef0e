use std::time::Duration;

use futures_util::future::join_all;
use redial::{Cause, Fate};
use redial_testkit::{Reply, Server, closed_port};
use redial_zenrows::Params;

use crate::{PAGE, builder, zenrows};

#[tokio::test]
async fn the_four_free_statuses_are_retried_for_every_method_and_no_others_are() {
    for (statuses, hits) in
        [(&[429, 502, 503, 504][..], 3), (&[302, 400, 401, 404, 408, 422, 500], 1)]
    {
        for &status in statuses {
            let server = Server::start([Reply::redirect(status, "/elsewhere").body("last")]);
            let zenrows = zenrows(&server);
            for request in [zenrows.fetch(PAGE), zenrows.extract(PAGE), zenrows.post(PAGE, "a=1")] {
                let response = request.send().await.unwrap();
                assert_eq!(
                    (response.status().as_u16(), response.text().as_ref()),
                    (status, "last")
                );
            }
            assert_eq!(server.hit_count(), 3 * hits, "{status}");
        }
    }
}

#[tokio::test]
async fn zero_retries_make_one_request() {
    let server = Server::start([Reply::status(503)]);
    builder(&server.url("/")).retries(0).build().unwrap().fetch(PAGE).send().await.unwrap();
    assert_eq!(server.hit_count(), 1);
}

#[tokio::test]
async fn a_drop_is_resent_for_get_and_put_but_not_for_a_post_with_a_key() {
    let server = Server::start([Reply::close()]);
    let zenrows = zenrows(&server);
    let keyed_post = zenrows.post(PAGE, "a=1").header("Idempotency-Key", "k1");
    for (request, attempts) in
        [(zenrows.fetch(PAGE), 3), (zenrows.put(PAGE, "a=1"), 3), (keyed_post, 1)]
    {
        assert_eq!(request.send().await.unwrap_err().report().attempts().len(), attempts);
    }
}

#[tokio::test]
async fn the_last_error_comes_back_without_the_key() {
    let zenrows = builder(&closed_port()).build().unwrap();
    let error = zenrows.post(PAGE, "a=1").send().await.unwrap_err();
    assert_eq!((error.cause(), error.report().attempts().len()), (Cause::ConnectionRefused, 3));
    assert!(!format!("{error:?} {zenrows:?} {:?}", zenrows.fetch(PAGE)).contains("CANARY"));
}

#[tokio::test]
async fn a_status_that_may_be_the_targets_is_served_unless_the_body_is_the_apis_refusal() {
    let lookalike = r#"{"code":"RESP009","type":"https://example.com/errors"}"#;
    for params in
        [Params::new().original_status(true), Params::new().allowed_status_codes(&[404, 503])]
    {
        for (reply, hits) in [
            (Reply::status(503).body("<h1>Down</h1>"), 1),
            (Reply::status(503).body(lookalike), 1),
            (Reply::zenrows_error(503, "RESP001"), 1),
            (Reply::zenrows_error(503, "RESP009"), 3),
        ] {
            let server = Server::start([reply]);
            let response =
                zenrows(&server).fetch(PAGE).params(params.clone()).send().await.unwrap();
            assert_eq!(
                (server.hit_count(), response.report().fate() == Fate::Served),
                (hits, hits == 1)
            );
            assert!(!response.body().is_empty());
        }
    }
}

#[tokio::test]
async fn a_refusal_that_was_charged_is_not_retried() {
    let server = Server::start([Reply::status(503).header("X-Request-Credits", "5")]);
    let response = zenrows(&server).fetch(PAGE).send().await.unwrap();
    assert_eq!((server.hit_count(), response.credits()), (1, Some(5)));
}

#[tokio::test]
async fn five_requests_are_in_flight_at_once() {
    let server = Server::start([Reply::ok("").after(Duration::from_millis(300))]);
    let zenrows = zenrows(&server);
    join_all((0..6).map(|_| zenrows.fetch(PAGE).send())).await;
    let hits = server.hits();
    let waited = |index: usize| hits[index].at - hits[0].at >= Duration::from_millis(300);
    assert_eq!((waited(4), waited(5)), (false, true));
}

#[tokio::test]
async fn calls_with_one_key_share_a_gate_whatever_they_send_to_their_sites() {
    let api = Server::start([Reply::ok("unread").stall_after(1)]);
    let zenrows = zenrows(&api);
    let call = |token| zenrows.fetch("http://site.test/").header("authorization", token).stream();
    let _open = (call("Bearer one").await.unwrap(), call("Bearer two").await.unwrap());
    assert_eq!(zenrows.engine().stats().gates.len(), 1);
}
