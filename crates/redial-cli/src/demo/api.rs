//! The demo's API, in which each path misbehaves in one way.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Method, Response, StatusCode};
use redial::CancellationToken;
use tokio::net::TcpListener;

/// How many pages it works on at once, and for how long.
pub(super) const SLOTS: u32 = 5;
pub(super) const WORK: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
struct Api {
    reports: AtomicU32,
    orders: AtomicU32,
    charges: AtomicU32,
    /// Each racer has slots of its own.
    in_flight: [AtomicU32; 2],
}

/// Serves until the process ends, and returns its base URL.
pub(super) async fn start() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (base_url, api) = (format!("http://{}", listener.local_addr()?), Arc::new(Api::default()));
    tokio::spawn(redial_serve::serve(listener, CancellationToken::new(), move |request| {
        api.clone().answer(request.method().clone(), request.uri().path().to_owned())
    }));
    Ok(base_url)
}

impl Api {
    async fn answer(self: Arc<Self>, method: Method, path: String) -> Response<String> {
        let mut response = Response::new(String::new());
        *response.status_mut() = match path.as_str() {
            "/report" => match self.reports.fetch_add(1, SeqCst) {
                0 => {
                    response.headers_mut().insert(RETRY_AFTER, 1.into());
                    StatusCode::TOO_MANY_REQUESTS
                }
                1 => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::OK,
            },
            "/orders" if self.orders.fetch_add(1, SeqCst) == 0 => StatusCode::SERVICE_UNAVAILABLE,
            "/orders" => StatusCode::CREATED,
            // Does the work, and then loses the answer as a gateway would.
            "/charges" if method == Method::POST => {
                self.charges.fetch_add(1, SeqCst);
                StatusCode::GATEWAY_TIMEOUT
            }
            "/charges" => return Response::new(self.charges.load(SeqCst).to_string()),
            "/pages/0" => page(&self.in_flight[0]).await,
            "/pages/1" => page(&self.in_flight[1]).await,
            _ => StatusCode::NOT_FOUND,
        };
        response
    }
}

/// Refuses what is over its limit, and does not say what that limit is.
async fn page(in_flight: &AtomicU32) -> StatusCode {
    if in_flight.try_update(SeqCst, SeqCst, |taken| (taken < SLOTS).then_some(taken + 1)).is_err() {
        return StatusCode::TOO_MANY_REQUESTS;
    }
    tokio::time::sleep(WORK).await;
    in_flight.fetch_sub(1, SeqCst);
    StatusCode::OK
}
