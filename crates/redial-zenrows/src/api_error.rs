use std::fmt;

use http::StatusCode;
use redial::Verdict;
use serde_json::Value;

/// The most of a body that is read as an error. The API's own are a few hundred bytes.
pub(crate) const ERROR_BYTES: usize = 16 << 10;

const TYPE_PREFIX: &str = "https://docs.zenrows.com/api-error-codes";

/// An answer with an error status, and what its body says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    status: StatusCode,
    problem: Value,
}

/// What an [`ApiError`] means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApiErrorKind {
    /// The key is missing, malformed, unknown or expired.
    BadKey,
    /// The account or the key has no credits left.
    OutOfCredits,
    /// The parameters were rejected.
    BadParameters,
    /// The API has no free slot or capacity, or ran out of time. It charged nothing.
    Busy,
    /// Extract does not serve this page. See [`ApiError::reason`].
    ExtractRefused,
    /// Extract understood the page and found every field empty.
    NoDataExtracted,
    /// The target has no such page. This is charged.
    TargetNotFound,
    /// The API could not get the page.
    NotObtained,
    /// Any other code, or a body that is not the API's.
    Other,
}

impl ApiError {
    /// Reads the start of an error's body.
    pub fn new(status: StatusCode, body: &[u8]) -> Self {
        Self::of_whole(status, &body[..body.len().min(ERROR_BYTES)])
    }

    pub(crate) fn of_whole(status: StatusCode, body: &[u8]) -> Self {
        Self { status, problem: serde_json::from_slice(body).unwrap_or_default() }
    }

    /// The tasks that Batch rejected: the index of each, and the reason.
    pub fn invalid_tasks(&self) -> impl Iterator<Item = (usize, &str)> {
        let tasks = self.problem["invalid_tasks"].as_array().into_iter().flatten();
        tasks
            .filter_map(|it| Some((it["index"].as_u64()?.try_into().ok()?, it["reason"].as_str()?)))
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The API's code, such as `AUTH004`.
    pub fn code(&self) -> Option<&str> {
        // An older shape has only a sentence that ends in the code: `{"error": "... (AUTH004)"}`.
        let in_sentence = || self.member("error")?.strip_suffix(')')?.rsplit_once('(');
        self.member("code").or_else(|| Some(in_sentence()?.1))
    }

    /// The API's one-line description.
    pub fn title(&self) -> Option<&str> {
        self.member("title").or_else(|| self.member("error"))
    }

    /// The API's longer explanation.
    pub fn detail(&self) -> Option<&str> {
        self.member("detail")
    }

    /// Why Extract refused, such as `domain_not_prepared`.
    pub fn reason(&self) -> Option<&str> {
        self.member("reason")
    }

    /// What the code means.
    pub fn kind(&self) -> ApiErrorKind {
        match self.code().unwrap_or_default().to_ascii_uppercase().as_str() {
            "AUTH001" | "AUTH002" | "AUTH003" | "AUTH005" => ApiErrorKind::BadKey,
            "AUTH004" | "AUTH014" => ApiErrorKind::OutOfCredits,
            "REQS004" => ApiErrorKind::BadParameters,
            "AUTH006" | "AUTH008" | "RESP009" | "CTX0002" => ApiErrorKind::Busy,
            "REQS007" | "AUTH010" => ApiErrorKind::ExtractRefused,
            "NO_DATA_EXTRACTED" => ApiErrorKind::NoDataExtracted,
            "RESP002" => ApiErrorKind::TargetNotFound,
            "RESP001" | "BLOCKED_DOCUMENT" => ApiErrorKind::NotObtained,
            _ => ApiErrorKind::Other,
        }
    }

    /// `ByStatus` if the API itself, and not the target, says that it was busy. Otherwise `Served`.
    pub fn verdict(&self) -> Verdict {
        let is_busy = self.is_own() && self.kind() == ApiErrorKind::Busy;
        if is_busy { Verdict::ByStatus } else { Verdict::Served }
    }

    /// Whether its `type` links to ZenRows' error docs, which a target's error does not.
    pub(crate) fn is_own(&self) -> bool {
        self.member("type").is_some_and(|it| it.starts_with(TYPE_PREFIX))
    }

    fn member(&self, name: &str) -> Option<&str> {
        self.problem.get(name)?.as_str()
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ZenRows answered {}", self.status)?;
        let parts = [self.title().or(self.code()), self.detail(), self.reason()];
        parts.into_iter().flatten().try_for_each(|part| write!(f, ": {part}"))
    }
}

impl std::error::Error for ApiError {}
