//! The executor and the harvester against scripted endpoints.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod dumps;
mod harvests;
mod live;
mod protocol;
mod selections;
mod wholeness;

use std::time::Duration;

use futures_util::TryStreamExt;
use redial::{Client, Policy};
use redial_sparql::{Construct, Endpoint, EndpointBuilder, Error};
use redial_testkit::{Hit, Reply, Server};
use serde_json::{Value, json};

const QUERY: &str = "CONSTRUCT WHERE { ?s ?p ?o }";

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// With one retry, and waits too short to slow a test down.
fn endpoint(server: &Server) -> EndpointBuilder {
    let policy = Policy::sparql()
        .into_builder()
        .retries(1)
        .min_wait(ms(5))
        .max_wait(ms(5))
        .idle_timeout(Some(ms(500)));
    let client = Client::builder().policy(policy.build().unwrap()).system_proxy(false);
    Endpoint::builder(&server.url("/sparql")).client(client.build().unwrap())
}

fn triples(count: usize) -> String {
    (0..count).map(|number| format!("<http://e/{number}> <http://e/p> \"{number}\" .\n")).collect()
}

fn typed(media_type: &str, body: impl AsRef<[u8]>) -> Reply {
    Reply::ok(body).header("content-type", media_type)
}

fn rdf(body: impl AsRef<[u8]>) -> Reply {
    typed("application/n-triples", body)
}

fn query_of(hit: &Hit) -> String {
    let in_form = || url::form_urlencoded::parse(&hit.body).next().unwrap().1.into_owned();
    hit.param("query").unwrap_or_else(in_form)
}

/// The result, as N-Triples.
async fn ask(endpoint: EndpointBuilder) -> Result<String, Error> {
    let graph = endpoint.build().unwrap().construct(&QUERY.parse::<Construct>().unwrap()).await?;
    Ok(graph.triples().map_ok(|triple| format!("{triple} .\n")).try_collect().await.unwrap())
}

/// The answer to a SELECT.
fn table(variables: &[&str], rows: impl IntoIterator<Item = Value>) -> Reply {
    let bindings = Vec::from_iter(rows);
    let document = json!({ "head": { "vars": variables }, "results": { "bindings": bindings } });
    typed("application/sparql-results+json", document.to_string())
}

fn literal(value: impl ToString) -> Value {
    json!({ "type": "literal", "value": value.to_string() })
}

fn count(number: usize) -> Reply {
    table(&["count"], [json!({ "count": literal(number) })])
}

/// The range that a query's last `LIMIT` and `OFFSET` ask for.
fn slice_of(query: &str) -> (usize, usize) {
    let after = |word| query.rsplit_once(word)?.1.split(' ').next()?.parse().ok();
    (after("OFFSET ").unwrap_or(0), after("LIMIT ").unwrap_or(usize::MAX))
}
