//! Several messages in one array, which only one revision of the protocol allows.

use serde_json::Value;

/// The revision that allows batches. An HTTP request that names no revision is assumed to use it.
pub(crate) const REVISION: &str = "2025-03-26";

const MOST_MESSAGES: usize = 100;

pub(crate) fn check(revision: &str, messages: &[Value]) -> Result<(), String> {
    if revision != REVISION {
        return Err(format!("send one JSON-RPC object; only revision {REVISION} has batches"));
    }
    if !(1..=MOST_MESSAGES).contains(&messages.len()) {
        return Err(format!("a batch holds from 1 to {MOST_MESSAGES} messages"));
    }
    if messages.iter().any(|message| message["method"] == "initialize") {
        return Err("initialize cannot be part of a batch".into());
    }
    Ok(())
}
