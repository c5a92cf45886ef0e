//! What the body of a 2xx, or one event of it, may show.

use serde_json::Value;

use crate::Answer;
use crate::answer::values_at;
use crate::pattern::Pattern;
use crate::times::texts;

/// Every condition that is set must hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sign {
    pub(crate) path: Option<Pattern>,
    pub(crate) safe_method: Option<bool>,
    pub(crate) headers: Vec<(String, Pattern)>,
    pub(crate) event: Option<Pattern>,
    pub(crate) body: Option<Pattern>,
    pub(crate) is_json: Option<bool>,
    pub(crate) fields: Vec<(String, Pattern)>,
    pub(crate) means: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Meaning {
    /// It reports an error.
    Failed,
    /// An answer has begun or is owed, and is whole only once it shows that it is complete.
    Begun,
    Complete,
    /// It is complete, but ends where the request's maximum of tokens ran out.
    MaxTokens,
    /// It only keeps the connection open.
    Padding,
}

/// A whole body, or one event of a stream.
pub(crate) struct Document<'a> {
    pub(crate) event: Option<&'a str>,
    /// Its start, without the spaces around it.
    pub(crate) text: &'a str,
    pub(crate) json: Option<&'a Value>,
}

impl Sign {
    pub(crate) fn applies_to(&self, answer: &Answer<'_>) -> bool {
        self.path.as_ref().is_none_or(|path| path.matches([answer.path].iter()))
            && self.safe_method.is_none_or(|safe| safe == answer.safe_method)
            && self.headers.iter().all(|(name, it)| it.matches(texts(answer.headers, name)))
    }

    pub(crate) fn is_in(&self, document: &Document<'_>) -> bool {
        let field_fits = |(path, pattern): &(String, Pattern)| {
            document.json.is_some_and(|json| {
                let mut values = values_at(json, path);
                values.retain(|value| !(matches!(pattern, Pattern::Present(_)) && is_blank(value)));
                pattern.matches_json(values)
            })
        };
        self.event.as_ref().is_none_or(|event| event.matches(document.event.iter()))
            && self.is_json.is_none_or(|is_json| is_json == document.json.is_some())
            && self.fields.iter().all(field_fits)
            && self.body.as_ref().is_none_or(|body| body.matches([document.text].iter()))
    }
}

/// Servers in typed languages write `"error": ""` or `"error": 0` where there is none.
fn is_blank(value: &Value) -> bool {
    *value == "" || *value == 0 || value.as_object().is_some_and(|fields| fields.is_empty())
}
