//! Reads a JSON array of requests, and prints the body of each answer, or else its status, in another.

use std::collections::BTreeMap;
use std::error::Error;
use std::{fs, io};

use futures_util::{future, stream};
use redial::{Body, Bytes, Client, Policy};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Case {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    kind: String,
    /// The file that holds the body.
    path: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let cases: Vec<Case> = serde_json::from_reader(io::stdin())?;
    let policy = Policy::standard().into_builder().gate(false).build()?;
    let client = Client::builder().policy(policy).system_proxy(false).build()?;
    let answers = future::try_join_all(cases.iter().map(|case| send(&client, case))).await?;
    println!("{}", Value::from(answers));
    Ok(())
}

async fn send(client: &Client, case: &Case) -> Result<Value, Box<dyn Error>> {
    let request = client.request(case.method.parse()?, &case.url);
    let request = case.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
    let bytes = fs::read(&case.path)?;
    let request = match case.kind.as_str() {
        "none" => request,
        "file" => request.body(Body::file(&case.path)?),
        "stream" => {
            let pieces: Vec<_> = bytes.chunks(1000).map(Bytes::copy_from_slice).collect();
            request.body(Body::stream(stream::iter(pieces.into_iter().map(io::Result::Ok))))
        }
        _ => request.body(bytes),
    };
    let response = request.send().await?;
    Ok(match response.is_ok() {
        true => serde_json::from_slice(response.body())?,
        false => response.status().as_u16().into(),
    })
}
