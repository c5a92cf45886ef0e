//! The tools for ZenRows' jobs. Each is a row of a table, and a function of the same name.

/// `name, effect, description, required arguments, all arguments`.
macro_rules! tool {
    ($name:ident, $effect:ident, $description:expr, $required:expr, $($arguments:expr),+) => {
        crate::tools::Tool {
            name: stringify!($name),
            description: $description,
            effect: crate::tools::Effect::$effect,
            arguments: &[$(&$arguments),+],
            required: &$required,
            call: |call| {
                Box::pin(async move {
                    let asked = super::Asked::of(call)?;
                    Ok(asked.result($name(&asked).await))
                })
            },
            refuse: crate::tools::outcome::invalid_usage,
        }
    };
}

mod account;
mod batch;
mod content;
mod crawl;
mod download;
mod failure;
mod recent;

use std::fmt::Display;
use std::ops::Deref;
use std::time::Duration;

use redial_zenrows::jobs::Jobs;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

pub(super) use self::account::TOOLS as ACCOUNT;
pub(super) use self::batch::TOOLS as BATCH;
pub(super) use self::crawl::TOOLS as CRAWL;
use self::failure::Failure;
pub(crate) use self::recent::RecentJobs;
use super::Call;
use super::arguments::{Argument, Arguments, Kind};
use super::outcome::error;

/// Clients give up on a call at about 60 s.
const USUAL_WAIT: usize = 50;

const SECONDS: Kind = Kind::Number(1, 3600);
const TIMEOUT: Argument = ("timeout", SECONDS, "Seconds to wait, 50 by default");
const CURSOR: Argument = ("cursor", Kind::Text, "An earlier next_cursor");
const IDEMPOTENCY_KEY: Argument =
    ("idempotency_key", Kind::Text, "Give the same one again, and no second job is made");
const MAX_CHARS: Argument = ("max_chars", Kind::Number(1000, 10_000_000), "20000 by default");
const LIST_LIMIT: Argument = ("limit", Kind::Number(1, 100), "20 by default");
const USUAL_LIST: usize = 20;

/// A call, with the client for its caller's key. It dereferences to its arguments.
struct Asked<'a> {
    call: &'a Call,
    jobs: Jobs,
}

enum Reply {
    /// The fields beside `ok` and the id.
    Fields(Value),
    Blocks(Vec<String>),
}

type Replied = Result<Reply, Failure>;

impl<'a> Asked<'a> {
    fn of(call: &'a Call) -> Result<Self, String> {
        let zenrows = call.means.scraper.as_zenrows().ok_or("this tool needs a ZenRows key")?;
        Ok(Self { call, jobs: zenrows.jobs().hooks(call.hooks.clone()) })
    }

    fn wait(&self, name: &str) -> Option<Duration> {
        Some(Duration::from_secs(self.number(name).unwrap_or(USUAL_WAIT) as u64))
    }

    fn tell(&self, progress: &impl Display) {
        let _ = self.call.progress.send(progress.to_string());
    }

    fn result(&self, replied: Replied) -> CallToolResult {
        let tool = self.call.tool;
        tracing::info!(target: "redial", tool, ok = replied.is_ok(), "call");
        let ids = ["job_id", "crawl_id"].map(|name| Some((name, self.text(name)?)));
        let ids = Value::from_iter(ids.into_iter().flatten());
        let blocks = match replied {
            Ok(Reply::Fields(fields)) => {
                vec![merged([json!({ "ok": true }), ids, fields]).to_string()]
            }
            Ok(Reply::Blocks(blocks)) => blocks,
            Err(failure) => return error(merged([failure.fields(tool), ids]).to_string()),
        };
        CallToolResult::success(blocks.into_iter().map(ContentBlock::text).collect())
    }
}

impl Deref for Asked<'_> {
    type Target = Arguments;

    fn deref(&self) -> &Arguments {
        &self.call.arguments
    }
}

/// The members of these objects, where a later one wins.
fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let members = |object| if let Value::Object(members) = object { Some(members) } else { None };
    objects.into_iter().filter_map(members).flatten().collect()
}

/// A member that is there only when it is true.
fn flag(name: &str, is_set: bool) -> Value {
    Value::from_iter(is_set.then_some((name, true)))
}

fn fields(objects: impl IntoIterator<Item = Value>) -> Replied {
    Ok(Reply::Fields(merged(objects)))
}
