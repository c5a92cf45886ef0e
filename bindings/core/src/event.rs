//! What a call tells its host.

use redial::http::{HeaderMap, Version};
use redial::{Attempt, Bytes, Cause, Error, Fate, Report, Response, Retry, Stop, Streaming};
use redial_replay::Head;
use serde::Serialize;
use serde_json::json;

use crate::wrapped::Wants;

/// The header in which a stored response keeps its final URL after redirects.
pub(crate) const REDIRECTED_TO: &str = "redial-redirected-to";

/// One thing that has happened in a call. The last is empty data, or a message that it has failed.
#[derive(Debug)]
pub enum Event {
    /// A piece of the response's body.
    Data(Bytes),
    /// A JSON object, whose `kind` says what it is.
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
    /// The host's own client is to make an attempt.
    Send {
        to: Option<Redirected>,
        timeout_ms: Option<u128>,
    },
    /// The next piece of that attempt's body is wanted.
    Read,
    /// The last attempt's response is the call's.
    Chosen {
        wants: Wants,
        is_redirected: bool,
        added: Option<(&'static str, &'static str)>,
        report: String,
    },
    /// The engine cannot parse the request, so the host's own client must handle it.
    Unhandled,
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

/// The request that a redirect has led to.
#[derive(Clone, Serialize)]
pub(crate) struct Redirected {
    pub(crate) method: String,
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) has_body: bool,
}

/// A call that ends without an attempt of its own.
pub(crate) struct Unanswered {
    pub(crate) cause: Cause,
    pub(crate) message: String,
    /// The fate of the same request in an earlier run.
    pub(crate) fate: Fate,
}

impl Unanswered {
    pub(crate) fn unsent(cause: Cause, message: String) -> Self {
        Self { cause, message, fate: Fate::NotSent }
    }

    pub(crate) fn unwritable(error: &std::io::Error) -> Self {
        Self::unsent(
            Cause::InvalidRequest,
            format!("not sent, since the replay folder cannot be written: {error}"),
        )
    }

    pub(crate) fn cancelled() -> Self {
        Self::unsent(Cause::Cancelled, Cause::Cancelled.to_string())
    }
}

impl From<Unanswered> for Message {
    fn from(Unanswered { cause, message, fate }: Unanswered) -> Self {
        let report = Some(report_without_attempts(false, fate, fate, Stop::Permanent));
        Self::Failed { cause: cause.as_str(), message, report }
    }
}

impl Message {
    pub(crate) fn head(response: &Response<Streaming>, added: Option<(&str, &str)>) -> Self {
        let headers = lines_of(response.headers()).into_iter();
        Self::Head {
            status: response.status().as_u16(),
            reason: response.reason().iter().copied().map(char::from).collect(),
            version: match response.version() {
                Version::HTTP_10 => "HTTP/1.0",
                Version::HTTP_2 => "HTTP/2",
                _ => "HTTP/1.1",
            },
            url: is_redirected(response.report()).then(|| response.url().to_string()),
            headers: headers
                .chain(added.map(|(name, value)| (name.into(), value.into())))
                .collect(),
            report: report_json(response.report(), response.is_ok(), None),
        }
    }

    pub(crate) fn chosen(
        response: &Response<Streaming>,
        wants: Wants,
        added: Option<(&'static str, &'static str)>,
    ) -> Self {
        let report = report_json(response.report(), response.is_ok(), None);
        Self::Chosen { wants, is_redirected: is_redirected(response.report()), added, report }
    }

    pub(crate) fn replayed(head: &Head) -> Self {
        let mut headers = lines_of(&head.headers);
        let url = headers.iter().position(|(name, _)| name == REDIRECTED_TO);
        let url = url.map(|at| headers.remove(at).1);
        headers.push(("redial-replayed".into(), "true".into()));
        let Head { status, fate, worst_fate, .. } = *head;
        Self::Head {
            status: status.as_u16(),
            reason: status.canonical_reason().unwrap_or_default().into(),
            version: "HTTP/1.1",
            url,
            headers,
            report: report_without_attempts(status.is_success(), fate, worst_fate, Stop::Served),
        }
    }

    pub(crate) fn flawed(response: &Response<Streaming>, flaw: &str) -> Self {
        Self::Flawed { report: report_json(response.report(), false, Some(&response.blank(flaw))) }
    }

    /// The failure to give an SDK's retry of a call whose response had this `flaw`.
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

/// Rewrites the command-line flags in an engine's message as the host's options.
pub(crate) fn as_option(message: &str) -> String {
    let message = message.replace("--resend always", r#"the option resend="always""#);
    message.replace("--rate-by origin", r#"the option rate_by="origin" (rateBy in Node)"#)
}

/// Each character of a value stands for one byte.
pub(crate) fn lines_of(headers: &HeaderMap) -> Vec<(String, String)> {
    let text = |value: &[u8]| value.iter().copied().map(char::from).collect();
    headers.iter().map(|(name, value)| (name.as_str().to_owned(), text(value.as_bytes()))).collect()
}

pub(crate) fn is_redirected(report: &Report) -> bool {
    let was_followed =
        |it: &Attempt| it.wait.is_none() && it.status.is_some_and(|it| it.is_redirection());
    report.attempts().iter().rev().skip(1).any(was_followed)
}

fn report_without_attempts(ok: bool, fate: Fate, worst_fate: Fate, stop: Stop) -> String {
    let (fate, worst_fate, stop) = (fate.as_str(), worst_fate.as_str(), stop.as_str());
    to_json(&json!({
        "ok": ok, "fate": fate, "worst_fate": worst_fate, "stop": stop, "attempts": [], "retry_after_ms": null,
    }))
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
