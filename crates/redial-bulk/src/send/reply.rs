//! What became of a request, as one line of an output file of OpenAI's Batch API, and more.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use redial::{Attempt, Estimate, Fate, Report, Response, Stop};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::Usage;
use crate::CallRecord;

/// The headers in which APIs name a request, for their support.
const REQUEST_IDS: [&str; 5] =
    ["x-request-id", "request-id", "x-github-request-id", "x-amzn-requestid", "apim-request-id"];

/// The record of one [`Request`](super::Request).
#[derive(Debug, Serialize)]
pub struct Reply {
    custom_id: Option<Box<RawValue>>,
    line: u64,
    ok: bool,
    #[serde(flatten)]
    call: CallRecord,
    response: Option<Answer>,
    error: Option<Problem>,
    #[serde(skip)]
    report: Option<Report>,
    #[serde(skip)]
    usage: Option<redial::Usage>,
    #[serde(skip)]
    is_at_max_tokens: bool,
    #[serde(skip)]
    estimate: Option<Estimate>,
    #[serde(skip)]
    times: [Duration; 2],
}

#[derive(Debug, Serialize)]
struct Answer {
    status_code: u16,
    request_id: Option<String>,
    /// JSON as it came, or else a string.
    body: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

#[derive(Debug, Serialize)]
struct Problem {
    code: &'static str,
    message: String,
}

impl Reply {
    /// Whether the request succeeded.
    pub fn is_ok(&self) -> bool {
        self.ok
    }

    /// The call's report, if there was a call.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    /// The tokens that the answer states.
    pub fn usage(&self) -> Option<Usage> {
        self.usage.map(Usage::from)
    }

    /// What its request may be billed for, in a dry run or under a cap.
    pub fn estimate(&self) -> Option<Estimate> {
        self.estimate
    }

    /// In a dry run, how long this row takes at the declared request rates, and at the token rates.
    pub fn times(&self) -> [Duration; 2] {
        self.times
    }

    /// The row's attempts, including those made before its key was renewed.
    pub fn attempts(&self) -> &[Attempt] {
        &self.call.attempts
    }

    /// Whether the answer ends where the request's maximum of tokens ran out.
    pub fn is_at_max_tokens(&self) -> bool {
        self.is_at_max_tokens
    }

    /// What went wrong, with the start of the body that came with it.
    pub fn in_servers_words(&self) -> String {
        let error = self.error.as_ref().map_or("", |error| &error.message);
        match self.response.as_ref().and_then(|answer| answer.body.as_deref()).map(RawValue::get) {
            None | Some("\"\"") => error.to_owned(),
            Some(body) => CallRecord::quote(error, body),
        }
    }

    pub(super) fn unsent(custom_id: Option<Box<RawValue>>, line: u64) -> Self {
        Self {
            custom_id,
            line,
            ok: true,
            call: CallRecord::without_attempts(Fate::NotSent, Stop::WindingDown),
            response: None,
            error: None,
            report: None,
            usage: None,
            is_at_max_tokens: false,
            estimate: None,
            times: Default::default(),
        }
    }

    pub(super) fn estimated(self, estimate: Option<Estimate>) -> Self {
        Self { estimate, ..self }
    }

    pub(super) fn taking(self, times: [Duration; 2]) -> Self {
        Self { times, ..self }
    }

    /// Keeps the attempts of the `earlier` call, for a row that is sent again with a renewed key.
    pub(super) fn after(self, earlier: &Report) -> Self {
        Self { call: CallRecord::of(earlier), ..self }
    }

    pub(super) fn with_error(
        self,
        fate: Fate,
        stop: Stop,
        code: &'static str,
        message: &str,
    ) -> Self {
        let error = Some(Problem { code, message: message.to_owned() });
        Self { ok: false, call: CallRecord::without_attempts(fate, stop), error, ..self }
    }

    pub(super) fn answered(self, response: &Response) -> Self {
        let body = str::from_utf8(response.body()).ok().and_then(as_json);
        let answer = Answer {
            status_code: response.status().as_u16(),
            request_id: REQUEST_IDS
                .iter()
                .find_map(|name| response.header(name))
                .map(str::to_owned),
            body_base64: body.is_none().then(|| BASE64_STANDARD.encode(response.body())),
            body,
        };
        let refusal = if response.status().is_success() { " with a refusal in it" } else { "" };
        let error = match response.judgement().and_then(|it| it.flaw.as_ref()) {
            Some(flaw) if response.report().stop() == Stop::Served => Some(format!(
                "the answer is not whole: {flaw} (--resend always asks again, and may pay twice)"
            )),
            Some(flaw) => Some(format!("the answer is not whole: {flaw}")),
            None if response.is_ok() => None,
            None => Some(format!("the server answered {}{refusal}", response.status())),
        };
        let is_at_max_tokens = response.judgement().is_some_and(|it| it.is_at_max_tokens);
        let usage = response
            .judgement()
            .map_or_else(|| redial::Usage::stated_in(response.body()), |it| it.usage);
        Self { response: Some(answer), usage, is_at_max_tokens, ..self }
            .ended(response.report(), error)
    }

    pub(super) fn failed(self, error: &redial::Error) -> Self {
        self.ended(error.report(), Some(error.to_string()))
    }

    fn ended(self, report: &Report, error: Option<String>) -> Self {
        let mut call = CallRecord::of(report);
        call.attempts.splice(..0, self.call.attempts);
        let code = if call.fate == Fate::Served { "failed" } else { call.fate.as_str() };
        Self {
            ok: error.is_none(),
            call,
            error: error.map(|it| Problem { code, message: CallRecord::explain(it, report) }),
            report: Some(report.clone()),
            ..self
        }
    }
}

/// Keeps JSON verbatim but on one line, which is safe since its strings hold no raw line breaks.
/// Other text becomes a JSON string.
fn as_json(text: &str) -> Option<Box<RawValue>> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if json.get().contains(['\n', '\r']) => {
            RawValue::from_string(json.get().split(['\n', '\r']).map(str::trim_start).collect())
                .ok()
        }
        Ok(json) => Some(json.to_owned()),
        Err(_) => to_raw_value(text).ok(),
    }
}
