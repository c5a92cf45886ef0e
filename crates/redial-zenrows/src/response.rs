use std::ops::{Deref, DerefMut};

use http::HeaderMap;
use redial::{Bytes, Error, Streaming};
use serde_json::Value;

use crate::ApiError;
use crate::api_error::ERROR_BYTES;

/// The API's last answer, whatever its status. It dereferences to a [`redial::Response`].
#[derive(Debug)]
pub struct Response<B = Bytes> {
    pub(crate) inner: redial::Response<B>,
    pub(crate) traits: Traits,
}

/// What the request's parameters mean for reading its answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    pub(crate) status_allowed: bool,
    pub(crate) wraps_data: bool,
    pub(crate) fell_back: bool,
}

pub(crate) fn credits(headers: &HeaderMap) -> Option<u64> {
    headers.get("x-request-credits")?.to_str().ok()?.parse().ok()
}

impl<B> Response<B> {
    /// Whether the status is a success, or a served one that `allowed_status_codes` lists.
    pub fn is_success(&self) -> bool {
        let served = self.report().fate() == redial::Fate::Served;
        self.status().is_success() || (self.traits.status_allowed && served)
    }

    /// The credits that this request cost.
    pub fn credits(&self) -> Option<u64> {
        credits(self.headers())
    }

    /// What this request cost in US dollars.
    pub fn cost_usd(&self) -> Option<f64> {
        self.header("x-request-cost")?.parse().ok().filter(|cost: &f64| cost.is_finite())
    }

    /// The target's own headers, which ZenRows relays with `Zr-` before their names.
    pub fn target_headers(&self) -> HeaderMap {
        let relayed = self.headers().iter().filter_map(|(name, value)| {
            let name = name.as_str().strip_prefix("zr-").filter(|name| *name != "final-url")?;
            Some((name.parse().ok()?, value.clone()))
        });
        relayed.collect()
    }

    /// The id that ZenRows' support asks for.
    pub fn request_id(&self) -> Option<&str> {
        self.header("x-request-id")
    }

    /// The target's URL after its redirects.
    pub fn final_url(&self) -> Option<&str> {
        self.header("zr-final-url")
    }

    /// Whether Extract refused the page and this is autoparse's answer.
    pub fn fell_back_to_autoparse(&self) -> bool {
        self.traits.fell_back
    }

    /// Whether the body is Extract's `{parsed, html}`, from which [`data`](Self::data) takes `parsed`.
    pub fn wraps_data(&self) -> bool {
        self.traits.wraps_data
    }

    /// The response without what is particular to ZenRows.
    pub fn into_inner(self) -> redial::Response<B> {
        self.inner
    }
}

impl Response {
    /// What went wrong, unless this [is a success](Self::is_success).
    pub fn api_error(&self) -> Option<ApiError> {
        (!self.is_success()).then(|| ApiError::new(self.status(), self.body()))
    }

    /// The response if it is a success.
    ///
    /// # Errors
    ///
    /// Its [`api_error`](Self::api_error) if it is not.
    pub fn error_for_status(self) -> Result<Self, ApiError> {
        self.api_error().map_or(Ok(self), Err)
    }

    /// The extracted data, without the wrapper that Extract puts around it.
    ///
    /// # Errors
    ///
    /// If the body is not JSON.
    pub fn data(&self) -> serde_json::Result<Value> {
        let mut body: Value = serde_json::from_slice(self.body())?;
        let parsed = body.get_mut("parsed").filter(|_| self.traits.wraps_data).map(Value::take);
        Ok(parsed.unwrap_or(body))
    }
}

impl Response<Streaming> {
    /// Like [`api_error`](Response::api_error), leaving the body to be read.
    pub async fn peek_api_error(&mut self) -> Option<ApiError> {
        if self.is_success() {
            return None;
        }
        Some(ApiError::new(self.status(), self.peek(ERROR_BYTES).await))
    }

    /// Reads the rest of the body into memory.
    ///
    /// # Errors
    ///
    /// As [`redial::Response::buffered`].
    pub async fn buffered(self) -> Result<Response, Error> {
        Ok(Response { inner: self.inner.buffered().await?, traits: self.traits })
    }
}

impl<B> Deref for Response<B> {
    type Target = redial::Response<B>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl<B> DerefMut for Response<B> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}
