//! What a crawl is made from, and what the API would reject of it.

use redial::InvalidInput;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::new_batch::checked_url;

const DEEPEST: u32 = 100_000;

/// A crawl to be made. It reads from the API's JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewCrawl {
    /// The page to start from, which is never a result itself.
    pub url: String,
    /// How many links away it may go. Without one, there is no limit.
    pub depth: Option<u32>,
    /// The most results, 100 by default.
    pub max_items: Option<u32>,
    /// The most pages that are fetched and paid for, 100 by default.
    pub max_pages: Option<u32>,
    /// Substrings of which a result's URL must contain at least one.
    pub include_patterns: Option<Vec<String>>,
    /// Substrings that a result's URL must not contain.
    pub exclude_patterns: Option<Vec<String>>,
    /// `html` or `markdown`. Without one, only URLs are kept.
    pub output_format: Option<String>,
    /// How pages are found: `links`.
    pub discovery: Option<Vec<String>>,
    /// `{url, events, metadata}`: where the API tells of the crawl's start and end.
    pub webhook: Option<Value>,
    /// With the same key, a repeat returns the same crawl. `None` generates a key.
    #[serde(skip_serializing)]
    pub idempotency_key: Option<String>,
}

impl NewCrawl {
    /// A crawl from `url`, with the API's limits.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    pub(super) fn body(&self) -> Result<Value, InvalidInput> {
        if self.depth.is_some_and(|depth| !(1..=DEEPEST).contains(&depth)) {
            return Err(InvalidInput::new(format!("depth must be from 1 to {DEEPEST}")));
        }
        if [self.max_items, self.max_pages].contains(&Some(0)) {
            return Err(InvalidInput::new("max_items and max_pages must be at least 1"));
        }
        if let Some(webhook) = &self.webhook {
            let url = webhook["url"].as_str().unwrap_or_default();
            checked_url(url).map_err(|it| InvalidInput::new(format!("webhook.url: {it}")))?;
        }
        let mut body = json!(Self { url: checked_url(&self.url)?, ..self.clone() });
        body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
        Ok(body)
    }
}
