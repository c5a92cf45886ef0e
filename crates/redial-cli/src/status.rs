//! `redial status`.

use std::time::Duration;

use clap::Args;
use redial::{Client, Policy};
use serde::Deserialize;

use crate::console::{self, note};
use crate::exit::{Exit, Usage};

/// A server that is up answers at once.
const PATIENCE: Duration = Duration::from_secs(5);

const COLUMNS: [&str; 7] = ["API", "ACCOUNT", "SCOPE", "LIMITS", "IN FLIGHT", "WAITING", "STATE"];

#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  redial status 9090")]
pub(crate) struct StatusArgs {
    /// The server's --metrics address: HOST:PORT, or a port on loopback
    #[arg(value_name = "ADDR")]
    address: String,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Status {
    gates: Vec<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gate {
    api: Option<String>,
    origin: Option<String>,
    account: Option<String>,
    scope: Option<String>,
    limits: Vec<Limit>,
    in_flight: u64,
    waiting: u64,
    pause_ms: u64,
    probing: bool,
    requests_left: Option<u64>,
    reset_ms: Option<u64>,
    tokens_left: Option<u64>,
}

#[derive(Deserialize)]
struct Limit {
    kind: String,
    value: String,
    source: String,
}

pub(crate) async fn run(args: StatusArgs) -> Result<Exit, Usage> {
    let address = args.address.trim_start_matches(':');
    let mut url = redial::parse_url(&match address.parse::<u16>() {
        Ok(port) => format!("http://127.0.0.1:{port}"),
        Err(_) if address.contains("://") => address.to_owned(),
        Err(_) => format!("http://{address}"),
    })?;
    url.set_path("/status");
    let policy = Policy::standard().into_builder().retries(0).timeout(PATIENCE).build();
    let client = Client::builder()
        .system_proxy(false)
        .policy(policy.map_err(redial::InvalidInput::from)?)
        .build()?;

    let answer =
        client.get(url).send().await.map_err(|error| error.to_string()).and_then(|answer| {
            let status = serde_json::from_slice(answer.body())
                .map_err(|_| "that is not the --metrics address of a redial")?;
            Ok(if args.json { format!("{}\n", answer.text()) } else { table(&status) })
        });
    match answer {
        Ok(text) => console::print(text.as_bytes())
            .map(|_| Exit::Success)
            .map_err(Usage::io("write to stdout")),
        Err(why) => {
            note!(
                "cannot get the status from {}: {why}",
                redial::without_credentials(&args.address)
            );
            Ok(Exit::Failed)
        }
    }
}

fn table(status: &Status) -> String {
    let rows: Vec<_> = [COLUMNS.map(str::to_owned)]
        .into_iter()
        .chain(status.gates.iter().map(Gate::cells))
        .collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; COLUMNS.len()] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS.len()]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

impl Gate {
    fn cells(&self) -> [String; COLUMNS.len()] {
        let time = |ms: u64| humantime::format_duration(Duration::from_secs(ms.div_ceil(1000)));
        let limit = |Limit { kind, value, source }: &Limit| match kind.as_str() {
            "slots" => format!("{value} at once ({source})"),
            "token-rate" => format!("{value} of tokens ({source})"),
            _ => format!("{value} ({source})"),
        };
        let state = [
            (self.pause_ms > 0).then(|| format!("paused for {}", time(self.pause_ms))),
            self.probing.then(|| "down, probing".to_owned()),
            self.requests_left
                .zip(self.reset_ms)
                .map(|(left, ms)| format!("{left} requests left for {}", time(ms))),
            self.tokens_left.map(|left| format!("{left} tokens left")),
        ];
        [
            self.api.clone().or(self.origin.clone()).unwrap_or_default(),
            self.account.clone().unwrap_or_default(),
            self.scope.clone().unwrap_or_default(),
            self.limits.iter().map(limit).collect::<Vec<_>>().join(", "),
            self.in_flight.to_string(),
            self.waiting.to_string(),
            state.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
        .map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
    }
}
