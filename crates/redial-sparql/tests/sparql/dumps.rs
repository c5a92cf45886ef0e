//! Servers that misbehave. Real ones, and blank nodes, are in `interop/test_dump.py`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use redial_sparql::{Dump, Error, ErrorKind, Mend, Summary};
use redial_testkit::{Hit, Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::{count, endpoint, literal, query_of, rdf, slice_of, table, triples};

const TRIPLES: usize = 1000;

/// One graph with one predicate. `answer` gets each `CONSTRUCT`, and the lines that it asks for.
fn store(answer: impl Fn(&str, &[&str]) -> Reply + Send + Sync + 'static) -> Server {
    Server::answering(move |hit: &Hit| {
        let (query, all) = (query_of(hit), triples(TRIPLES));
        let (offset, limit) = slice_of(&query);
        if query.starts_with("CONSTRUCT") {
            answer(&query, &Vec::from_iter(all.split_inclusive('\n').skip(offset).take(limit)))
        } else if query.contains("?redial_count") {
            count(1)
        } else if query.starts_with("SELECT ?p") {
            table(
                &["p", "count"],
                [
                    json!({ "p": { "type": "uri", "value": "http://e/p" }, "count": literal(TRIPLES) }),
                ],
            )
        } else {
            count(if query.contains("isBlank") { 0 } else { TRIPLES })
        }
    })
}

fn capped(lines: &[&str]) -> Reply {
    rdf(lines[..lines.len().min(150)].concat())
}

async fn dump(server: &Server, out: &Path, skip_invalid: bool) -> Result<Summary, Error> {
    let dump = Dump::new(endpoint(server).skip_invalid(skip_invalid).build().unwrap()).graph("a:g");
    let out = out.to_owned();
    tokio::spawn(async move { dump.to_file(&out, true).await }).await.unwrap()
}

fn assert_whole(out: &Path) {
    let (written, expected) =
        (fs::read_to_string(out).unwrap(), triples(TRIPLES).replace(" .", " <a:g> ."));
    assert_eq!(written.len(), expected.len());
    assert_eq!(BTreeSet::from_iter(written.lines()), BTreeSet::from_iter(expected.lines()));
}

fn constructs(server: &Server) -> Vec<String> {
    server.hits().iter().map(query_of).filter(|query| query.starts_with("CONSTRUCT")).collect()
}

#[tokio::test]
async fn one_query_does_where_the_server_allows_it() {
    let (server, folder) = (store(|_, lines| rdf(lines.concat())), tempdir().unwrap());
    dump(&server, &folder.path().join("all.nq"), false).await.unwrap();
    assert_whole(&folder.path().join("all.nq"));
    assert_eq!(constructs(&server).len(), 1);
}

#[tokio::test]
async fn caps_timeouts_and_pages_that_overlap_still_give_each_triple_once() {
    let servers = [
        store(|_, lines| capped(lines)),
        store(|_, lines| if lines.len() > 200 { Reply::status(504) } else { rdf(lines.concat()) }),
        store(|query, lines| {
            if query.contains("ORDER BY") {
                capped(lines)
            } else {
                rdf(triples(lines.len().min(150)))
            }
        }),
    ];
    for server in servers {
        let folder = tempdir().unwrap();
        dump(&server, &folder.path().join("all.nq"), false).await.unwrap();
        assert_whole(&folder.path().join("all.nq"));
    }
}

#[tokio::test]
async fn a_server_that_does_not_page_fails_with_numbers_and_leaves_nothing() {
    let (server, folder) = (store(|_, _| rdf(triples(150))), tempdir().unwrap());
    let error = dump(&server, &folder.path().join("all.nq"), false).await.unwrap_err();
    assert!(
        error.to_string().contains("150 different triples, where the endpoint counts 1000"),
        "{error}"
    );
    assert_eq!((error.kind(), fs::read_dir(&folder).unwrap().count()), (ErrorKind::Count, 0));
}

#[tokio::test]
async fn a_dump_resumes_in_the_middle_of_a_predicate() {
    static BROKEN: AtomicBool = AtomicBool::new(true);
    let server =
        store(|query, lines| match slice_of(query).0 >= 600 && BROKEN.load(Ordering::SeqCst) {
            true => Reply::status(400),
            false => capped(lines),
        });
    let folder = tempdir().unwrap();
    let out = folder.path().join("all.nq");
    dump(&server, &out, false).await.unwrap_err();
    BROKEN.store(false, Ordering::SeqCst);
    let before = constructs(&server).len();
    assert_eq!(dump(&server, &out, false).await.unwrap().triples, 1000);
    assert_whole(&out);
    assert!(constructs(&server)[before..].iter().all(|query| slice_of(query).0 >= 600));
}

#[tokio::test]
async fn an_invalid_triple_fails_the_dump_until_it_is_skipped_and_counted() {
    let server =
        store(|_, lines| rdf(lines[..lines.len().min(150)].concat().replace("e/500>", "e/5 0>")));
    let folder = tempdir().unwrap();
    let out = folder.path().join("all.nq");
    assert_eq!(dump(&server, &out, false).await.unwrap_err().mends(), [Mend::SkipInvalid]);
    let summary = dump(&server, &out, true).await.unwrap();
    assert_eq!((summary.triples, summary.skipped_triples, summary.expected), (999, 1, 1000));
}

#[tokio::test]
async fn a_graph_with_no_triples_does_not_replace_a_file() {
    let folder = tempdir().unwrap();
    let error =
        dump(&Server::start([count(0)]), &folder.path().join("all.nq"), false).await.unwrap_err();
    assert_eq!(error.to_string(), "the graph <a:g> has no triples; check its name");
}
