use redial_sparql::ErrorKind;
use redial_testkit::{Reply, Server};

use crate::{QUERY, ask, endpoint, ms, query_of, rdf, triples, typed};

#[tokio::test]
async fn retry_after_sets_the_wait_in_either_form_and_on_a_throttling_405() {
    let by_date = Reply::status(503)
        .header("date", "Sun, 06 Nov 1994 08:49:37 GMT")
        .retry_after("Sun, 06 Nov 1994 08:49:38 GMT");
    let refusals = [
        Reply::status(429).retry_after("1"),
        Reply::status(503).retry_after("1"),
        by_date,
        Reply::status(405).retry_after("1"),
    ];
    let checks = refusals.map(async |refusal| {
        let server = Server::start([refusal, rdf(triples(1))]);
        assert_eq!(ask(endpoint(&server)).await.unwrap(), triples(1));
        assert!(server.gaps()[0] >= ms(1000));
    });
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
async fn a_ban_is_not_retried_and_the_error_shows_the_response() {
    let server = Server::start([Reply::status(403).header("x-why", "ban").body("Go away").gzip()]);
    let error = ask(endpoint(&server)).await.unwrap_err();
    assert_eq!(
        (error.status().unwrap().as_u16(), error.body_start(), server.hit_count()),
        (403, "Go away", 1)
    );
    assert_eq!(error.headers().unwrap()["x-why"], "ban");
}

#[tokio::test]
async fn a_429_that_means_a_timeout_is_not_waited_for() {
    let server = Server::start([Reply::status(429).body(r#"{"exception":"Operation timed out"}"#)]);
    assert_eq!(
        (ask(endpoint(&server)).await.unwrap_err().kind(), server.hit_count()),
        (ErrorKind::TooMuch, 1)
    );
}

#[tokio::test]
async fn the_request_names_the_tool_and_carries_credentials() {
    let server = Server::start([rdf(triples(2)).gzip()]);
    assert_eq!(
        ask(endpoint(&server).contact("a@b.test").basic_auth("u", "p")).await.unwrap(),
        triples(2)
    );
    ask(endpoint(&server).by_get(true).bearer_auth("t")).await.unwrap();

    let [post, get] = &server.hits()[..] else { panic!() };
    assert_eq!(
        (post.method.as_str(), query_of(post).as_str(), post.header("authorization")),
        ("POST", QUERY, Some("Basic dTpw"))
    );
    assert_eq!(
        (get.method.as_str(), query_of(get).as_str(), get.header("authorization")),
        ("GET", QUERY, Some("Bearer t"))
    );
    let agent = post.header("user-agent").unwrap();
    assert!(agent.starts_with("redial/") && agent.ends_with("(a@b.test)"), "{agent}");
}

#[tokio::test]
async fn the_query_follows_a_redirect_and_credentials_do_not() {
    for (status, by_get) in [(301, false), (303, false), (308, false), (301, true)] {
        let has_query =
            |hit: &redial_testkit::Hit| hit.param("query").is_some() || !hit.body.is_empty();
        let new =
            Server::answering(move |hit| rdf(if has_query(hit) { triples(2) } else { triples(9) }));
        let old = Server::start([Reply::redirect(status, &new.url("/new"))]);
        assert_eq!(
            ask(endpoint(&old).by_get(by_get).bearer_auth("CANARY")).await.unwrap(),
            triples(2)
        );
        assert!(!format!("{:?}", new.hits()).contains("CANARY"));
    }
}

#[tokio::test]
async fn each_format_is_read_by_its_media_type() {
    let xml = r#"<RDF xmlns="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e/">
        <Description r:about="http://e/0"><e:p>0</e:p></Description></RDF>"#;
    for (media_type, body) in [
        ("text/turtle; charset=UTF-8", "@prefix e: <http://e/> . e:0 e:p '0' ."),
        ("text/plain", "@prefix e: <http://e/> . e:0 e:p '0' ."),
        ("application/rdf+xml", xml),
        ("application/ld+json", r#"{"@id":"http://e/0","http://e/p":"0"}"#),
    ] {
        assert_eq!(
            ask(endpoint(&Server::start([typed(media_type, body)]))).await.unwrap(),
            triples(1),
            "{media_type}"
        );
    }
}

#[tokio::test]
async fn literals_come_through_unchanged() {
    let body =
        "<a:s> <a:p> \"é\\\"\\\\\\n\\t\\u0000 Query cancelled\"@nl .\n<a:s> <a:p> \"1\"^^<a:t> .\n";
    assert_eq!(ask(endpoint(&Server::start([rdf(body)]))).await.unwrap(), body);
}

#[tokio::test]
async fn retry_after_is_honoured_even_beside_a_timeout() {
    let server =
        Server::start([Reply::status(429).retry_after("0.3").body("Query timed out"), rdf("")]);
    ask(endpoint(&server)).await.unwrap();
    assert!(server.gaps()[0] >= ms(300));
}

#[tokio::test]
async fn a_token_that_is_echoed_is_not_shown() {
    let server = Server::start([Reply::status(401).body("bad token CANARY")]);
    let error = ask(endpoint(&server).bearer_auth("CANARY")).await.unwrap_err();
    assert!(error.to_string().ends_with("bad token ***") && error.body_start() == "bad token ***");
}
