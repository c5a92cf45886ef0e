//! The demo's API, in which each path misbehaves in one way.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::StatusCode;
use http::header::RETRY_AFTER;
use tokio::net::TcpListener;

/// How many pages it works on at once, and for how long.
pub(super) const SLOTS: u32 = 5;
pub(super) const WORK: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
struct Counts {
    reports: AtomicU32,
    orders: AtomicU32,
    charges: AtomicU32,
    /// Each racer has slots of its own.
    in_flight: [AtomicU32; 2],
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
        .route("/pages/{racer}", get(page))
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

/// Refuses what is over its limit, and does not say what that limit is.
async fn page(counts: Shared, Path(racer): Path<usize>) -> StatusCode {
    let in_flight = &counts.in_flight[racer % 2];
    let take = |taken| (taken < SLOTS).then_some(taken + 1);
    if in_flight.try_update(Ordering::SeqCst, Ordering::SeqCst, take).is_err() {
        return StatusCode::TOO_MANY_REQUESTS;
    }
    tokio::time::sleep(WORK).await;
    in_flight.fetch_sub(1, Ordering::SeqCst);
    StatusCode::OK
}

async fn charges(counts: Shared) -> String {
    counts.charges.load(Ordering::Relaxed).to_string()
}
