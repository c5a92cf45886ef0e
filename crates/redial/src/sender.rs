//! Sends through the client of another language. It is for redial's own bindings, and may change.

use std::pin::Pin;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Method, Response};
use url::Url;

use crate::Cause;

/// A response's body, as it arrives.
pub type Frames = Pin<
    Box<dyn http_body::Body<Data = Bytes, Error = Box<dyn std::error::Error + Send + Sync>> + Send>,
>;

/// Replaces a client's transport for one call. The sender supplies the request's body, and applies
/// its own timeouts.
pub trait Sender: Send + Sync {
    /// Makes one attempt. It fails with a cause and a message.
    fn send<'a>(
        &'a self,
        request: Attempted<'a>,
    ) -> BoxFuture<'a, Result<Response<Frames>, (Cause, String)>>;
}

/// The request of an attempt, which a redirect may have changed.
#[derive(Clone, Copy, Debug)]
pub struct Attempted<'a> {
    /// The method.
    pub method: &'a Method,
    /// The URL.
    pub url: &'a Url,
    /// The headers.
    pub headers: &'a HeaderMap,
    /// Whether it has the first request's body.
    pub has_body: bool,
}
