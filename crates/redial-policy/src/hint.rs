//! Reads how long a server asks the client to wait.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName};
use serde_json::Value;

use crate::quota::{self, Quota};
use crate::times::{Clock, http_date, in_sentence, number, texts, unix_time, with_units};
use crate::{Answer, HintForm, Policy};

const EXACT_WAIT: &str = "x-retry-in";

/// A wait that a server asked for, before the policy's limits are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hint {
    /// How long to wait, counted from the response.
    pub duration: Duration,
    /// How the server said so.
    pub form: HintForm,
}

/// A place where a policy looks for a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Header(HeaderName),
    Milliseconds(HeaderName),
    Json(String),
    /// The fields of a bucket that lacks what the request costs.
    Shortfall {
        needs: String,
        has: String,
        per_second: String,
    },
}

impl Source {
    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Shortfall { .. })
    }

    fn read(&self, answer: &Answer<'_>, clock: Clock<'_>) -> Option<Hint> {
        let amount = |path| answer.fields(path)?.first()?.as_f64();
        let wait_in = |value: &Value| match value {
            Value::String(text) => clock.wait(text).or_else(|| in_sentence(text)),
            other => Some(clock.wait_of_number(Duration::try_from_secs_f64(other.as_f64()?).ok()?)),
        };
        let duration = match self {
            Self::Header(name) => {
                texts(answer.headers, name.as_str()).filter_map(|it| clock.wait(it)).max()?
            }
            Self::Milliseconds(name) => milliseconds(answer.headers, name.as_str())?,
            Self::Json(path) => answer.fields(path)?.into_iter().filter_map(wait_in).max()?,
            Self::Shortfall { needs, has, per_second } => {
                Duration::try_from_secs_f64((amount(needs)? - amount(has)?) / amount(per_second)?)
                    .ok()?
            }
        };
        Some(Hint {
            duration,
            form: if self.is_in_body() { HintForm::Body } else { HintForm::Header },
        })
    }
}

/// The longest explicit wait in an accepted form, or else the time until a spent quota returns.
pub(crate) fn read(answer: &Answer<'_>, policy: &Policy) -> Option<Hint> {
    explicit(answer, policy).or_else(|| {
        // A gateway's error may carry a reset that has nothing to do with it.
        let is_gateways = matches!(answer.status.as_u16(), 502 | 504)
            && policy.hint_forms.contains(&HintForm::Quota);
        let quota = quotas(answer, policy)
            .next()
            .filter(|it| it.remaining.map_or(!is_gateways, |left| left == 0))?;
        Some(Hint { duration: quota.wait(), form: quota.form })
    })
}

/// Whether it asks for a wait, or says in so many words that a quota is spent.
pub(crate) fn is_stated(answer: &Answer<'_>, policy: &Policy) -> bool {
    explicit(answer, policy).is_some() || quotas(answer, policy).any(|it| it.remaining == Some(0))
}

fn quotas(answer: &Answer<'_>, policy: &Policy) -> impl Iterator<Item = Quota> {
    quota::read(answer.headers, &policy.hint_forms, answer.now).into_iter()
}

fn explicit(answer: &Answer<'_>, policy: &Policy) -> Option<Hint> {
    let clock = Clock { headers: answer.headers, now: answer.now };
    let accepts = |form| policy.hint_forms.contains(&form);
    let retry_after = texts(answer.headers, RETRY_AFTER.as_str()).filter_map(|text| {
        let (duration, form) = match (number(text), http_date(text)) {
            (Some(number), _)
                if let Some(then) = unix_time(number).filter(|_| accepts(HintForm::Unofficial)) =>
            {
                (clock.until(then), HintForm::Unofficial)
            }
            (Some(duration), _) if text.contains('.') => (duration, HintForm::Fraction),
            (Some(duration), _) => (duration, HintForm::Seconds),
            (None, Some(date)) => (clock.until(date), HintForm::Date),
            (None, None) => (clock.wait(text)?, HintForm::Unofficial),
        };
        Some(Hint { duration, form })
    });
    let form = HintForm::Milliseconds;
    let in_milliseconds =
        milliseconds(answer.headers, form.header()).map(|duration| Hint { duration, form });
    // Traefik rounds `Retry-After` up to a second, and states the same wait exactly beside it.
    let exact = texts(answer.headers, EXACT_WAIT).find_map(with_units);
    let retry_after =
        retry_after.map(|hint| match exact.filter(|_| accepts(HintForm::Unofficial)) {
            Some(duration) if hint.duration.abs_diff(duration) < Duration::from_secs(1) => {
                Hint { duration, form: HintForm::Unofficial }
            }
            _ => hint,
        });
    let usual = retry_after.chain(in_milliseconds).filter(|hint| accepts(hint.form));
    let named = policy.signs.waits.iter().filter_map(|source| source.read(answer, clock));
    // A header beats a body, whose numbers have no standard unit.
    named
        .filter(|hint| accepts(hint.form))
        .chain(usual)
        .max_by_key(|hint| (hint.form != HintForm::Body, hint.duration))
}

fn milliseconds(headers: &HeaderMap, name: &str) -> Option<Duration> {
    texts(headers, name).filter_map(number).max().map(|thousands| thousands / 1000)
}
