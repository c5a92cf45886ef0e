//! The `[[rule]]` and `[[sign]]` tables of a policy file.

use http::HeaderName;
use serde::Deserialize;

use super::values::{Patterns, Read, Time, Written};
use crate::pattern::Pattern;
use crate::rule::Rule;
use crate::sign::{Meaning, Sign};
use crate::{Covers, Fate};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FateName {
    Served,
    MaybeServed,
    Refused,
    Permanent,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a rule's table")]
struct RuleSection {
    #[serde(default)]
    status: Read<Vec<u16>>,
    path: Option<Read<Pattern>>,
    safe_method: Option<bool>,
    later_than: Time,
    resent: Option<bool>,
    #[serde(default)]
    header: Read<Patterns>,
    #[serde(default)]
    json: Read<Patterns>,
    body: Option<Read<Pattern>>,
    states_wait: Option<bool>,
    fate: FateName,
    covers: Option<Covers>,
    wait: Time,
    #[serde(default)]
    resends: u32,
}

#[derive(Deserialize)]
#[serde(try_from = "RuleSection")]
pub(super) struct CheckedRule(pub(super) Rule);

impl FateName {
    pub(super) fn rule(self, statuses: Vec<u16>) -> Rule {
        let fate = match self {
            Self::Served => Fate::Served,
            Self::MaybeServed => Fate::MaybeServed,
            Self::Refused | Self::Permanent => Fate::Refused,
        };
        Rule::of_statuses(statuses, fate, matches!(self, Self::Permanent))
    }
}

impl TryFrom<RuleSection> for CheckedRule {
    type Error = String;

    fn try_from(written: RuleSection) -> Result<Self, String> {
        let rule = Rule {
            path: written.path.map(|it| it.0),
            safe_method: written.safe_method,
            later_than: written.later_than.map(|it| it.0),
            headers: by_header(written.header)?,
            fields: written.json.0.0,
            body: written.body.map(|it| it.0),
            states_wait: written.states_wait,
            is_resend: written.resent,
            resends: written.resends,
            covers: written.covers,
            wait: written.wait.map(|it| it.0),
            ..written.fate.rule(written.status.0)
        };
        let looks_inside = !rule.headers.is_empty() || rule.reads_body();
        if rule.statuses.is_empty() && !looks_inside {
            return Err(
                "this rule would match every error; add a status, header, json or body".into()
            );
        }
        if rule.fate != Fate::Served
            && !looks_inside
            && rule.statuses.iter().any(|it| (200..300).contains(it))
        {
            return Err(
                "this rule would take every success for a failure; add a header, json or body"
                    .into(),
            );
        }
        Ok(Self(rule))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a sign's table")]
struct SignSection {
    path: Option<Read<Pattern>>,
    safe_method: Option<bool>,
    #[serde(default)]
    header: Read<Patterns>,
    event: Option<Read<Pattern>>,
    body: Option<Read<Pattern>>,
    is_json: Option<bool>,
    #[serde(default)]
    json: Read<Patterns>,
    means: Meaning,
}

#[derive(Deserialize)]
#[serde(try_from = "SignSection")]
pub(super) struct CheckedSign(pub(super) Sign);

impl TryFrom<SignSection> for CheckedSign {
    type Error = String;

    fn try_from(written: SignSection) -> Result<Self, String> {
        let sign = Sign {
            path: written.path.map(|it| it.0),
            safe_method: written.safe_method,
            headers: by_header(written.header)?,
            event: written.event.map(|it| it.0),
            body: written.body.map(|it| it.0),
            is_json: written.is_json,
            fields: written.json.0.0,
            means: written.means,
        };
        let looks_inside = sign.event.is_some()
            || sign.body.is_some()
            || sign.is_json.is_some()
            || !sign.fields.is_empty();
        if sign.means == Meaning::Failed && !looks_inside && sign.headers.is_empty() {
            return Err(
                "this sign would take every success for a failure; add an event, json or body"
                    .into(),
            );
        }
        Ok(Self(sign))
    }
}

fn by_header(patterns: Read<Patterns>) -> Result<Vec<(String, Pattern)>, String> {
    let named =
        |(name, pattern): (String, _)| Ok((HeaderName::read(name.into())?.to_string(), pattern));
    patterns.0.0.into_iter().map(named).collect()
}
