//! Reduces a JSON document, which may be megabytes, to the fields that the judge needs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use serde_json::value::RawValue;

/// No sign looks deeper, and the limit keeps a deep document from taking the stack.
const DEEPEST: usize = 8;

/// The field that tells the answers of one stream apart.
pub(crate) const INDEX: &str = "index";

/// The plain fields that APIs put around an `error`. Any other may be work that was paid for.
const AROUND_AN_ERROR: [&str; 8] =
    ["code", "message", "object", "param", "request_id", "status", "type", "user_id"];

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The JSON in `bytes` with only the fields that have these `names`, unless it is no JSON.
pub(crate) fn of(bytes: &[u8], names: &BTreeSet<String>) -> Option<Value> {
    let read = |bytes: &[u8]| serde_json::from_slice(bytes).ok().map(|it| outline(it, names, 0));
    read(bytes).or_else(|| {
        // Python emits NaN and Infinity, and an LLM's token may end in the middle of a character.
        let text = matches!(bytes.first()?, b'{' | b'[').then(|| String::from_utf8_lossy(bytes))?;
        read(text.replace("Infinity", "1").replace("NaN", "1").as_bytes())
    })
}

/// Whether this JSON has nothing but an error in it.
pub(crate) fn is_bare_error(bytes: &[u8]) -> bool {
    let is_harmless = |(name, json): (&String, &&RawValue)| {
        let is_around = AROUND_AN_ERROR.contains(&&**name) && !json.get().starts_with(['{', '[']);
        name == "error" || is_around || matches!(json.get(), "null" | "[]")
    };
    let objects = serde_json::from_slice::<Fields<'_>>(bytes).map(|object| vec![object]);
    let objects = objects.or_else(|_| serde_json::from_slice(bytes));
    objects.is_ok_and(|objects| objects.iter().flatten().all(is_harmless))
}

fn outline(json: &RawValue, names: &BTreeSet<String>, depth: usize) -> Value {
    let (text, inner) = (json.get(), |json| outline(json, names, depth + 1));
    match text.as_bytes().first() {
        _ if depth > DEEPEST => true.into(),
        Some(b'{') => {
            let fields: Fields<'_> = serde_json::from_str(text).unwrap_or_default();
            // Other fields collapse into one with an empty name, so the object does not seem empty.
            let kept = |(name, json): (String, _)| match names.contains(&name) || name == INDEX {
                true => (name, inner(json)),
                false => (String::new(), Value::Null),
            };
            fields.into_iter().map(kept).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            let mut outlines = Vec::new();
            for item in items.into_iter().map(inner) {
                if outlines.last() != Some(&item) {
                    outlines.push(item);
                }
            }
            outlines.into()
        }
        _ => serde_json::from_str(text).unwrap_or_default(),
    }
}
