//! Many calls that share a gate: `cargo run -p redial --example many -- URL`.

use futures_util::future::join_all;
use redial::{Client, Fate};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of an API")?;
    let client =
        Client::builder().concurrency(20).on_retry(|retry| eprintln!("{retry}")).build()?;

    join_all((0..100).map(|_| client.get(&url).send())).await;

    let stats = client.stats();
    println!("{} served, {} refused", stats.attempts(Fate::Served), stats.attempts(Fate::Refused));
    Ok(())
}
