//! The values of a policy file. Each is checked as it is read, so that its error has its line.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use http::HeaderName;
use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

use crate::pattern::Pattern;
use crate::{Part, Rate, times};

/// A value as people write it.
pub(super) trait Written: Sized {
    fn read(value: Value) -> Result<Self, String>;
}

pub(super) struct Read<T>(pub(super) T);

pub(super) type Time = Option<Read<Duration>>;

impl<'de, T: Written> Deserialize<'de> for Read<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::read(Value::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

impl<T: Default> Default for Read<T> {
    fn default() -> Self {
        Self(T::default())
    }
}

/// A single value is accepted as a list of one.
impl<T: Written> Written for Vec<T> {
    fn read(value: Value) -> Result<Self, String> {
        match value {
            Value::Array(values) => values.into_iter().map(T::read).collect(),
            one => Ok(vec![T::read(one)?]),
        }
    }
}

fn parsed<T: FromStr<Err: fmt::Display>>(value: Value) -> Result<T, String> {
    String::read(value)?.parse().map_err(|error: T::Err| error.to_string())
}

impl Written for String {
    fn read(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(text),
            other => Err(format!("this {} should be text; put it in quotes", other.type_str())),
        }
    }
}

impl Written for Rate {
    fn read(value: Value) -> Result<Self, String> {
        parsed(value.as_integer().map_or(value, |count| count.to_string().into()))
    }
}

impl Written for Part {
    fn read(value: Value) -> Result<Self, String> {
        parsed(value)
    }
}

impl Written for HeaderName {
    fn read(value: Value) -> Result<Self, String> {
        let name = String::read(value)?;
        name.parse()
            .map_err(|_| format!("{name:?} is not a header's name; use letters, digits and -"))
    }
}

/// A status.
impl Written for u16 {
    fn read(value: Value) -> Result<Self, String> {
        let number = value.as_integer().or_else(|| value.as_str()?.parse().ok());
        let status = number.filter(|it| (200..600).contains(it)).and_then(|it| it.try_into().ok());
        status.ok_or("a status is a number from 200 to 599, such as 429".into())
    }
}

/// A bare number is seconds.
impl Written for Duration {
    fn read(value: Value) -> Result<Self, String> {
        let time = match value {
            Value::String(text) => times::number(&text).or_else(|| times::with_units(&text)),
            Value::Integer(seconds) => seconds.try_into().ok().map(Self::from_secs),
            Value::Float(seconds) => Self::try_from_secs_f64(seconds).ok(),
            _ => None,
        };
        time.filter(|time| !time.is_zero() && *time <= crate::builder::LONGEST_SETTING).ok_or(
            r#"give a time above zero and up to a year, such as "30s", "500ms" or "2m""#.into(),
        )
    }
}

impl Written for Pattern {
    fn read(value: Value) -> Result<Self, String> {
        let text = |value: Value| match value {
            Value::Integer(number) => Ok(number.to_string()),
            other => String::read(other),
        };
        match value {
            Value::Boolean(present) => Ok(Self::Present(present)),
            Value::Array(values) if values.is_empty() => {
                Err("an empty list matches nothing; remove it".into())
            }
            Value::Array(values) => {
                values.into_iter().map(text).collect::<Result<Vec<_>, _>>().map(Self::any_of)
            }
            one => Ok(Self::any_of([text(one)?])),
        }
    }
}

/// Patterns by name. `a.b = 1` and `"a.b" = 1` are the same.
#[derive(Default)]
pub(super) struct Patterns(pub(super) Vec<(String, Pattern)>);

impl Written for Patterns {
    fn read(value: Value) -> Result<Self, String> {
        let Value::Table(table) = value else {
            return Err(r#"write a name and its value, such as json.error.code = "busy""#.into());
        };
        let mut patterns = Vec::new();
        for (name, value) in table {
            if value.is_table() {
                let inner = Self::read(value)?.0.into_iter();
                patterns.extend(inner.map(|(inner, pattern)| (format!("{name}.{inner}"), pattern)));
            } else {
                patterns.push((name, Pattern::read(value)?));
            }
        }
        Ok(Self(patterns))
    }
}
