//! Data that is edited between two pages, and limits that outlast a query's retries.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use redial_sparql::{Dump, Error, ErrorKind, Harvest, Selection, Summary};
use redial_testkit::{Hit, Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::{QUERY, count, endpoint, literal, query_of, rdf, slice_of, table};

const CAP: usize = 100;

/// The store starts with every tenth number below this.
const END: usize = 6400;

type Numbers = BTreeSet<usize>;

fn at_first() -> Numbers {
    (0..END).step_by(10).collect()
}

fn triple(number: usize) -> String {
    format!("<e:{number}> <e:p> <e:o> .\n")
}

/// A triple for each number. `edit` is given each query for a later page, by its number from 0,
/// before it is answered. Also returns the numbers that no edit has touched.
fn store(
    edit: impl Fn(usize, &mut Numbers) + Send + Sync + 'static,
) -> (Server, Arc<Mutex<Numbers>>) {
    let (numbers, pages) = (Mutex::new(at_first()), AtomicUsize::new(0));
    let untouched = Arc::new(Mutex::new(at_first()));
    let kept = untouched.clone();
    let server = Server::answering(move |hit: &Hit| {
        let (query, mut numbers) = (query_of(hit), numbers.lock().unwrap());
        let (offset, limit) = slice_of(&query);
        if offset > 0 && limit > 1 {
            edit(pages.fetch_add(1, Ordering::SeqCst), &mut numbers);
            kept.lock().unwrap().retain(|it| numbers.contains(it));
        }
        let page = numbers.iter().copied().skip(offset).take(limit.min(CAP));
        let iri = |iri: String| json!({ "type": "uri", "value": iri });
        match query {
            _ if query.contains("VALUES ?s") => {
                let subjects =
                    query.split("<e:").filter_map(|it| it.split_once('>')?.0.parse().ok());
                rdf(String::from_iter(subjects.map(triple)))
            }
            _ if query.starts_with("CONSTRUCT") => rdf(String::from_iter(page.map(triple))),
            _ if query.contains("isBlank") => count(0),
            _ if query.contains("?redial_count") && query.contains("GROUP BY") => count(1),
            _ if query.starts_with("SELECT ?p") => {
                table(&["p"], [json!({ "p": iri("e:p".into()), "count": literal(numbers.len()) })])
            }
            _ if query.contains("COUNT") => count(numbers.len()),
            _ => table(&["s"], page.map(|it| json!({ "s": iri(format!("e:{it}")) }))),
        }
    });
    (server, untouched)
}

/// What a job has written, as numbers. None may come twice.
async fn written(
    job: impl AsyncFnOnce(&std::path::Path) -> Result<Summary, Error>,
) -> Result<Numbers, Error> {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    job(&out).await?;
    let text = fs::read_to_string(out).unwrap();
    let number = |line: &str| line.split_once("e:")?.1.split('>').next()?.parse().ok();
    let numbers: Vec<usize> = text.lines().filter_map(number).collect();
    assert_eq!(Numbers::from_iter(numbers.clone()).len(), numbers.len());
    Ok(Numbers::from_iter(numbers))
}

async fn dump(server: &Server) -> Result<Numbers, Error> {
    let dump = Dump::new(endpoint(server).build().unwrap()).graph("a:g");
    written(async |out| dump.to_file(out, false).await).await
}

async fn harvest(server: &Server) -> Result<Numbers, Error> {
    let harvest = Harvest::new(endpoint(server).build().unwrap(), QUERY.parse().unwrap());
    let harvest = harvest.select("SELECT ?s { ?s ?p ?o }".parse().unwrap()).page_size(CAP);
    written(async |out| harvest.to_file(out, false).await).await
}

/// Deletes the first `gone` numbers, and adds `new` ones from `first` on.
fn replace(numbers: &mut Numbers, gone: usize, first: usize, new: usize) {
    (0..gone).for_each(|_| _ = numbers.pop_first());
    numbers.extend((first..).filter(|it| it % 10 != 0).take(new));
}

#[tokio::test]
async fn an_edit_hides_no_triple_that_it_did_not_touch() {
    let edits = [(1, END, 1), (50, END, 50), (30, 0, 0), (0, 0, 1), (0, 0, 250), (0, END, 250)];
    for (gone, first, new) in edits {
        for when in [0, 3] {
            let edited = || {
                store(move |page, numbers| {
                    if page == when {
                        replace(numbers, gone, first, new);
                    }
                })
            };
            let ((for_dump, untouched), (for_harvest, _)) = (edited(), edited());
            for result in [dump(&for_dump).await, harvest(&for_harvest).await] {
                let missing = &*untouched.lock().unwrap() - &result.unwrap();
                assert_eq!(missing, Numbers::new(), "{gone} {first} {new} at page {when}");
            }
        }
    }
}

#[tokio::test]
async fn a_dump_outlasts_a_writer_that_never_rests() {
    let (server, untouched) = store(|page, numbers| replace(numbers, 2, END + 10 * page, 2));
    let numbers = dump(&server).await.unwrap();
    assert!(numbers.is_superset(&untouched.lock().unwrap()));
}

#[tokio::test]
async fn a_store_that_is_emptied_meanwhile_fails_the_dump() {
    let (server, _) = store(|_, numbers| numbers.clear());
    let error = dump(&server).await.unwrap_err();
    assert!(error.to_string().contains("may be reloading"), "{error}");
}

#[tokio::test]
async fn a_table_fails_on_an_edit_that_leaves_its_count_as_it_was() {
    let (server, _) = store(|page, numbers| replace(numbers, usize::from(page == 0), END, 1));
    let select = "SELECT ?s { ?s ?p ?o }".parse().unwrap();
    let selection = Selection::new(endpoint(&server).build().unwrap(), select);
    let error = selection.to_writer(std::io::sink()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Count && error.to_string().contains("do not join"),
        "{error}"
    );
}

#[tokio::test]
async fn a_job_that_has_had_answers_outlasts_its_retries_but_not_for_ever() {
    let refusing = |refused: std::ops::Range<usize>| {
        let hits = AtomicUsize::new(0);
        Server::answering(move |hit| match query_of(hit) {
            _ if refused.contains(&hits.fetch_add(1, Ordering::SeqCst)) => Reply::status(503),
            query if query.starts_with("CONSTRUCT") => rdf(triple(1)),
            query => count(usize::from(!query.contains("isBlank"))),
        })
    };
    assert_eq!(dump(&refusing(1..4)).await.unwrap(), Numbers::from([1]));
    let (down, gone) = (refusing(0..usize::MAX), refusing(1..usize::MAX));
    for server in [&down, &gone] {
        assert_eq!(dump(server).await.unwrap_err().status().unwrap(), 503);
    }
    assert!(down.hit_count() == 2 && gone.hit_count() > 3);
}
