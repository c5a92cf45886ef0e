//! The same job with and without the gate.

use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::repeat_with;
use redial::{Client, Fate, Policy};

use super::api::{SLOTS, WORK};
use super::say;
use crate::exit::Usage;

const CALLS: usize = 200;
const WORKERS: usize = 40;

const ROWS: [&str; 5] =
    ["calls served", "calls lost", "requests sent", "requests refused", "seconds"];

pub(super) async fn show(api: &str) -> Result<(), Usage> {
    say!("\n{CALLS} calls, {WORKERS} at a time, with 2 retries each.");
    say!(
        "The API takes {SLOTS} at once for {WORK:?} each, and answers the rest with a bare 429.\n"
    );
    let (alone, together) = tokio::try_join!(race(api, false), race(api, true))?;
    say!("  {:<18}{:>14}{:>16}", "", "each by itself", "with the gate");
    for ((row, alone), together) in ROWS.iter().zip(alone).zip(together) {
        say!("  {row:<18}{alone:>14}{together:>16}");
    }
    Ok(())
}

async fn race(api: &str, gate: bool) -> Result<[String; 5], Usage> {
    let policy =
        Policy::standard().into_builder().gate(gate).build().map_err(redial::InvalidInput::from)?;
    let client = Client::builder().policy(policy).system_proxy(false).build()?;
    let url = format!("{api}/pages/{}", u8::from(gate));

    let start = Instant::now();
    repeat_with(|| client.get(&url).send()).take(CALLS).buffer_unordered(WORKERS).count().await;
    let stats = client.stats();
    let (served, refused) = (stats.attempts(Fate::Served), stats.attempts(Fate::Refused));
    let [a, b, c, d] =
        [served, CALLS as u64 - served, served + refused, refused].map(|it| it.to_string());
    Ok([a, b, c, d, format!("{:.1}", start.elapsed().as_secs_f64())])
}
