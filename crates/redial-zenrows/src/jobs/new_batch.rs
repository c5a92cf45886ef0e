//! What a batch is made from, and what the API would reject of it.

use std::collections::BTreeMap;

use redial::InvalidInput;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Params;

/// The most tasks in one batch.
pub const MOST_TASKS: usize = 100_000;

/// In characters.
const LONGEST_TASK_URL: usize = 2048;

/// ZenRows publishes no limit for other URLs. This is the limit of common servers.
const LONGEST_URL: usize = 8192;

const LONGEST_EXTERNAL_ID: usize = 128;
const MOST_METADATA_PAIRS: usize = 20;
const LONGEST_METADATA_KEY: usize = 64;
const LONGEST_METADATA_VALUE: usize = 1024;
const LARGEST_METADATA: usize = 4 << 10;
const LARGEST_BODY: usize = 16 << 10;

/// How the names of the parameters that only Fetch takes begin.
const FETCH_ONLY: [&str; 3] = ["screenshot", "window_", "device"];

const BROWSER_ONLY: [&str; 3] = ["js_render", "js_instructions", "json_response"];

/// The parameters that may stand among a task's own fields.
const FLAT_PARAMS: [&str; 19] = [
    "allowed_status_codes",
    "autoparse",
    "block_resources",
    "css_extractor",
    "custom_headers",
    "extract",
    "extract_fields",
    "js_instructions",
    "js_render",
    "json_response",
    "mode",
    "original_status",
    "outputs",
    "premium_proxy",
    "proxy_country",
    "response_type",
    "session_id",
    "wait",
    "wait_for",
];

/// One page of a batch. It reads from, and writes as, the API's JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Task {
    /// The page.
    pub url: String,
    /// A name of yours, which its result repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// Notes of yours, which its result repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<BTreeMap<String, String>>,
    /// `GET` or `POST`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The body of a `POST`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// Parameters that override the batch's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zenrows_params: Option<Map<String, Value>>,
}

/// A batch to be made.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NewBatch {
    /// Its pages.
    pub tasks: Vec<Task>,
    /// The parameters of all of them.
    pub params: Params,
    /// Whether each `GET` that forces neither rendering nor premium proxies gets `mode=auto`.
    pub auto_mode: bool,
    /// With the same key, a repeat within a day returns the same job. `None` generates a key.
    pub idempotency_key: Option<String>,
}

impl Task {
    /// A `GET` of `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Reads the API's JSON, in which a parameter may also stand beside `url`. Values in `metadata`
    /// that are not strings become their JSON text.
    pub fn from_fields(fields: Map<String, Value>) -> Result<Self, InvalidInput> {
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        let (mut flat, mut own): (Map<_, _>, Map<_, _>) =
            given.partition(|it| Self::is_param(&it.0));
        let notes = own.get_mut("metadata").and_then(Value::as_object_mut);
        for value in notes.into_iter().flat_map(Map::values_mut) {
            *value = as_text(value).into();
        }
        if let Some(id) = own.get_mut("external_id").filter(|it| it.is_number()) {
            *id = id.to_string().into();
        }
        let mut task = Self::deserialize(own).map_err(|it| InvalidInput::new(it.to_string()))?;
        flat.extend(task.zenrows_params.into_iter().flatten());
        task.zenrows_params = Some(flat).filter(|it| !it.is_empty());
        Ok(task)
    }

    /// Whether [`from_fields`](Self::from_fields) takes a field of this name for a parameter.
    pub fn is_param(name: &str) -> bool {
        FLAT_PARAMS.contains(&name)
    }

    /// Whether the API takes this as an `external_id`.
    pub fn is_external_id(id: &str) -> bool {
        is_name(id, LONGEST_EXTERNAL_ID)
    }

    fn wants_html(&self) -> bool {
        self.zenrows_params
            .as_ref()
            .and_then(|it| it.get("response_type"))
            .is_some_and(|it| it == "html")
    }

    fn is_post(&self) -> bool {
        self.method.as_deref().is_some_and(|it| it.eq_ignore_ascii_case("POST"))
    }

    fn problem(&self) -> Option<String> {
        let notes = || self.metadata.iter().flatten();
        let is_small = |pairs: &BTreeMap<String, String>| {
            let bytes: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
            pairs.len() <= MOST_METADATA_PAIRS && bytes <= LARGEST_METADATA
        };
        let is_get = self.method.as_deref().is_none_or(|it| it.eq_ignore_ascii_case("GET"));
        let body_bytes = self.body.as_ref().map_or(0, |body| as_text(body).len());
        let problem = match () {
            () if self.url.trim().chars().count() > LONGEST_TASK_URL => {
                "the URL is over 2048 characters"
            }
            () if !self.external_id.as_deref().is_none_or(Self::is_external_id) => {
                "external_id must be 1 to 128 letters, digits, dots, hyphens or underscores"
            }
            () if !self.metadata.iter().all(is_small) => "metadata may have 20 pairs and 4 KiB",
            () if !notes().all(|(key, _)| is_name(key, LONGEST_METADATA_KEY)) => {
                "a key in metadata must be 1 to 64 letters, digits, dots, hyphens or underscores"
            }
            () if notes().any(|(_, value)| value.chars().count() > LONGEST_METADATA_VALUE) => {
                "a value in metadata is over 1024 characters"
            }
            () if !is_get && !self.is_post() => "method must be GET or POST",
            () if is_get && self.body.is_some() => "a body needs the method POST",
            () if body_bytes > LARGEST_BODY => "the body is over 16 KiB",
            () => return None,
        };
        Some(problem.into())
    }
}

