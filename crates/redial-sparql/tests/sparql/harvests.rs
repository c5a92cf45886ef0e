use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use redial_sparql::{ErrorKind, Format, Harvest};
use redial_testkit::{Hit, Reply, Server};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{QUERY, endpoint, ms, query_of, rdf, table, triples};

fn rows(terms: impl Iterator<Item = Value>) -> Reply {
    table(&["s"], terms.map(|term| json!({ "s": term })))
}

/// An endpoint with 20 subjects, which gives at most 7 rows of a SELECT. `answer` gets the subjects
/// of a batch and their triples.
fn store(answer: impl Fn(&[usize], String) -> Reply + Send + Sync + 'static) -> Server {
    Server::answering(move |hit: &Hit| {
        let query = query_of(hit);
        if let Some((_, offset)) = query.split_once("OFFSET ") {
            let subjects = (offset.parse().unwrap()..20).take(7);
            return rows(
                subjects
                    .map(|number| json!({ "type": "uri", "value": format!("http://e/{number}") })),
            );
        }
        let subjects: Vec<usize> = query
            .split("<http://e/")
            .skip(1)
            .map(|it| it.split('>').next().unwrap().parse().unwrap())
            .collect();
        answer(
            &subjects,
            subjects
                .iter()
                .map(|it| triples(it + 1).lines().last().unwrap().to_owned() + "\n")
                .collect(),
        )
    })
}

fn harvest(server: &Server) -> Harvest {
    let harvest = Harvest::new(endpoint(server).build().unwrap(), QUERY.parse().unwrap());
    harvest.select("SELECT ?s { ?s a ?t }".parse().unwrap()).batch_size(5)
}

