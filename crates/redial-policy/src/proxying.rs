//! What a policy asks of a reverse proxy in front of its API.

use http::{HeaderName, StatusCode};
use serde_json::{Value, json};

use crate::Fate;

/// See [`Policy::proxying`](crate::Policy::proxying).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Proxying {
    /// Whether `Link` and `Location` headers that name the API are to name the proxy.
    pub rewrites_links: bool,
    /// Whether the API is reached through the system's proxy.
    pub uses_system_proxy: bool,
    /// The header that tells the API's own SDKs, with `false`, not to send a request again.
    pub no_retry_header: Option<HeaderName>,
    pub(crate) error_body: Option<Value>,
}

impl Proxying {
    /// The JSON of an error of the proxy's own, in the shape that the API gives its errors.
    pub fn error_body(&self, status: StatusCode, message: &str, fate: Fate) -> String {
        fn fill(shape: &Value, blanks: &[(&str, Value)]) -> Value {
            match shape {
                Value::Object(fields) => {
                    fields.iter().map(|(name, it)| (name.clone(), fill(it, blanks))).collect()
                }
                Value::Array(items) => items.iter().map(|it| fill(it, blanks)).collect(),
                _ => blanks
                    .iter()
                    .find(|(name, _)| shape == name)
                    .map_or(shape, |(_, it)| it)
                    .clone(),
            }
        }
        let blanks = [
            ("$message", message.into()),
            ("$status", status.as_u16().into()),
            ("$fate", fate.as_str().into()),
        ];
        self.error_body
            .as_ref()
            .map_or_else(|| json!({ "error": message }), |it| fill(it, &blanks))
            .to_string()
    }
}
