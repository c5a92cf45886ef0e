//! What redial's proxy and hosted MCP server share: listening, draining, limits on calls and
//! memory, and metrics.

mod calls;
mod listen;
mod memory;
mod metrics;
mod outgoing;
mod socket;
mod status;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use redial::Bytes;

pub use self::calls::{Calls, Holding};
pub use self::listen::{BUFFER, Limits, serve};
pub use self::memory::{Memory, Share, guarded};
pub use self::metrics::{Watched, serve_metrics, serve_status};

/// A response that the server makes by itself.
pub fn reply(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Serialises `value` into a buffer with a capacity of `bytes`. JSON escaping dominates a hosted
/// MCP call, and that crate is optimised for size, so the hot code is compiled here instead.
#[inline(never)]
pub fn json(value: &serde_json::Value, bytes: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(bytes);
    serde_json::to_writer(&mut json, value).map_or(Vec::new(), |()| json)
}