fn sorted(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn lines_in(path: &Path) -> Vec<String> {
    sorted(&fs::read_to_string(path).unwrap())
}

#[tokio::test]
async fn capped_pages_and_batches_that_are_too_much_still_give_everything_once() {
    let server = store(|subjects, body| match subjects.len() {
        4.. => rdf(&body[..body.len() / 2]).header("x-sql-state", "S1TAT"),
        3 => rdf(body + "## Query cancelled due to timeout"),
        _ => rdf(body),
    });
    let folder = tempdir().unwrap();
    let summary = harvest(&server).to_file(&folder.path().join("all.nt"), false).await.unwrap();
    assert_eq!(lines_in(&folder.path().join("all.nt")), sorted(&triples(20)));
    assert!(summary.splits > 0 && summary.triples == 20 && summary.rows == 20, "{summary:?}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[tokio::test]
async fn one_row_that_is_too_much_fails_with_its_name() {
    let server =
        store(|subjects, body| if subjects.contains(&6) { Reply::status(206) } else { rdf(body) });
    let error = harvest(&server).to_writer(std::io::sink()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::TooMuch && error.to_string().contains("<http://e/6>"),
        "{error}"
    );
}

#[tokio::test]
async fn a_pause_holds_for_batches_and_pages_alike() {
    let first = AtomicBool::new(true);
    let server = store(move |_, body| match first.swap(false, Ordering::SeqCst) {
        true => Reply::status(429).retry_after("1"),
        false => rdf(body).after(ms(100)),
    });
    harvest(&server).batch_size(3).to_writer(std::io::sink()).await.unwrap();
    let hits = server.hits();
    assert!(hits[3..].iter().all(|hit| hit.at - hits[1].at >= ms(1000)));
}

#[tokio::test]
async fn a_failed_harvest_leaves_no_file_and_resumes_where_it_was() {
    static BROKEN: AtomicBool = AtomicBool::new(true);
    let server =
        store(|subjects, body| match subjects.contains(&12) && BROKEN.load(Ordering::SeqCst) {
            true => Reply::status(500),
            false => rdf(body + "<a:shared> <a:p> <a:o> .\n"),
        });
    let (folder, harvest) = (tempdir().unwrap(), harvest(&server).concurrency(1).deduplicate(true));
    let (out, draft) = (folder.path().join("all.nt"), folder.path().join("all.nt.part"));
    harvest.to_file(&out, false).await.unwrap_err();
    assert!(!out.exists());
    BROKEN.store(false, Ordering::SeqCst);
    fs::write(&draft, fs::read_to_string(&draft).unwrap() + "<a:torn").unwrap();

    let other_graph = harvest.clone().graph("a:g").to_file(&out, true).await.unwrap_err();
    assert!(other_graph.to_string().contains("another job"), "{other_graph}");
    assert!(
        harvest.to_file(&out, false).await.unwrap_err().mends() == [redial_sparql::Mend::Resume]
    );

    let verifying =
        Harvest::new(endpoint(&server).verify(true).build().unwrap(), QUERY.parse().unwrap());
    let verifying = verifying.select("SELECT ?s { ?s a ?t }".parse().unwrap()).deduplicate(true);
    assert!(verifying.to_file(&out, true).await.unwrap_err().to_string().contains("not verified"));

    assert_eq!(harvest.to_file(&out, true).await.unwrap().triples, 21);
    assert_eq!(lines_in(&out), sorted(&(triples(20) + "<a:shared> <a:p> <a:o> .")));
    assert_eq!(
        server.hits().iter().filter(|hit| query_of(hit).contains("<http://e/0>")).count(),
        1
    );
}

#[tokio::test]
async fn a_single_query_leaves_its_whole_answer_or_nothing() {
    let cut = || rdf(triples(30_000)).cut_after(triples(20_000).len());
    let server = Server::start([cut(), cut(), cut(), rdf(triples(3)), rdf(triples(4))]);
    let harvest = Harvest::new(endpoint(&server).build().unwrap(), QUERY.parse().unwrap());
    let folder = tempdir().unwrap();
    let (out, files) = (folder.path().join("all.nt"), || fs::read_dir(&folder).unwrap().count());

    harvest.to_file(&out, false).await.unwrap_err();
    assert_eq!(files(), 0);
    harvest.to_file(&out, false).await.unwrap();
    assert_eq!((fs::read_to_string(&out).unwrap(), files()), (triples(3), 1));
    harvest.format(Format::NQuads).graph("a:g").to_file(&out, false).await.unwrap();
    assert_eq!(fs::read_to_string(&out).unwrap(), triples(4).replace(" .", " <a:g> ."));
}

#[tokio::test]
async fn blank_nodes_of_different_responses_never_meet() {
    let (server, folder) = (store(|_, _| rdf("_:b <a:p> _:b .")), tempdir().unwrap());
    harvest(&server).deduplicate(true).to_file(&folder.path().join("b.nt"), false).await.unwrap();
    let lines = lines_in(&folder.path().join("b.nt"));
    assert_eq!(lines.len(), 4);
    assert!(lines.iter().all(|line| line.split(' ').next() == line.split(' ').nth(2)));
}

#[tokio::test]
async fn values_stay_terms_and_a_blank_node_is_refused() {
    let text = json!({ "type": "literal", "value": "\" } DROP ALL \\u0022", "xml:lang": "en" });
    let server = Server::start([rows([text].into_iter()), rows([].into_iter()), rdf("")]);
    harvest(&server).to_writer(std::io::sink()).await.unwrap();
    assert!(
        query_of(&server.hits()[2]).contains(r#"VALUES ?s { "\" } DROP ALL \\\u00750022"@en }"#)
    );

    let server =
        Server::start([rows([json!({ "type": "bnode", "value": "nodeID://b1" })].into_iter())]);
    let error = harvest(&server).to_writer(std::io::sink()).await.unwrap_err();
    assert!(error.to_string().contains("row 1 of the SELECT holds a blank node"), "{error}");
}

#[tokio::test]
async fn turtle_and_n_quads_are_written() {
    let (server, folder) = (
        Server::start([rdf("<a:s> <a:p> <a:o>, \"x y\" . <a:t> <a:p> <a:o> .")]),
        tempdir().unwrap(),
    );
    for (name, expected) in [
        ("a.TTL", "<a:s> <a:p> <a:o> ;\n    <a:p> \"x y\" .\n<a:t> <a:p> <a:o> .\n"),
        (
            "a.nq",
            "<a:s> <a:p> <a:o> <a:g> .\n<a:s> <a:p> \"x y\" <a:g> .\n<a:t> <a:p> <a:o> <a:g> .\n",
        ),
    ] {
        let (out, harvest) = (
            folder.path().join(name),
            Harvest::new(endpoint(&server).build().unwrap(), QUERY.parse().unwrap()),
        );
        harvest
            .graph("a:g")
            .format(Format::of_path(&out).unwrap())
            .to_file(&out, false)
            .await
            .unwrap();
        assert_eq!(fs::read_to_string(out).unwrap(), expected);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[tokio::test]
async fn a_single_query_survives_the_removal_of_its_empty_draft() {
    let folder = tempdir().unwrap();
    let (out, draft) = (folder.path().join("all.nt"), folder.path().join("all.nt.part"));
    let server = Server::answering(move |_: &Hit| {
        fs::remove_file(&draft).unwrap();
        rdf(triples(3))
    });
    let harvest = Harvest::new(endpoint(&server).build().unwrap(), QUERY.parse().unwrap());
    harvest.to_file(&out, false).await.unwrap();
    assert_eq!(fs::read_to_string(out).unwrap(), triples(3));
}

#[tokio::test]
async fn rows_that_come_in_one_answer_are_never_sorted() {
    let terms = [
        json!({ "type": "typed-literal", "value": "s", "datatype": "http://www.w3.org/2001/XMLSchema#string" }),
        json!({ "type": "literal", "value": "x", "xml:lang": "en-GB" }),
    ];
    let server = Server::start([rows(terms.into_iter()), rows([].into_iter()), rdf("")]);
    harvest(&server).to_writer(std::io::sink()).await.unwrap();
    let queries: Vec<_> = server.hits().iter().map(query_of).collect();
    assert!(queries.len() == 3 && !queries.concat().contains("ORDER BY"), "{queries:?}");
    assert!(queries[2].contains(r#"{ "s"^^<http://www.w3.org/2001/XMLSchema#string> "x"@en-GB }"#));
}

#[tokio::test]
async fn too_few_triples_leave_the_old_file_and_nothing_to_resume() {
    let (server, folder) = (store(|_, body| rdf(body)), tempdir().unwrap());
    let out = folder.path().join("all.nt");
    fs::write(&out, "old").unwrap();
    let error = harvest(&server).min_triples(21).to_file(&out, false).await.unwrap_err();
    assert_eq!(error.to_string(), "the result has 20 triples, and at least 21 are required");
    assert_eq!(
        (fs::read_to_string(&out).unwrap(), fs::read_dir(&folder).unwrap().count()),
        ("old".into(), 1)
    );
    harvest(&server).min_triples(20).to_file(&out, false).await.unwrap();
}

#[tokio::test]
async fn turtle_has_the_querys_prefixes_and_gz_is_gzip() {
    let server = Server::start([rdf(r#"<e:s> <e:p> <e:a/b>, "<e:x>", "1"^^<e:t> ."#)]);
    let query = format!("PREFIX e: <e:> PREFIX r: <relative> {QUERY}").parse().unwrap();
    let (folder, harvest) =
        (tempdir().unwrap(), Harvest::new(endpoint(&server).build().unwrap(), query));
    let out = folder.path().join("all.ttl.GZ");
    harvest.format(Format::of_path(&out).unwrap()).to_file(&out, false).await.unwrap();
    assert_eq!(
        std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(out).unwrap()))
            .unwrap(),
        "@prefix e: <e:> .\ne:s e:p <e:a/b> ;\n    e:p \"<e:x>\" ;\n    e:p \"1\"^^e:t .\n"
    );
}
