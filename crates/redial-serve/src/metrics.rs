//! Prometheus metrics. Gates are summed up, since a label for each would have no bound.

use std::future::ready;

use http::StatusCode;
use redial::{CancellationToken, Client, Fate, Stats};
use tokio::net::TcpListener;

use crate::{Calls, reply, serve};

/// Answers `/metrics` until it is dropped.
pub async fn serve_metrics(listener: TcpListener, client: Client, calls: Calls) {
    serve(listener, CancellationToken::new(), move |request| {
        ready(match request.uri().path() {
            "/metrics" => reply(
                StatusCode::OK,
                "text/plain; version=0.0.4",
                render(&client.stats(), calls.count()),
            ),
            _ => reply(StatusCode::NOT_FOUND, "text/plain", "the metrics are at /metrics\n"),
        })
    })
    .await;
}

fn render(stats: &Stats, calls: usize) -> String {
    let heading = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP redial_{name} {help}\n# TYPE redial_{name} {kind}\n")
    };
    let mut text = heading("attempts_total", "Attempts that have ended, by fate.");
    for fate in [Fate::NotSent, Fate::Refused, Fate::MaybeServed, Fate::Served] {
        text += &format!("redial_attempts_total{{fate=\"{fate}\"}} {}\n", stats.attempts(fate));
    }

    let gates = || stats.gates.iter();
    let series = [
        ("retries_total", "Retries that were waited for.", stats.retries as f64),
        ("wait_seconds_total", "Time spent in those waits.", stats.waited.as_secs_f64()),
        ("held_seconds_total", "Time that attempts were held back.", stats.held.as_secs_f64()),
        ("calls", "Calls in progress.", calls as f64),
        ("in_flight", "Requests in flight.", gates().map(|it| it.in_flight).sum::<usize>() as f64),
        (
            "queue_length",
            "Attempts that are held back.",
            gates().map(|it| it.waiting).sum::<usize>() as f64,
        ),
        ("gates", "Gates with a call in progress.", gates().len() as f64),
        (
            "gate_slots",
            "The lowest limit on requests in flight, or 0.",
            gates().filter_map(|it| it.slots).min().unwrap_or(0).into(),
        ),
        (
            "gate_rate",
            "The lowest limit on requests a second, or 0.",
            gates().filter_map(|it| it.rate).reduce(f64::min).unwrap_or(0.0),
        ),
        (
            "gate_pause_seconds",
            "What is left of the longest pause.",
            gates().map(|it| it.pause).max().unwrap_or_default().as_secs_f64(),
        ),
    ];
    for (name, help, value) in series {
        text += &format!("{}redial_{name} {value}\n", heading(name, help));
    }
    text
}
