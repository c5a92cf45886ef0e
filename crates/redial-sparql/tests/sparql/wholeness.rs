use redial_sparql::ErrorKind::{self, Broken, InvalidTerm, TooMuch, WrongType};
use redial_testkit::{Reply, Server};

use crate::{QUERY, ask, count, endpoint, query_of, rdf, triples, typed};

fn raw(headers: &str, body: &str) -> Reply {
    Reply::raw(format!("HTTP/1.1 200 OK\r\ncontent-type: text/turtle\r\n{headers}\r\n{body}"))
}

#[tokio::test]
async fn a_broken_answer_is_never_a_success_and_its_retry_repeats_no_triple() {
    let part = triples(100);
    let trace = "<http://e/1> <httpSPARQL-QUERY: queryStr=CONSTRUCT\njava.util.concurrent.TimeoutException\n\tat A.<init>(A.java:1)";
    let broken: [(Reply, ErrorKind); 13] = [
        (rdf(triples(200)).cut_after(part.len()), Broken),
        (rdf(triples(200)).gzip().cut_after(300), Broken),
        (raw("transfer-encoding: chunked\r\n", &format!("{:x}\r\n{part}\r\n", part.len())), Broken),
        (raw("", &format!("{part}<http://e/1> <http")), Broken),
        (rdf(format!("{part}<http://e/1> <http://e/p> ")), Broken),
        (rdf(format!("{part}{trace}")), TooMuch),
        (rdf(format!("{part}# Query timed out, see https://help.test/")), TooMuch),
        (
            typed(
                "application/rdf+xml",
                r#"<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description r:about="a:s"></r:Description>"#,
            ),
            Broken,
        ),
        (typed("application/rdf+xml", ""), Broken),
        (typed("application/ld+json", r#"{"error":"Query timed out"}"#), TooMuch),
        (
            rdf(format!(
                "{part}##  Query cancelled due to timeout during execution   ##\n##  Incomplete results ##\n"
            )),
            TooMuch,
        ),
        (rdf(format!("{part}The SPARQL operation has been cancelled")), TooMuch),
        (rdf(format!("{part}\n !!!!>># An error has occurred")), Broken),
    ];
    for (reply, kind) in broken {
        let error = ask(endpoint(&Server::start([reply.clone()]))).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_eq!(
            ask(endpoint(&Server::start([reply, rdf(triples(200))]))).await.unwrap(),
            triples(200)
        );
    }
}

#[tokio::test]
async fn what_another_try_would_not_mend_fails_at_once_with_its_cause() {
    for (reply, kind, words) in [
        (rdf(triples(5)).header("x-sql-state", "S1TAT"), TooMuch, "incomplete (X-SQL-State: S1TAT"),
        (Reply::status(206).body(triples(5)), TooMuch, "206"),
        (rdf(triples(5)).header("x-sparql-maxrows", "5"), TooMuch, "X-SPARQL-MaxRows"),
        (rdf(triples(2) + "<a:s> <a:p> <<( <a:s> <a:p> <a:o> )>> .\n"), InvalidTerm, "RDF 1.2"),
        (rdf("<a:s> <a:p> \"x\"@ar--rtl .\n"), InvalidTerm, "RDF 1.2"),
        (typed("text/turtle", "VERSION \"1.2\"\n<a:s> <a:p> 1 ."), InvalidTerm, "RDF 1.2"),
        (
            Reply::status(404).body("<html><h1>Gone</h1>"),
            ErrorKind::Status,
            "with an HTML page; check",
        ),
        (
            Reply::status(400).body("<html><style>p{}</style><p>Bad <b>query"),
            ErrorKind::Status,
            "Request: Bad query",
        ),
        (rdf(triples(5)).stall_after(10), TooMuch, "timed out"),
        (Reply::status(202), ErrorKind::Status, "202"),
        (
            typed("application/ld+json", r#"{"@id":"http://e/a b","http://e/p":1}"#),
            InvalidTerm,
            "<http://e/a b>",
        ),
        (typed("text/html", ""), WrongType, "HTML page"),
        (rdf("<!DOCTYPE html><p>Sign in"), WrongType, "HTML page"),
        (typed("application/json", "{}"), WrongType, "application/json"),
        (rdf(triples(2) + "<http://e/a b> <a:p> 1 ."), InvalidTerm, "line 3"),
    ] {
        let server = Server::start([reply]);
        let error = ask(endpoint(&server)).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!((error.kind(), server.hit_count()), (kind, 1), "{error}");
    }
}

#[tokio::test]
async fn a_size_that_looks_like_a_cap_is_counted_whatever_the_server_is_called() {
    for (size, counted) in [(5001, 6000), (251, 252), (500, 501), (4096, 5000)] {
        let error =
            ask(endpoint(&Server::start([rdf(triples(size)), count(counted)]))).await.unwrap_err();
        let words = format!("stops at {size} triples, and the endpoint counts {counted}");
        assert!(error.kind() == TooMuch && error.to_string().contains(&words), "{error}");
    }
    let whole = Server::start([rdf(triples(10_000)), count(10_000)]);
    assert_eq!(ask(endpoint(&whole)).await.unwrap(), triples(10_000));
    let ordinary = Server::start([rdf(triples(1234))]);
    assert_eq!((ask(endpoint(&ordinary)).await.is_ok(), ordinary.hit_count()), (true, 1));
}

#[tokio::test]
async fn with_no_count_a_longer_answer_or_else_the_size_decides() {
    let made_up =
        |size| (0..size).map(|n| format!("<urn:redial:s> <a:p> {n} .\n")).collect::<String>();
    for (size, trial, is_proven) in [
        (2001, rdf(made_up(2002)), Some(true)),
        (2000, rdf(made_up(2000)), None),
        (2001, Reply::status(400), None),
        (2000, Reply::status(400), Some(false)),
    ] {
        let server = Server::start([rdf(triples(size)), Reply::status(400), trial]);
        let graph = endpoint(&server).build().unwrap().construct(&QUERY.parse().unwrap()).await;
        assert_eq!(graph.ok().map(|it| it.end_is_proven()), is_proven, "{size}");
    }
}

#[tokio::test]
async fn an_empty_result_and_a_stated_cap_are_believed() {
    assert_eq!(ask(endpoint(&Server::start([rdf("# Empty NT\n")]))).await.unwrap(), "");
    assert!(ask(endpoint(&Server::start([rdf(triples(10_000))])).cap(0)).await.is_ok());
    assert!(ask(endpoint(&Server::start([rdf(triples(7))])).cap(7)).await.is_err());
}

#[tokio::test]
async fn a_cut_between_statements_of_an_unframed_body_is_flagged_and_a_count_catches_it() {
    let server = Server::answering(|hit| {
        if query_of(hit).contains("COUNT") { count(100) } else { raw("", &triples(50)) }
    });
    let graph =
        endpoint(&server).build().unwrap().construct(&QUERY.parse().unwrap()).await.unwrap();
    assert!(!graph.end_is_proven());
    let error = ask(endpoint(&server).verify(true)).await.unwrap_err();
    assert!(error.to_string().contains("50 of 100 triples"), "{error}");

    let server = Server::start([rdf(triples(10_000)), count(10_000)]);
    assert!(ask(endpoint(&server).verify(true)).await.is_ok());
}

#[tokio::test]
async fn invalid_iris_can_be_skipped_without_losing_their_neighbours() {
    let server = Server::start([typed(
        "text/turtle",
        "<a:s> <a:p> <http://e/a b>, <a:o>, <http://e/#a#b> ; <a:q> 'x' .",
    )]);
    let endpoint = || endpoint(&server).skip_invalid(true);
    assert_eq!(ask(endpoint()).await.unwrap(), "<a:s> <a:p> <a:o> .\n<a:s> <a:q> \"x\" .\n");
    assert_eq!(
        endpoint().build().unwrap().construct(&QUERY.parse().unwrap()).await.unwrap().skipped(),
        2
    );
}

#[tokio::test]
async fn a_limit_explains_a_round_size_only_if_it_counts_triples() {
    let endpoint = |server| endpoint(server).build().unwrap();
    let server = Server::start([rdf(format!("\u{feff}{}", triples(10_000)))]);
    for (template, is_whole) in [("?s ?p ?o", true), ("?s ?p ?o, 1", false)] {
        let query = format!("CONSTRUCT {{ {template} }} {{}} LIMIT 10000").parse().unwrap();
        assert_eq!(endpoint(&server).construct(&query).await.is_ok(), is_whole);
    }
}

#[tokio::test]
async fn each_servers_way_of_saying_too_much_is_known() {
    let echo = format!(
        "SPARQL-QUERY: queryStr={}\njava.util.concurrent.TimeoutException",
        "<a:s> ".repeat(40_000)
    );
    let virtuoso = |text| Reply::status(400).body(format!("Virtuoso 37000 Error {text}"));
    for (reply, kind) in [
        (Reply::status(500).body(&echo), TooMuch),
        (rdf(triples(3) + &echo), TooMuch),
        (Reply::status(500).body("Tried to allocate 3 GB, but only 1 GB were available"), TooMuch),
        (Reply::status(524), TooMuch),
        (virtuoso("SR353: Sorted TOP clause specifies more then 20000 rows to sort"), TooMuch),
        (
            virtuoso(
                "SP030: SPARQL compiler, line 0: Too many arguments for standard built-in function",
            ),
            TooMuch,
        ),
        (virtuoso("SP030: SPARQL compiler, line 1: Undefined namespace prefix"), ErrorKind::Status),
    ] {
        let error = ask(endpoint(&Server::start([reply]))).await.unwrap_err();
        assert!(error.kind() == kind && error.body_start().len() <= 8 << 10, "{error}");
    }
}

#[tokio::test]
async fn any_language_tag_that_the_grammar_allows_is_kept_in_lower_case() {
    let server = Server::start([rdf("<a:s> <a:p> \"x\"@zh-classical, \"x\"@en-GB .")]);
    let expected = "<a:s> <a:p> \"x\"@zh-classical .\n<a:s> <a:p> \"x\"@en-gb .\n";
    assert_eq!(ask(endpoint(&server)).await.unwrap(), expected);
}
