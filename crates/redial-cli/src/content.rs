//! How a record holds a body.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;

/// The body, or where it is.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Body(String),
    BodyBase64(String),
    File(String),
}

impl Content {
    pub(crate) fn file(path: &Path) -> Self {
        Self::File(path.to_string_lossy().into_owned())
    }

    pub(crate) fn inline(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Body(text.to_owned()),
            Err(_) => Self::BodyBase64(BASE64_STANDARD.encode(bytes)),
        }
    }
}
