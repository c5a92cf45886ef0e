//! One table of arguments gives a tool its schema and checks its calls.

use redial_zenrows::Params;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::Tool;

/// How much of the names of unknown arguments is repeated to the caller.
const SHOWN_CHARS: usize = 200;

/// Models fill these limits with 0 when they mean none.
const UNSET_BY_ZERO: [&str; 2] = ["max_chars", "limit"];

/// Legacy timeout arguments of ZenRows' server, in milliseconds, and their successors, in seconds.
const OLD_WAITS: [(&str, &str); 2] =
    [("timeout_ms", "timeout"), ("wait_timeout_ms", "wait_timeout")];

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Flag,
    Text,
    /// JSON in a string. Models often send a bare object or array, which is accepted too.
    Json,
    Number(u64, u64),
    Choice(&'static [&'static str]),
    List(&'static Kind),
    /// Its members are described here, and checked by whoever reads them.
    Object(&'static [Argument]),
}

/// A name, a kind and a description.
pub(super) type Argument = (&'static str, Kind, &'static str);

impl Kind {
    fn schema(self) -> Value {
        match self {
            Self::Flag => json!({ "type": "boolean" }),
            Self::Text | Self::Json => json!({ "type": "string" }),
            Self::Number(least, most) => {
                json!({ "type": "integer", "minimum": least, "maximum": most })
            }
            Self::Choice(choices) => json!({ "type": "string", "enum": choices }),
            Self::List(item) => json!({ "type": "array", "items": item.schema() }),
            Self::Object([]) => json!({ "type": "object" }),
            Self::Object(members) => {
                let members = members.iter().map(|(name, kind, description)| {
                    let mut schema = kind.schema();
                    schema["description"] = (*description).into();
                    ((*name).to_owned(), schema)
                });
                json!({ "type": "object", "properties": members.collect::<JsonObject>() })
            }
        }
    }

    /// Validates a value leniently: clients quote any value, vary a choice's case, and send a
    /// single item for a list.
    fn read(self, value: Value) -> Option<Value> {
        match (self, value) {
            (Self::Flag, value @ Value::Bool(_))
            | (Self::Text | Self::Json, value @ Value::String(_)) => Some(value),
            (Self::Json, value @ (Value::Object(_) | Value::Array(_))) => {
                Some(value.to_string().into())
            }
            (Self::Choice(choices), Value::String(text)) => choices
                .iter()
                .find(|it| it.eq_ignore_ascii_case(text.trim()))
                .map(|it| (*it).into()),
            (Self::Number(least, most), Value::Number(number)) => {
                let fits =
                    |it: &f64| it.fract() == 0.0 && (least as f64..=most as f64).contains(it);
                number.as_f64().filter(fits).map(|it| (it as u64).into())
            }
            (Self::Object(_), value @ Value::Object(_)) => Some(value),
            (Self::List(item), Value::Array(values)) => {
                values.into_iter().map(|it| item.read(it)).collect()
            }
            (Self::Object(_) | Self::List(_), Value::String(text))
                if text.starts_with(['{', '[']) =>
            {
                self.read(text.parse().ok()?)
            }
            (Self::List(item), only) => Some(json!([item.read(only)?])),
            (Self::Flag | Self::Number(..), Value::String(text)) => self
                .read(text.to_ascii_lowercase().parse().ok().filter(|it: &Value| !it.is_string())?),
            _ => None,
        }
    }

    fn in_words(self) -> String {
        match self {
            Self::Flag => "true or false".into(),
            Self::Text | Self::Json => "a string".into(),
            Self::Choice(choices) => format!("one of {}", choices.join(", ")),
            Self::Number(least, most) => format!("a whole number from {least} to {most}"),
            Self::List(item) => format!("a list, each item {}", item.in_words()),
            Self::Object(_) => "an object".into(),
        }
    }
}

impl Tool {
    fn table(&self) -> impl Iterator<Item = Argument> {
        self.arguments.iter().copied().flatten().copied()
    }

    pub(super) fn schema(&self) -> Value {
        let properties = self.table().map(|(name, kind, description)| {
            let mut schema = kind.schema();
            match kind {
                _ if self.required.contains(&name) => {}
                Kind::Choice(_) => schema = json!({ "anyOf": [schema, { "type": "null" }] }),
                _ => schema["type"] = json!([schema["type"], "null"]),
            }
            schema["description"] = description.into();
            (name.to_owned(), schema)
        });
        json!({ "type": "object", "properties": properties.collect::<JsonObject>(), "required": self.required })
    }

    /// Converts legacy timeout arguments to their current names and units.
    pub(super) fn with_present_names(&self, mut given: JsonObject) -> JsonObject {
        for (old, new) in OLD_WAITS {
            let Some((_, Kind::Number(least, most), _)) = self.table().find(|it| it.0 == new)
            else {
                continue;
            };
            let millis = given.get(old).and_then(|it| Kind::Number(0, u64::MAX).read(it.clone()));
            if let Some(millis) = millis.and_then(|it| it.as_u64()) {
                given.remove(old);
                if given.get(new).is_none_or(Value::is_null) {
                    given.insert(new.into(), millis.div_ceil(1000).clamp(least, most).into());
                }
            }
        }
        given
    }

    /// A note that lists the arguments which this tool does not know, if any.
    pub(super) fn ignored(&self, given: &JsonObject) -> Option<String> {
        let unknown = given
            .iter()
            .filter(|(name, value)| !value.is_null() && self.table().all(|it| it.0 != *name));
        let names = unknown.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        let names = super::outcome::start_of(&names, SHOWN_CHARS).0;
        (!names.is_empty())
            .then(|| format!("Ignored, since {} has no such argument: {names}", self.name))
    }
}

/// The arguments of a call that are in its tool's table and are not null or empty.
#[derive(Debug)]
pub(super) struct Arguments(JsonObject);

impl Arguments {
    pub(super) fn read(tool: &Tool, mut given: JsonObject) -> Result<Self, String> {
        let mut read = JsonObject::new();
        for (name, kind, _) in tool.table() {
            let is_zero = |it: &Value| UNSET_BY_ZERO.contains(&name) && (it == 0.0 || it == "0");
            match given.remove(name).filter(|it| !it.is_null() && it != "" && !is_zero(it)) {
                Some(value) => {
                    let value = kind
                        .read(value)
                        .ok_or_else(|| format!("{name} must be {}", kind.in_words()))?;
                    read.insert(name.into(), value);
                }
                None if tool.required.contains(&name) => return Err(format!("{name} is missing")),
                None => {}
            }
        }
        Ok(Self(read))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub(super) fn list(&self, name: &str) -> &[Value] {
        self.0.get(name).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.list(name).iter().filter_map(Value::as_str)
    }

    pub(super) fn all(&self) -> &JsonObject {
        &self.0
    }

    /// A text argument that the tool requires, and so is known to be present.
    pub(super) fn required(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.as_u64()?.try_into().ok()
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value != false)
    }

    pub(super) fn is_off(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == false)
    }

    /// Those of the named ones that are on, as parameters of the API.
    pub(super) fn pass_on(&self, names: &[&str]) -> Params {
        names.iter().filter(|name| self.is_on(name)).fold(Params::new(), |params, name| {
            match (*name, &self.0[*name]) {
                ("proxy_country", Value::String(code)) => params.proxy_country(code),
                (name, Value::String(text)) => params.set(name, text),
                (name, value) => params.set(name, value.to_string()),
            }
        })
    }
}
