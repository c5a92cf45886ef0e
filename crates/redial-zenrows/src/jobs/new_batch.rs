//! What a batch is made from, and what the API would reject of it.

use std::collections::BTreeMap;

use redial::InvalidInput;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Params;

/// The most tasks in one batch.
pub const MOST_TASKS: usize = 100_000;

/// ZenRows publishes no figure. This is where common servers stop.
const LONGEST_URL: usize = 8192;

const LONGEST_EXTERNAL_ID: usize = 128;
const MOST_METADATA_PAIRS: usize = 20;
const LARGEST_METADATA: usize = 4 << 10;
const LARGEST_BODY: usize = 16 << 10;

/// How the names of the parameters that only Fetch takes begin.
const FETCH_ONLY: [&str; 3] = ["screenshot", "window_", "device"];

const BROWSER_ONLY: [&str; 3] = ["js_render", "js_instructions", "json_response"];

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
    /// Parameters that beat the batch's.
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
    /// With one, the same call within a day gives the same job. Without, one is generated.
    pub idempotency_key: Option<String>,
}

impl Task {
    /// A `GET` of `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn is_post(&self) -> bool {
        self.method.as_deref().is_some_and(|it| it.eq_ignore_ascii_case("POST"))
    }

    fn problem(&self) -> Option<String> {
        let is_name = |id: &String| {
            (1..=LONGEST_EXTERNAL_ID).contains(&id.len())
                && id.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
        };
        let is_small = |pairs: &BTreeMap<String, String>| {
            let bytes: usize = pairs.iter().map(|(name, value)| name.len() + value.len()).sum();
            pairs.len() <= MOST_METADATA_PAIRS && bytes <= LARGEST_METADATA
        };
        let is_get = self.method.as_deref().is_none_or(|it| it.eq_ignore_ascii_case("GET"));
        let body_bytes = self.body.as_ref().map_or(0, |body| as_text(body).len());
        let problem = match () {
            () if !self.external_id.iter().all(is_name) => {
                "external_id must be 1 to 128 letters, digits, dots, hyphens or underscores"
            }
            () if !self.metadata.iter().all(is_small) => "metadata may have 20 pairs and 4 KiB",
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
        let tasks = self.tasks.iter().enumerate().map(|(index, task)| {
            self.as_sent(task).map_err(|it| InvalidInput::new(format!("tasks[{index}]: {it}")))
        });
        let tasks = tasks.collect::<Result<Vec<_>, _>>()?;
        let mut body = json!({ "type": "regular", "status": "closed", "tasks": tasks });
        if let Some(params) = as_json(&self.params) {
            body["zenrows_params"] = params.into();
        }
        Ok(body)
    }

    /// `mode=auto` goes on the task, since on the job it would clash with a task's `js_render`.
    fn as_sent(&self, task: &Task) -> Result<Task, InvalidInput> {
        let url = checked_url(&task.url)?;
        task.problem().map_or(Ok(()), |problem| Err(InvalidInput::new(problem)))?;
        let given = || task.zenrows_params.iter().flatten();
        let (mut own, mut all) =
            (Params::new().and_json(given()), self.params.clone().and_json(given()));
        // Each setup that auto mode tries might reach the site, so a POST never gets it.
        if self.auto_mode && !task.is_post() && all.leaves_mode_open() {
            (own, all) = (own.auto_mode(), all.auto_mode());
        }
        all.check()?;
        if let Some((name, _)) =
            all.iter().find(|it| FETCH_ONLY.iter().any(|f| it.0.starts_with(f)))
        {
            return Err(InvalidInput::new(format!("Batch does not take {name}")));
        }
        if let Some(name) = BROWSER_ONLY.iter().find(|name| task.is_post() && all.is_on(name)) {
            return Err(InvalidInput::new(format!("a POST cannot have {name}")));
        }
        if all.get("response_type") == Some("html") {
            return Err(InvalidInput::new("for HTML, leave response_type out"));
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
