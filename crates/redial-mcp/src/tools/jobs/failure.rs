//! Errors with the codes of ZenRows' own server.

use redial::InvalidInput;
use redial_zenrows::jobs::Error;
use serde_json::{Value, json};

use super::merged;

/// Maps the API's error codes to the suffix of ours, which start with `BATCH_` or `CRAWL_`.
const BY_CODE: [(&str, &str); 14] = [
    ("api_key_cap_reached", "KEY_CAP_REACHED"),
    ("AUTH014", "KEY_CAP_REACHED"),
    ("insufficient_credits", "INSUFFICIENT_CREDITS"),
    ("quota_exceeded", "QUOTA_EXCEEDED"),
    ("idempotency_key_conflict", "IDEMPOTENCY_CONFLICT"),
    ("run_not_terminal", "RUN_NOT_FINISHED"),
    ("no_matching_tasks", "NO_MATCHING_TASKS"),
    ("partial_rerun_window_expired", "RERUN_WINDOW_EXPIRED"),
    ("task_not_ready", "TASK_NOT_READY"),
    ("REQS008", "NOT_ENABLED"),
    ("content_not_found", "CONTENT_NOT_FOUND"),
    ("too_many_crawls", "TOO_MANY_CRAWLS"),
    ("crawl_busy", "BUSY"),
    ("invalid_argument", "INVALID_REQUEST"),
];

pub(super) enum Failure {
    Api(Error),
    /// A code and a message.
    Own(&'static str, String),
    /// With more fields, which tell the model what to do about a job that may exist.
    Advised(Error, Value),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Api(error)
    }
}

impl From<redial::Error> for Failure {
    fn from(error: redial::Error) -> Self {
        Self::Api(error.into())
    }
}

impl From<InvalidInput> for Failure {
    fn from(error: InvalidInput) -> Self {
        Self::Api(error.into())
    }
}

impl Failure {
    pub(super) fn usage(problem: impl Into<String>) -> Self {
        InvalidInput::new(problem).into()
    }

    /// For the call that makes a job under this idempotency key.
    pub(super) fn of_making(error: Error, key: &str) -> Self {
        let advice = "The job may have been made. Try again only with this idempotency_key.";
        match error.is_in_doubt() {
            true => Self::Advised(error, json!({ "advice": advice, "idempotency_key": key })),
            false => Self::Api(error),
        }
    }

    pub(super) fn fields(self, tool: &str) -> Value {
        match self {
            Self::Own(code, message) => json!({ "code": code, "message": message }),
            Self::Api(error) => describe(&error, tool),
            Self::Advised(error, advice) => merged([describe(&error, tool), advice]),
        }
    }
}

fn describe(error: &Error, tool: &str) -> Value {
    let mut fields = json!({ "code": code_of(error, tool), "message": error.to_string() });
    if let Error::Api(error, report) = error {
        fields["status"] = error.status().as_u16().into();
        fields["detail"] = error.detail().into();
        let tasks: Vec<_> =
            error.invalid_tasks().map(|it| json!({ "index": it.0, "reason": it.1 })).collect();
        let known = [
            ("server_code", error.code().map(Value::from)),
            ("retry_after", report.retry_after().map(|it| it.as_secs_f64().ceil().into())),
            ("invalid_tasks", (!tasks.is_empty()).then(|| tasks.into())),
        ];
        known
            .into_iter()
            .filter_map(|it| Some((it.0, it.1?)))
            .for_each(|(name, it)| fields[name] = it);
    }
    fields
}

/// The suffix of our error code for one of the API's codes.
pub(super) fn ending_of(code: &str) -> Option<&'static str> {
    BY_CODE.iter().find(|it| it.0 == code).map(|it| it.1)
}

fn code_of(error: &Error, tool: &str) -> String {
    let status = match error {
        Error::Invalid(_) => return "INVALID_USAGE".into(),
        Error::Api(error, _) => error.status().as_u16(),
        _ => return "BACKEND_UNAVAILABLE".into(),
    };
    let family = tool.split('_').next().filter(|it| matches!(*it, "batch" | "crawl"));
    let is_batch = family == Some("batch");
    let ending = match (error.code().and_then(ending_of), status) {
        (_, 401) => return "AUTH_INVALID".into(),
        (Some(ending), _) => ending,
        (_, 422) if tool == "batch_content" => "TASK_FAILED",
        (_, 400 | 422) => "INVALID_REQUEST",
        (_, 402) => "INSUFFICIENT_CREDITS",
        (_, 403) if is_batch => "ACCESS_DENIED",
        (_, 404) => "NOT_FOUND",
        (_, 409) if is_batch => "CONFLICT",
        (_, 410) if is_batch => "RESULT_EXPIRED",
        (_, 429) if is_batch => "RATE_LIMITED",
        (_, 429) => "TOO_MANY_CRAWLS",
        _ => "FAILED",
    };
    // The other tools have no codes of their own, and pass on the API's.
    let code = match (family, error.code()) {
        (Some(family), _) => format!("{family}_{ending}"),
        (None, Some(code)) if status < 500 => code.to_owned(),
        (None, _) => "BACKEND_UNAVAILABLE".into(),
    };
    code.to_ascii_uppercase()
}