impl NewBatch {
    /// A batch of these tasks, with no parameters.
    pub fn new(tasks: impl IntoIterator<Item = Task>) -> Self {
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }

    /// Says what the API would reject of `task` in this batch, so that the caller can name its row.
    pub fn check(&self, task: &Task) -> Result<(), InvalidInput> {
        self.as_sent(task).map(drop)
    }

    pub(super) fn body(&self) -> Result<Value, InvalidInput> {
        let count = self.tasks.len();
        if !(1..=MOST_TASKS).contains(&count) {
            let problem = format!("a batch takes 1 to {MOST_TASKS} tasks, and this has {count}");
            return Err(InvalidInput::new(problem));
        }
        if let Some(form) = self.params.get("response_type")
            && self.tasks.iter().any(Task::wants_html)
        {
            // A task cannot override `response_type` with HTML, so move the job's value to the
            // tasks.
            let mut split =
                Self { params: self.params.clone().without("response_type"), ..self.clone() };
            for task in &mut split.tasks {
                task.zenrows_params
                    .get_or_insert_default()
                    .entry("response_type")
                    .or_insert(form.into());
            }
            return split.body();
        }
        let tasks = self.tasks.iter().enumerate().map(|(index, task)| {
            self.as_sent(task).map_err(|it| InvalidInput::new(format!("tasks[{index}]: {it}")))
        });
        let tasks = tasks.collect::<Result<Vec<_>, _>>()?;
        let mut body = json!({ "type": "regular", "status": "closed", "tasks": tasks });
        if let Some(params) = as_json(&without_html(self.params.clone())) {
            body["zenrows_params"] = params.into();
        }
        Ok(body)
    }

    /// `mode=auto` goes on the task, since on the job it would clash with a task's `js_render`.
    fn as_sent(&self, task: &Task) -> Result<Task, InvalidInput> {
        task.problem().map_or(Ok(()), |problem| Err(InvalidInput::new(problem)))?;
        let url = checked_url(&task.url)?;
        let given = || task.zenrows_params.iter().flatten();
        let (mut own, mut all) =
            (Params::new().and_json(given()), self.params.clone().and_json(given()));
        // Each setup that auto mode tries might reach the site, so a POST never gets it.
        if self.auto_mode && !task.is_post() && all.leaves_mode_open() {
            (own, all) = (own.auto_mode(), all.auto_mode());
        }
        (own, all) = (without_html(own), without_html(all));
        all.check()?;
        if let Some((name, _)) =
            all.iter().find(|it| FETCH_ONLY.iter().any(|f| it.0.starts_with(f)))
        {
            return Err(InvalidInput::new(format!("Batch does not take {name}")));
        }
        if let Some(name) = BROWSER_ONLY.iter().find(|name| task.is_post() && all.is_on(name)) {
            return Err(InvalidInput::new(format!("a POST cannot have {name}")));
        }
        let method = task.method.as_deref().map(str::to_ascii_uppercase);
        Ok(Task { url, method, zenrows_params: as_json(&own), ..task.clone() })
    }
}

impl Params {
    /// Sets the members of a JSON object. What is not a string is sent as its JSON text.
    pub fn and_json<'a>(self, members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Self {
        let members = members.into_iter().filter(|(_, value)| !value.is_null());
        members.fold(self, |params, (name, value)| params.set(name, as_text(value)))
    }
}

pub(super) fn checked_url(url: &str) -> Result<String, InvalidInput> {
    if url.len() > LONGEST_URL {
        return Err(InvalidInput::new(format!("the URL is over {LONGEST_URL} bytes")));
    }
    if url.trim().contains(char::is_control) {
        return Err(InvalidInput::new("the URL has a line break or another control character"));
    }
    redial::parse_url(url).map(|_| url.trim().to_owned())
}

/// Drops `response_type=html`, which the API rejects. HTML is its default anyway.
fn without_html(params: Params) -> Params {
    if params.get("response_type") == Some("html") {
        params.without("response_type")
    } else {
        params
    }
}

fn is_name(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Every value is a string, but for the headers, which Batch takes as an object.
fn as_json(params: &Params) -> Option<Map<String, Value>> {
    let member = |(name, value): (&str, &str)| {
        let object = (name == "custom_headers").then(|| value.parse().ok()).flatten();
        (name.to_owned(), object.filter(Value::is_object).unwrap_or_else(|| value.into()))
    };
    Some(params.iter().map(member).collect::<Map<_, _>>()).filter(|members| !members.is_empty())
}
