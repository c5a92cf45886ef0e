//! The demo's API, in which each path misbehaves in one way.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::StatusCode;
use http::header::RETRY_AFTER;
use tokio::net::TcpListener;

#[derive(Debug, Default)]
struct Counts {
    reports: AtomicU32,
    orders: AtomicU32,
    charges: AtomicU32,
}

type Shared = State<Arc<Counts>>;

/// Serves until the process ends, and returns its base URL.
pub(super) async fn start() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let base_url = format!("http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route("/report", get(report))
        .route("/orders", post(order))
        .route("/charges", post(charge).get(charges))
        .with_state(Arc::default());
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(base_url)
}

async fn report(counts: Shared) -> Response {
    match counts.reports.fetch_add(1, Ordering::Relaxed) {
        0 => (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response(),
        1 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => StatusCode::OK.into_response(),
    }
}

async fn order(counts: Shared) -> StatusCode {
    match counts.orders.fetch_add(1, Ordering::Relaxed) {
        0 => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::CREATED,
    }
}

/// Does the work, and then loses the answer as a gateway would.
async fn charge(counts: Shared) -> StatusCode {
    counts.charges.fetch_add(1, Ordering::Relaxed);
    StatusCode::GATEWAY_TIMEOUT
}

async fn charges(counts: Shared) -> String {
    counts.charges.load(Ordering::Relaxed).to_string()
}
