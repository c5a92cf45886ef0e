use std::cell::OnceCell;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// A response, with what a [`Policy`](crate::Policy) needs to know of its request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer<'a> {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// The start of its body, decompressed, if [that is wanted](crate::Policy::wants_body).
    pub body: &'a [u8],
    /// Whether a body that was wanted came too late, or broke off.
    pub lacks_body: bool,
    /// The request's path.
    pub path: &'a str,
    /// Whether the request's method changes nothing, as `GET`.
    pub safe_method: bool,
    /// Whether an earlier attempt of the call may have been served.
    pub is_resend: bool,
    /// The time from sending the request to the response's headers.
    pub took: Duration,
    /// Used only for a hint that names a time in a response with no `Date` header.
    pub now: SystemTime,
    json: OnceCell<Option<Value>>,
}

impl<'a> Answer<'a> {
    /// The most of a body that is looked at. An API's errors are a few hundred bytes.
    pub const BODY_BYTES: usize = 16 << 10;

    /// A prompt response to `GET /`, with no body.
    pub fn new(status: StatusCode, headers: &'a HeaderMap, now: SystemTime) -> Self {
        let (body, lacks_body, is_resend, took, json) = Default::default();
        Self {
            status,
            headers,
            body,
            lacks_body,
            path: "/",
            safe_method: true,
            is_resend,
            took,
            now,
            json,
        }
    }

    /// The [values](values_at) at a `path`. `None` if the body is not JSON, or not all of it is there.
    pub(crate) fn fields(&self, path: &str) -> Option<Vec<&Value>> {
        let json = self.json.get_or_init(|| serde_json::from_slice(self.body).ok());
        json.as_ref().map(|json| values_at(json, path))
    }

    /// Whether the body is worth reading for an error. A 2xx is delayed for that only if it is
    /// JSON and not known to be large.
    pub(crate) fn may_be_small_error(&self) -> bool {
        let header = |name| self.headers.get(name).and_then(|value| value.to_str().ok());
        let is_json = header("content-type").is_some_and(|kind| kind.contains("json"));
        let length = header("content-length").and_then(|length| length.parse::<u64>().ok());
        length != Some(0)
            && (!self.status.is_success()
                || (is_json && length.is_none_or(|length| length <= Self::BODY_BYTES as u64)))
    }
}

/// The values at a dotted `path`, where each array stands for all of its items.
pub(crate) fn values_at<'a>(json: &'a Value, path: &str) -> Vec<&'a Value> {
    fn spread(value: &Value) -> &[Value] {
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
    }
    path.split('.').fold(spread(json).iter().collect(), |values, name| {
        values.into_iter().filter_map(|value| value.get(name)).flat_map(spread).collect()
    })
}
