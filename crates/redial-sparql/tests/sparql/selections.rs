use std::fs;

use redial_sparql::{Error, ErrorKind, Selection, Summary, TableFormat};
use redial_testkit::{Hit, Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::{count, endpoint, literal, query_of, slice_of, table};

async fn select(server: &Server, format: TableFormat) -> Result<(String, Summary), Error> {
    let folder = tempdir().unwrap();
    let out = folder.path().join("rows");
    let selection =
        Selection::new(endpoint(server).build().unwrap(), "SELECT * {}".parse().unwrap());
    let ended = selection.format(format).to_file(&out).await;
    assert_eq!(fs::read_dir(&folder).unwrap().count(), usize::from(ended.is_ok()));
    ended.map(|summary| (fs::read_to_string(out).unwrap(), summary))
}

fn numbers(numbers: impl Iterator<Item = usize>) -> Reply {
    table(&["n"], numbers.map(|number| json!({ "n": literal(number) })))
}

/// Counts 20 rows, of which `distinct` differ, and gives 7 at a time.
fn capped(distinct: usize, row: fn(usize) -> Option<usize>) -> Server {
    Server::answering(move |hit: &Hit| match query_of(hit) {
        query if query.contains("DISTINCT") => count(distinct),
        query if query.contains("COUNT") => count(20),
        query => numbers((slice_of(&query).0..20).take(7).filter_map(row)),
    })
}

#[tokio::test]
async fn all_rows_come_past_a_cap_with_their_duplicates() {
    let (csv, _) = select(&capped(10, |at| Some(at / 2)), TableFormat::Csv).await.unwrap();
    assert_eq!(csv, (0..20).fold("n\r\n".to_owned(), |csv, at| format!("{csv}{}\r\n", at / 2)));
}

#[tokio::test]
async fn pages_that_end_early_or_overlap_fail_with_numbers() {
    for (server, numbers) in [
        (capped(20, |at| (at < 15).then_some(at)), "15 rows where the endpoint counts 20"),
        (capped(20, |at| Some(at % 7)), "7 different rows where the endpoint counts 20"),
    ] {
        let error = select(&server, TableFormat::Csv).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Count && error.to_string().contains(numbers), "{error}");
    }
}

#[tokio::test]
async fn with_no_count_only_an_answer_that_shows_no_cap_is_taken() {
    let (_, summary) =
        select(&Server::start([Reply::status(400), numbers(0..5)]), TableFormat::Csv)
            .await
            .unwrap();
    assert_eq!((summary.rows, summary.unproven), (5, 1));
    let error = select(&Server::start([Reply::status(400), numbers(0..10_000)]), TableFormat::Csv)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooMuch);
}

#[tokio::test]
async fn csv_is_safe_to_open_and_the_other_formats_are_exact() {
    let rows = [
        json!({ "a": literal("=1+1"), "b": { "type": "typed-literal", "value": "-5", "datatype": "a:int" } }),
        json!({ "b": { "type": "literal", "value": "@x\t\"y\"", "xml:lang": "en-GB" } }),
        json!({ "a": { "type": "bnode", "value": "nodeID://b1" }, "b": { "type": "uri", "value": "a:b c" } }),
    ];
    let written = async |format| {
        select(&Server::start([count(3), table(&["a", "b"], rows.clone())]), format)
            .await
            .unwrap()
            .0
    };
    assert_eq!(
        written(TableFormat::Csv).await,
        "a,b\r\n'=1+1,-5\r\n,\"'@x\t\"\"y\"\"\"\r\n_:bnodeID_3a_2f_2fb1,a:b c\r\n"
    );
    assert_eq!(
        written(TableFormat::Tsv).await,
        "?a\t?b\n\"=1+1\"\t\"-5\"^^<a:int>\n\t\"@x\\t\\\"y\\\"\"@en-GB\n_:bnodeID_3a_2f_2fb1\t<a:b\\u0020c>\n"
    );
    assert_eq!(
        written(TableFormat::JsonLines).await.lines().next().unwrap(),
        r#"{"a":{"type":"literal","value":"=1+1"},"b":{"type":"literal","value":"-5","datatype":"a:int"}}"#
    );
}
