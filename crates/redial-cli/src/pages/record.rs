use std::fmt::Display;

use redial::{Cause, Fate, Report, Stop};
use redial_bulk::CallRecord;
use redial_scrape::Head;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::bulk::{Counted, Counts};
use crate::content::Content;
use crate::exit::{Exit, advice_on_reset};

/// What became of one call: the object that `--json` and bulk runs print.
#[derive(Debug, Serialize)]
pub(crate) struct Record {
    pub(super) url: String,
    /// Its line in a bulk run's input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) line: Option<u64>,
    pub(super) ok: bool,
    pub(super) status: Option<u16>,
    #[serde(flatten)]
    pub(super) call: CallRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) credits: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_url: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) fell_back_to_autoparse: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    target_headers: Map<String, Value>,
    #[serde(flatten)]
    pub(super) content: Option<Content>,
    /// What `extract` found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Value>,
    /// Whether its error names the time at which the server takes calls again.
    #[serde(skip)]
    awaits_reset: bool,
    #[serde(skip)]
    pub(super) exit: Exit,
}

impl Record {
    pub(super) fn without_attempts(url: &str, fate: Fate, stop: Stop) -> Self {
        Self::new(url, CallRecord::without_attempts(fate, stop))
    }

    fn new(url: &str, call: CallRecord) -> Self {
        Self {
            // The query stays, since it is what tells rows apart.
            url: redial::without_password(url),
            line: None,
            ok: true,
            status: None,
            call,
            error: None,
            warning: None,
            credits: None,
            cost_usd: None,
            target_headers: Map::new(),
            request_id: None,
            final_url: None,
            fell_back_to_autoparse: false,
            content_type: None,
            headers: None,
            content: None,
            data: None,
            awaits_reset: false,
            exit: Exit::Success,
        }
    }

    pub(super) fn of_answer(url: &str, head: &Head) -> Self {
        let mut record = Self {
            status: Some(head.status.as_u16()),
            credits: head.credits,
            cost_usd: head.cost_usd,
            target_headers: as_object(head.target_headers.iter().map(|(name, value)| {
                (name.as_str(), String::from_utf8_lossy(value.as_bytes()).into_owned())
            })),
            request_id: head.request_id.clone(),
            final_url: head.final_url.clone(),
            fell_back_to_autoparse: head.fell_back,
            content_type: head.content_type.clone(),
            ..Self::new(url, CallRecord::of(&head.report))
        };
        match &head.api_error {
            Some(error) => record.fail_call(error, &head.report),
            None if head.success => {}
            None => {
                let meaning = match (head.report.fate(), head.report.stop()) {
                    (Fate::Refused, Stop::Permanent) => ", and would refuse it again",
                    (Fate::Refused, _) if head.status.is_success() => " with a refusal in it",
                    _ => "",
                };
                record.fail_call(
                    format!("the server answered {}{meaning}", head.status),
                    &head.report,
                );
            }
        }
        record
    }

    pub(super) fn of_error(url: &str, error: &redial::Error) -> Self {
        let mut record = Self::new(url, CallRecord::of(error.report()));
        record.status = error.report().attempts().last().and_then(|it| it.status).map(u16::from);
        record.fail_call(error, error.report());
        record
    }

    pub(super) fn keep_headers<'a>(&mut self, lines: impl Iterator<Item = (&'a str, String)>) {
        self.headers = Some(as_object(lines));
    }

    /// Adds what reading the body has produced: more attempts if it was resumed, or a warning.
    pub(super) fn complete(&mut self, Head { report, warning, .. }: &Head) {
        self.warning.clone_from(warning);
        if report.attempts().len() > self.call.attempts.len() {
            self.call.attempts = report.attempts().to_vec();
        }
    }

    /// The response began, and its body could not be read.
    pub(super) fn fail_reading(&mut self, error: &redial_scrape::Error) {
        let redial_scrape::Error::Call(error) = error else { return self.fail(error) };
        self.call.attempts = error.report().attempts().to_vec();
        self.call.stop = error.report().stop();
        let too_large = error.cause() == Cause::BodyTooLarge;
        let mend = if too_large { "; write it to a file, or raise --max-body" } else { "" };
        self.fail_call(format!("{error}{mend}"), error.report());
    }

    /// The call did its part, and something after it went wrong.
    pub(super) fn fail(&mut self, error: impl Display) {
        (self.ok, self.exit, self.error) = (false, Exit::Failed, Some(error.to_string()));
    }

    fn fail_call(&mut self, error: impl Display, report: &Report) {
        let advice = advice_on_reset(report);
        self.awaits_reset = advice.is_some();
        self.fail(CallRecord::explain(error, report) + advice.unwrap_or_default());
        self.exit = Exit::of_failure(report);
    }

    /// The error, with the start of the body that came with it.
    pub(super) fn in_servers_words(&self) -> String {
        let error = self.error.clone().unwrap_or_default();
        let Some(Content::Body(body)) = &self.content else { return error };
        CallRecord::quote(&error, body)
    }

    pub(super) fn json_line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a record has only string keys");
        line.push(b'\n');
        line
    }
}

impl Counted for Record {
    fn counts(&self) -> Counts<'_> {
        let Self { ok, credits, exit, .. } = *self;
        let advice = self.error.as_ref().filter(|_| self.awaits_reset).cloned();
        Counts {
            ok,
            fate: self.call.fate,
            attempts: &self.call.attempts,
            credits,
            usage: None,
            is_at_max_tokens: false,
            is_unbounded: false,
            advice,
            exit,
        }
    }
}

/// Header lines with one name are joined with commas, apart from cookies, which may hold commas.
fn as_object<'a>(lines: impl Iterator<Item = (&'a str, String)>) -> Map<String, Value> {
    let mut headers = Map::new();
    for (name, value) in lines {
        let none_yet = if name == "set-cookie" { Value::Array(Vec::new()) } else { Value::Null };
        match headers.entry(name).or_insert(none_yet) {
            Value::Array(cookies) => cookies.push(value.into()),
            Value::String(earlier) => earlier.extend([", ", &value]),
            first => *first = value.into(),
        }
    }
    headers
}
