//! What a call tells its host.

use redial::http::Version;
use redial::{Attempt, Bytes, Cause, Error, Fate, Report, Response, Retry, Streaming};
use serde::Serialize;

/// One thing that has happened in a call. The last is empty data, or a message that it has failed.
#[derive(Debug)]
pub enum Event {
    /// A piece of the response's body.
    Data(Bytes),
    /// A JSON object whose `kind` is `head`, `retry`, `more`, `notice`, `flawed` or `failed`.
    Message(String),
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum Message {
    Head {
        status: u16,
        reason: String,
        version: &'static str,
        /// The address that answered, if a redirect led there.
        url: Option<String>,
        /// Each character stands for one byte.
        headers: Vec<(String, String)>,
        /// JSON, which most callers never need parsed.
        report: String,
    },
    Retry {
        origin: String,
        number: u32,
        allowed: u32,
        attempt: Attempt,
        message: String,
    },
    /// The next piece of the request's body is wanted.
    More,
    Notice {
        message: String,
    },
    /// The body of a success has turned out to hold no whole answer.
    Flawed {
        report: String,
    },
    Failed {
        cause: &'static str,
        message: String,
        report: Option<String>,
    },
}

impl Message {
    pub(crate) fn head(
        response: &Response<Streaming>,
        is_redirected: bool,
        added: Option<(&str, &str)>,
    ) -> Self {
        let headers = response.headers().iter().map(|(name, value)| {
            (name.as_str().to_owned(), value.as_bytes().iter().copied().map(char::from).collect())
        });
        Self::Head {
            status: response.status().as_u16(),
            reason: response.reason().iter().copied().map(char::from).collect(),
            version: match response.version() {
                Version::HTTP_10 => "HTTP/1.0",
                Version::HTTP_2 => "HTTP/2",
                _ => "HTTP/1.1",
            },
            url: is_redirected.then(|| response.url().to_string()),
            headers: headers
                .chain(added.map(|(name, value)| (name.into(), value.into())))
                .collect(),
            report: report_json(response.report(), response.is_ok(), None),
        }
    }

    pub(crate) fn flawed(response: &Response<Streaming>, flaw: &str) -> Self {
        Self::Flawed { report: report_json(response.report(), false, Some(&response.blank(flaw))) }
    }

    /// For an SDK's retry of a call whose answer had this `flaw`.
    pub(crate) fn spent(response: &Response<Streaming>, flaw: &str) -> Self {
        let flaw = response.blank(flaw);
        Self::Failed {
            cause: Cause::BodyCut.as_str(),
            message: format!("the call was served, and its answer is not whole: {flaw}"),
            report: Some(report_json(response.report(), false, Some(&flaw))),
        }
    }

    pub(crate) fn retry(retry: &Retry<'_>) -> Self {
        Self::Retry {
            origin: retry.origin.into(),
            number: retry.number,
            allowed: retry.allowed,
            attempt: retry.attempt.clone(),
            message: retry.to_string(),
        }
    }

    pub(crate) fn failed(error: &Error) -> Self {
        let (cause, report) = (error.cause(), error.report());
        let has_reason = cause != Cause::InvalidRequest && report.fate() != Fate::Served;
        let message = if has_reason {
            format!("{error}; {}", as_option(&report.why_stopped()))
        } else {
            error.to_string()
        };
        Self::Failed {
            cause: cause.as_str(),
            message,
            report: Some(report_json(report, false, None)),
        }
    }

    /// For a call whose task cannot be heard from.
    pub(crate) fn lost(why: &str) -> Self {
        Self::Failed { cause: Cause::Dropped.as_str(), message: why.into(), report: None }
    }
}

impl From<Message> for Event {
    fn from(message: Message) -> Self {
        Self::Message(to_json(&message))
    }
}

/// The engine's messages name flags, where a host has options.
pub(crate) fn as_option(message: &str) -> String {
    let message = message.replace("--resend always", r#"the option resend="always""#);
    message.replace("--rate-by origin", r#"the option rate_by="origin" (rateBy in Node)"#)
}

fn report_json(report: &Report, ok: bool, flaw: Option<&str>) -> String {
    #[derive(Serialize)]
    struct Shown<'a> {
        ok: bool,
        flaw: Option<&'a str>,
        fate: &'a str,
        worst_fate: &'a str,
        stop: &'a str,
        attempts: &'a [Attempt],
        retry_after_ms: Option<u128>,
    }
    to_json(&Shown {
        ok,
        flaw,
        fate: report.fate().as_str(),
        worst_fate: report.worst_fate().as_str(),
        stop: report.stop().as_str(),
        attempts: report.attempts(),
        retry_after_ms: report.retry_after().map(|wait| wait.as_millis()),
    })
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("text and numbers are valid JSON")
}
