//! One table of arguments gives a tool its schema and checks its calls.

use redial_zenrows::Params;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Flag,
    Text,
    /// JSON in a string. Models often send it bare, which is taken too.
    Json,
    Number(u64, u64),
    Choice(&'static [&'static str]),
}

/// A name, a kind and a description.
pub(super) type Argument = (&'static str, Kind, &'static str);

pub(super) const COMMON: [Argument; 8] = [
    ("url", Kind::Text, "The page's http or https URL"),
    (
        "js_render",
        Kind::Flag,
        "Always render the page in a browser (5 credits). Leave it out to let ZenRows decide",
    ),
    (
        "premium_proxy",
        Kind::Flag,
        "Always use residential proxies (10 credits). Leave it out to let ZenRows decide",
    ),
    ("proxy_country", Kind::Text, "Two letters for the country to fetch from, such as us"),
    ("wait_for", Kind::Text, "A CSS selector to wait for when rendering"),
    (
        "wait",
        Kind::Number(0, 30_000),
        "Milliseconds to wait after the page has loaded, when rendering",
    ),
    (
        "css_extractor",
        Kind::Json,
        r#"A JSON object from field names to CSS selectors, such as {"title":"h1","links":"a @href"}"#,
    ),
    (
        "max_chars",
        Kind::Number(1, u32::MAX as u64),
        "Cut the result's text after this many characters",
    ),
];

pub(super) fn schema<'a>(table: impl Iterator<Item = &'a Argument>) -> Value {
    let properties = table.map(|&(name, kind, description)| {
        let mut schema = match kind {
            Kind::Text if name == "url" => json!({ "type": "string" }),
            Kind::Flag => json!({ "type": ["boolean", "null"] }),
            Kind::Text | Kind::Json => json!({ "type": ["string", "null"] }),
            Kind::Number(least, most) => {
                json!({ "type": ["integer", "null"], "minimum": least, "maximum": most })
            }
            Kind::Choice(choices) => {
                json!({ "anyOf": [{ "type": "string", "enum": choices }, { "type": "null" }] })
            }
        };
        schema["description"] = description.into();
        (name.to_owned(), schema)
    });
    json!({ "type": "object", "properties": properties.collect::<JsonObject>(), "required": ["url"] })
}

/// The arguments of a call that are in the table and are not null or empty, as text.
pub(super) fn read<'a>(
    table: impl Iterator<Item = &'a Argument>,
    given: &JsonObject,
) -> Result<Params, String> {
    let mut read = Params::new();
    for &(name, kind, _) in table {
        let Some(value) = given.get(name).filter(|it| !it.is_null() && *it != "") else { continue };
        let text = match (kind, value) {
            (Kind::Flag, Value::Bool(_)) | (Kind::Json, Value::Object(_) | Value::Array(_)) => {
                value.to_string()
            }
            (Kind::Text | Kind::Json, Value::String(text)) => text.clone(),
            (Kind::Choice(choices), Value::String(text)) if choices.contains(&text.as_str()) => {
                text.clone()
            }
            (Kind::Number(least, most), _)
                if let Some(number) = value.as_f64()
                    && number.fract() == 0.0
                    && (least as f64..=most as f64).contains(&number) =>
            {
                number.abs().to_string()
            }
            (Kind::Flag, _) => return Err(format!("{name} must be true or false")),
            (Kind::Text | Kind::Json, _) => return Err(format!("{name} must be a string")),
            (Kind::Choice(choices), _) => {
                return Err(format!("{name} must be one of {}", choices.join(", ")));
            }
            (Kind::Number(least, most), _) => {
                return Err(format!("{name} must be a whole number from {least} to {most}"));
            }
        };
        read = read.set(name, text);
    }
    if read.get("url").is_some() { Ok(read) } else { Err("url is missing".into()) }
}

/// The named arguments that are on, as parameters of the API.
pub(super) fn pass_on(arguments: &Params, names: &[&str]) -> Params {
    let on = names.iter().filter(|name| arguments.is_on(name));
    on.fold(Params::new(), |params, name| match (*name, arguments.get(name).unwrap_or_default()) {
        ("proxy_country", code) => params.proxy_country(code),
        (name, value) => params.set(name, value),
    })
}
