//! The demo's API, in which each path misbehaves in one way.

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::header::RETRY_AFTER;
use http::{Method, Response, StatusCode};
use redial::CancellationToken;
use tokio::net::TcpListener;

/// How many pages it works on at once, and for how long.
pub(super) const SLOTS: u32 = 5;
pub(super) const WORK: Duration = Duration::from_millis(100);

/// The requests that the strict site takes in any one second. It bans whoever sends more.
pub(super) const A_SECOND: usize = 5;

/// As OpenAI words it.
const NO_CREDIT: &str = r#"{"error":{"code":"insufficient_quota"}}"#;

#[derive(Debug, Default)]
struct Api {
    issues: AtomicU32,
    /// When each client's requests came to the strict site.
    visits: [Mutex<Vec<Instant>>; 2],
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
            // GitHub refuses with a 403, and says so only in its headers.
            "/issues" if self.issues.fetch_add(1, SeqCst) == 0 => {
                response.headers_mut().insert("x-ratelimit-remaining", 0.into());
                response.headers_mut().insert(RETRY_AFTER, 1.into());
                StatusCode::FORBIDDEN
            }
            "/issues" => StatusCode::OK,
            "/chat" => {
                *response.body_mut() = NO_CREDIT.into();
                StatusCode::TOO_MANY_REQUESTS
            }
            "/strict/0" => strict(&self.visits[0]),
            "/strict/1" => strict(&self.visits[1]),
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

fn strict(visits: &Mutex<Vec<Instant>>) -> StatusCode {
    let mut visits = visits.lock().unwrap_or_else(PoisonError::into_inner);
    visits.push(Instant::now());
    let is_too_fast = |run: &[Instant]| run[A_SECOND] - run[0] < Duration::from_secs(1);
    if visits.windows(A_SECOND + 1).any(is_too_fast) {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::OK
    }
}
