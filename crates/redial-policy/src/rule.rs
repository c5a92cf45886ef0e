//! One kind of answer, and what it means.

use std::time::Duration;

use crate::hint::{self};
use crate::pattern::Pattern;
use crate::times::texts;
use crate::{Answer, Fate, Policy};

/// How far a refusal reaches, and so which calls wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Covers {
    /// Requests with this method and path, whatever ids follow the first.
    Route,
    /// The request's scope, or the bucket that the answer names.
    Scope,
    /// All requests to this origin with this credential.
    Account,
}

/// Every condition that is set must hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    /// Empty for any error.
    pub(crate) statuses: Vec<u16>,
    pub(crate) path: Option<Pattern>,
    pub(crate) safe_method: Option<bool>,
    pub(crate) later_than: Option<Duration>,
    pub(crate) is_resend: Option<bool>,
    pub(crate) headers: Vec<(String, Pattern)>,
    pub(crate) fields: Vec<(String, Pattern)>,
    pub(crate) body: Option<Pattern>,
    pub(crate) states_wait: Option<bool>,

    pub(crate) fate: Fate,
    pub(crate) is_permanent: bool,
    pub(crate) covers: Option<Covers>,
    /// The wait if the answer states none.
    pub(crate) wait: Option<Duration>,
    /// How often the vendor's own clients send the request again, though it may have been served.
    pub(crate) resends: u32,
}

impl Rule {
    pub(crate) fn of_statuses(statuses: Vec<u16>, fate: Fate, is_permanent: bool) -> Self {
        let (path, safe_method, later_than, headers, fields, body, states_wait, covers, wait) =
            Default::default();
        Self {
            statuses,
            path,
            safe_method,
            later_than,
            is_resend: None,
            resends: 0,
            headers,
            fields,
            body,
            states_wait,
            fate,
            is_permanent,
            covers,
            wait,
        }
    }

    /// Whether every condition that does not need the body holds.
    pub(crate) fn matches_head(&self, answer: &Answer<'_>) -> bool {
        let status = answer.status.as_u16();
        (self.statuses.contains(&status) || (self.statuses.is_empty() && status >= 400))
            && self.path.as_ref().is_none_or(|path| path.matches([answer.path].iter()))
            && self.safe_method.is_none_or(|safe| safe == answer.safe_method)
            && self.later_than.is_none_or(|limit| answer.took > limit)
            && self.is_resend.is_none_or(|is_resend| is_resend == answer.is_resend)
            && self
                .headers
                .iter()
                .all(|(name, pattern)| pattern.matches(texts(answer.headers, name)))
    }

    pub(crate) fn reads_body(&self) -> bool {
        !self.fields.is_empty() || self.body.is_some() || self.states_wait.is_some()
    }

    pub(crate) fn matches(&self, answer: &Answer<'_>, policy: &Policy) -> bool {
        let field_fits = |(path, pattern): &(String, Pattern)| {
            answer.fields(path).is_some_and(|values| pattern.matches_json(values))
        };
        let text = || [String::from_utf8_lossy(answer.body)].into_iter();
        // An unreadable body might have said that the work was done, so assume a match.
        let is_in_doubt = answer.lacks_body && self.fate == Fate::MaybeServed;
        let body_fits = || {
            self.fields.iter().all(field_fits)
                && self.body.as_ref().is_none_or(|body| body.matches(text()))
        };
        self.matches_head(answer)
            && (is_in_doubt || body_fits())
            && self.states_wait.is_none_or(|wanted| hint::is_stated(answer, policy) == wanted)
    }
}
