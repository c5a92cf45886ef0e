use redial::Fate::{NotSent, Refused, Served};
use redial::http::Method;
use redial::{Cause, Hooks, Redirects};
use redial_testkit::{Reply, Server, closed_port};

use crate::{client, fates};

#[tokio::test]
async fn a_post_becomes_a_get_or_keeps_its_body_as_the_status_says() {
    for (rule, status, method, body) in [
        (Redirects::Follow, 301, "GET", ""),
        (Redirects::Follow, 303, "GET", ""),
        (Redirects::Follow, 307, "POST", "q"),
        (Redirects::Follow, 308, "POST", "q"),
        (Redirects::KeepMethod, 301, "POST", "q"),
    ] {
        let server = Server::start([Reply::redirect(status, "/moved"), Reply::ok("")]);
        let request = client().post(server.url("/")).header("content-type", "text/plain");
        let response = request.body("q").redirects(rule).send().await.unwrap();

        let second = &server.hits()[1];
        assert_eq!((second.method.as_str(), &second.body[..]), (method, body.as_bytes()));
        assert_eq!(second.header("content-type").is_some(), method == "POST");
        assert_eq!(response.url().path(), "/moved");
    }
}

#[tokio::test]
async fn a_retry_goes_to_the_address_that_failed() {
    let server =
        Server::start([Reply::redirect(303, "/result"), Reply::status(503), Reply::ok("")]);
    let response = client().post(server.url("/order")).send().await.unwrap();
    let paths: Vec<_> = server.hits().into_iter().map(|hit| hit.target).collect();
    assert_eq!(paths, ["/order", "/result", "/result"]);
    assert_eq!(fates(response.report()), [Served, Refused, Served]);
}

#[tokio::test]
async fn a_post_that_was_carried_out_is_served_even_if_its_result_is_out_of_reach() {
    let server = Server::start([Reply::redirect(303, &closed_port())]);
    let error = client().post(server.url("/")).send().await.unwrap_err();
    assert_eq!(fates(error.report()), [Served, NotSent, NotSent, NotSent]);
    assert_eq!((error.report().fate(), server.hit_count()), (Served, 1));
}

#[tokio::test]
async fn credentials_stay_with_their_origin() {
    let other = Server::start([Reply::ok("")]);
    let home =
        Server::start([Reply::redirect(302, "/next"), Reply::redirect(302, &other.url("/"))]);
    let url = home.url("/?apikey=CANARY").replace("://", "://user:CANARY@");
    let request = client().get(url).header("x-custom-key", "CANARY").header("cookie", "CANARY");
    request.header("accept", "text/csv").send().await.unwrap();

    assert_eq!(home.hits()[1].header("authorization"), Some("Basic dXNlcjpDQU5BUlk="));
    assert_eq!(home.hits()[1].header("x-custom-key"), Some("CANARY"));
    let arrived = &other.hits()[0];
    assert_eq!(
        (arrived.header("accept"), arrived.header("authorization")),
        (Some("text/csv"), None)
    );
    assert!(!format!("{arrived:?}").contains("CANARY"));
}

#[tokio::test]
async fn a_circle_and_a_foreign_scheme_are_errors() {
    for (location, hits) in [("/", 11), ("file:///etc/hosts", 1)] {
        let server = Server::start([Reply::redirect(302, location)]);
        let error = client().get(server.url("/")).send().await.unwrap_err();
        assert_eq!((error.cause(), error.report().fate()), (Cause::BadRedirect, Served));
        assert_eq!((server.hit_count(), error.report().attempts().len()), (hits, hits));
    }
}

#[tokio::test]
async fn a_redirect_can_be_the_answer() {
    let server = Server::start([Reply::redirect(302, "/moved")]);
    let response = client().get(server.url("/")).redirects(Redirects::Never).send().await.unwrap();
    assert_eq!((response.header("location"), server.hit_count()), (Some("/moved"), 1));
}

#[tokio::test]
async fn the_worst_fate_so_far_counts_a_redirect_to_a_result_and_no_other() {
    for (method, status, told) in [
        (Method::PUT, 303, [Served; 5]),
        (Method::POST, 307, [Served, NotSent, Refused, Refused, Refused]),
    ] {
        let server = Server::start([Reply::redirect(status, "/next"), Reply::status(503)]);
        let (sender, fates) = std::sync::mpsc::channel();
        let hooks = Hooks::new().on_worst_fate(move |fate| sender.send(fate).unwrap());
        let response = client().request(method, server.url("/")).hooks(hooks).send().await.unwrap();
        assert_eq!(fates.try_iter().collect::<Vec<_>>(), told);
        assert_eq!(response.report().worst_fate(), told[4]);
    }
}

#[tokio::test]
async fn a_follow_up_keeps_the_doubt_of_the_call_before_it() {
    let server = Server::start([Reply::close(), Reply::status(429)]);
    let dropped = client().post(server.url("/")).send().await.unwrap_err();
    let refused = client().post(server.url("/")).follow_up(dropped.report().clone()).send().await;
    assert_eq!(refused.unwrap().report().worst_fate(), redial::Fate::MaybeServed);
}
