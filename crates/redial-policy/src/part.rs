//! The parts of a request by which a limit is split.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use http::{HeaderMap, HeaderName};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use url::Url;

use crate::PolicyError;

/// A part of a request, written as `path:N`, `json:FIELD`, `header:NAME` or `query:NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// So many segments from the start of the path.
    Path(usize),
    /// A field of a JSON body, with dots between the names of nested ones.
    Json(String),
    /// A header.
    Header(HeaderName),
    /// A parameter.
    Query(String),
}

impl FromStr for Part {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let parse = || {
            let (kind, name) = text.split_once(':')?;
            let name = Some(name.trim()).filter(|name| !name.is_empty())?;
            match kind.trim().to_ascii_lowercase().as_str() {
                "path" => name.parse().ok().filter(|count| *count > 0).map(Self::Path),
                "json" => Some(Self::Json(name.into())),
                "header" => name.parse().ok().map(Self::Header),
                "query" => Some(Self::Query(name.into())),
                _ => None,
            }
        };
        parse().ok_or_else(|| {
            let allowed = "path:N with N from 1, json:FIELD, header:NAME or query:NAME";
            PolicyError::new("a part of a request", format!("{text:?}"), allowed)
        })
    }
}

impl Part {
    /// Whether it is the header or the parameter with this name.
    pub fn is_named(&self, name: &str) -> bool {
        match self {
            Self::Header(header) => header == name,
            Self::Query(parameter) => parameter == name,
            Self::Path(_) | Self::Json(_) => false,
        }
    }

    /// Its value in this request, if it has one.
    pub fn of<'a>(
        &self,
        url: &'a Url,
        headers: &'a HeaderMap,
        body: &'a [u8],
    ) -> Option<Cow<'a, str>> {
        match self {
            Self::Path(count) => {
                let end = url.path().match_indices('/').nth(*count).map(|(at, _)| at);
                Some(url.path()[..end.unwrap_or(url.path().len())].into())
            }
            Self::Json(path) => {
                let field = |json, name| {
                    serde_json::Deserializer::from_slice(json).deserialize_map(Field(name)).ok()?
                };
                let json = path
                    .split('.')
                    .try_fold(body, |json, name| Some(field(json, name)?.get().as_bytes()))?;
                Some(
                    serde_json::from_slice(json)
                        .map_or_else(|_| String::from_utf8_lossy(json), Cow::Owned),
                )
            }
            Self::Header(name) => Some(String::from_utf8_lossy(headers.get(name)?.as_bytes())),
            Self::Query(name) => {
                url.query_pairs().find(|(other, _)| other == name).map(|pair| pair.1)
            }
        }
    }
}

/// Finds one field of an object and keeps nothing else, since a body may be megabytes.
struct Field<'a>(&'a str);

impl<'de> Visitor<'de> for Field<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(name) = fields.next_key::<String>()? {
            if name == self.0 {
                found = Some(fields.next_value()?);
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}
