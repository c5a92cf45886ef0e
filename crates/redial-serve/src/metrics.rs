//! Prometheus metrics. Gates are summed up, since a label for each would have no bound.

use std::future::ready;
use std::sync::Arc;

use http::StatusCode;
use redial::{CancellationToken, Client, Fate, Stats};
use tokio::net::TcpListener;

use crate::{Calls, reply, serve, status};

/// The client of one API.
#[derive(Clone, Debug)]
pub struct Watched {
    /// The value of its metrics' `api` label. There is no label if it is empty.
    pub name: String,
    /// Its client.
    pub client: Client,
}

/// A metric's name, its help, and how to read it.
type Series = (&'static str, &'static str, fn(&Stats) -> f64);

const SERIES: [Series; 9] = [
    ("retries_total", "Retries that were waited for.", |it| it.retries as f64),
    ("wait_seconds_total", "Time spent in those waits.", |it| it.waited.as_secs_f64()),
    ("held_seconds_total", "Time that attempts were held back.", |it| it.held.as_secs_f64()),
    ("in_flight", "Requests in flight.", |it| {
        it.gates.iter().map(|gate| gate.in_flight).sum::<usize>() as f64
    }),
    ("queue_length", "Attempts that are held back.", |it| {
        it.gates.iter().map(|gate| gate.waiting).sum::<usize>() as f64
    }),
    ("gates", "Gates with a call in progress.", |it| it.gates.len() as f64),
    ("gate_slots", "The lowest limit on requests in flight, or 0.", |it| {
        it.gates.iter().filter_map(|gate| gate.slots).min().unwrap_or(0).into()
    }),
    ("gate_rate", "The lowest limit on requests a second, or 0.", |it| {
        it.gates.iter().filter_map(|gate| gate.rate).reduce(f64::min).unwrap_or(0.0)
    }),
    ("gate_pause_seconds", "What is left of the longest pause.", |it| {
        it.gates.iter().map(|gate| gate.pause).max().unwrap_or_default().as_secs_f64()
    }),
];

/// Answers `/metrics` and `/status` until it is dropped.
pub async fn serve_metrics(listener: TcpListener, client: Client, calls: Calls) {
    serve_status(listener, vec![Watched { name: String::new(), client }], calls).await;
}

/// Like [`serve_metrics`], for several APIs.
pub async fn serve_status(listener: TcpListener, apis: Vec<Watched>, calls: Calls) {
    let apis = Arc::new(apis);
    serve(listener, CancellationToken::new(), move |request| {
        ready(match request.uri().path() {
            "/metrics" => {
                reply(StatusCode::OK, "text/plain; version=0.0.4", render(&apis, calls.count()))
            }
            "/status" => {
                reply(StatusCode::OK, "application/json", status::render(&apis, calls.count()))
            }
            _ => reply(StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n"),
        })
    })
    .await;
}

fn render(apis: &[Watched], calls: usize) -> String {
    let heading = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP redial_{name} {help}\n# TYPE redial_{name} {kind}\n")
    };
    let sample = |name: &str, labels: &[(&str, &str)], value: f64| {
        let given = labels.iter().filter(|(_, value)| !value.is_empty());
        let labels =
            given.map(|(name, value)| format!("{name}={value:?}")).collect::<Vec<_>>().join(",");
        if labels.is_empty() {
            format!("redial_{name} {value}\n")
        } else {
            format!("redial_{name}{{{labels}}} {value}\n")
        }
    };
    let apis: Vec<_> = apis.iter().map(|api| (api.name.as_str(), api.client.stats())).collect();

    let mut text = heading("calls", "Calls in progress.") + &sample("calls", &[], calls as f64);
    text += &heading("attempts_total", "Attempts that have ended, by fate.");
    for (api, stats) in &apis {
        for fate in Fate::ALL {
            text += &sample(
                "attempts_total",
                &[("api", api), ("fate", fate.as_str())],
                stats.attempts(fate) as f64,
            );
        }
    }
    for (name, help, read) in SERIES {
        text += &heading(name, help);
        text.extend(apis.iter().map(|(api, stats)| sample(name, &[("api", api)], read(stats))));
    }
    text
}
