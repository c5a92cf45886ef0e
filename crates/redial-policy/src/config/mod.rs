//! Reads policies from TOML.

mod rules;
mod section;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use url::Url;

pub(crate) use self::section::Section;
use crate::{Policy, PolicyError};

/// Far more than anyone writes by hand.
const LARGEST_FILE: usize = 1 << 20;

/// How many policies may be based on each other in a row.
const LONGEST_CHAIN: usize = 16;

/// A policy file, or a name, that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ConfigError {
    line: Option<usize>,
    message: String,
}

impl ConfigError {
    pub(crate) fn no_policy<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let known = known.collect::<Vec<_>>().join(", ");
        Self {
            line: None,
            message: format!("there is no policy named {name:?}; choose one of {known}"),
        }
    }
}

impl From<PolicyError> for ConfigError {
    fn from(error: PolicyError) -> Self {
        Self { line: None, message: error.to_string() }
    }
}

/// A policy with its name, and the hosts that it is for.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub(crate) name: String,
    pub(crate) hosts: Vec<String>,
    pub(crate) policy: Policy,
    /// The lines that define it.
    pub(crate) source: String,
}

/// An `[api.NAME]`: settings for the requests below one URL.
pub(crate) struct Api {
    pub(crate) name: String,
    pub(crate) upstream: Url,
    pub(crate) policy: Option<String>,
    section: Section,
}

impl Api {
    pub(crate) fn apply(&self, base: Policy) -> Result<Policy, ConfigError> {
        let mut policy = self.section.apply(base)?;
        let path = self.upstream.path().trim_end_matches('/');
        if !path.is_empty() && !policy.rates().is_empty() {
            std::sync::Arc::make_mut(&mut policy.signs).rated_path = Some(path.into());
        }
        Ok(policy)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    #[serde(default)]
    policy: BTreeMap<Spanned<String>, Section>,
    #[serde(default)]
    api: BTreeMap<Spanned<String>, Section>,
}

/// A parsed policy file, whose references to other policies are not yet resolved.
pub(crate) struct File<'a> {
    text: &'a str,
    sections: Sections,
}

impl<'a> File<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, ConfigError> {
        if text.len() > LARGEST_FILE {
            return Err(ConfigError {
                line: None,
                message: "it is over the limit of 1 MiB".into(),
            });
        }
        // Keep only the message: toml's full error quotes the line, which may hold a password.
        let sections = toml::from_str(text).map_err(|error: toml::de::Error| {
            error_at(text, error.span().unwrap_or_default(), in_plain_words(error.message()))
        })?;
        Ok(Self { text, sections })
    }

    /// The file's policies. A base that the file does not define, or that has the policy's own
    /// name, is looked up in `earlier`.
    pub(crate) fn policies(&self, earlier: &[Named]) -> Result<Vec<Named>, ConfigError> {
        let named = |(name, section): (&Spanned<String>, &Section)| {
            self.forbid(&section.upstream, "upstream belongs under [api.NAME]")?;
            self.forbid(&section.policy, "a policy names another with based-on")?;
            let hosts = section
                .hosts
                .iter()
                .flat_map(|hosts| hosts.as_ref().0.iter().map(move |it| (hosts.span(), it)));
            let hosts = hosts.map(|(span, host)| match host.contains([':', '/', ' ']) {
                true => Err(self.error(span, "a host is a name alone, such as api.example.com or *.example.com; for a port or a path, use [api.NAME] with an upstream")),
                false => Ok(host.to_ascii_lowercase()),
            });
            Ok(Named {
                name: name.as_ref().clone(),
                hosts: hosts.collect::<Result<_, _>>()?,
                policy: self.policy(name, section, earlier, 0)?,
                source: self.lines_of(name.as_ref()),
            })
        };
        self.sections.policy.iter().map(named).collect()
    }

    fn policy(
        &self,
        name: &Spanned<String>,
        section: &Section,
        earlier: &[Named],
        depth: usize,
    ) -> Result<Policy, ConfigError> {
        let (base, at) = section
            .based_on
            .as_ref()
            .map_or(("standard", name.span()), |it| (it.as_ref(), it.span()));
        if depth > LONGEST_CHAIN {
            return Err(
                self.error(at, "policies are based on each other in a circle, or over 16 deep")
            );
        }
        let is_base = |other: &str| other.eq_ignore_ascii_case(base);
        let own = self
            .sections
            .policy
            .iter()
            .find(|(other, _)| is_base(other.as_ref()) && *other != name);
        let base = match (own, earlier.iter().find(|it| is_base(&it.name))) {
            (Some((name, section)), _) => self.policy(name, section, earlier, depth + 1)?,
            (None, Some(named)) => named.policy.clone(),
            (None, None) => return Err(self.unknown(at, base, earlier)),
        };
        section.apply(base).map_err(|error| self.error(name.span(), &error.to_string()))
    }

    /// Its APIs, checked against all the `policies` that there are.
    pub(crate) fn into_apis(mut self, policies: &[Named]) -> Result<Vec<Api>, ConfigError> {
        let mut apis = Vec::<Api>::new();
        let mut in_order: Vec<_> = std::mem::take(&mut self.sections.api).into_iter().collect();
        in_order.sort_by_key(|(name, _)| name.span().start);
        for (name, section) in in_order {
            self.forbid(&section.based_on, "an API names its policy with policy")?;
            self.forbid(&section.hosts, "hosts belongs under [policy.NAME]")?;
            let written = section.upstream.as_ref();
            let is_plain = |url: &Url| {
                url.scheme().starts_with("http")
                    && url.query().is_none()
                    && !url.authority().contains('@')
            };
            let at = written.map_or(name.span(), Spanned::span);
            let upstream = written.and_then(|url| Url::parse(url.as_ref()).ok()).filter(is_plain).ok_or_else(|| {
                self.error(at.clone(), r#"an API needs an upstream such as "https://api.example.com", with no query or password"#)
            })?;
            let is_segment = |name: &str| {
                name.starts_with(|it: char| it.is_ascii_alphanumeric())
                    && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
            };
            if !is_segment(name.as_ref()) {
                return Err(self.error(
                    name.span(),
                    "an API's name is a part of the proxy's paths; use letters, digits, - and _",
                ));
            }
            if apis.iter().any(|other| other.name.eq_ignore_ascii_case(name.as_ref())) {
                return Err(self.error(
                    name.span(),
                    "another API has this name, in other letter case; rename one",
                ));
            }
            let address = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
            if apis.iter().any(|other| address(&other.upstream) == address(&upstream)) {
                return Err(self.error(at, "another API has this upstream; keep one"));
            }
            let base = match &section.policy {
                Some(base) => policies
                    .iter()
                    .find(|it| it.name.eq_ignore_ascii_case(base.as_ref()))
                    .ok_or_else(|| self.unknown(base.span(), base.as_ref(), policies))?
                    .policy
                    .clone(),
                None => Policy::standard(),
            };
            section.apply(base).map_err(|error| self.error(name.span(), &error.to_string()))?;
            apis.push(Api {
                name: name.into_inner(),
                upstream,
                policy: section.policy.as_ref().map(|it| it.as_ref().clone()),
                section,
            });
        }
        Ok(apis)
    }

    /// The TOML tables that define one policy, or the whole file if none has a `[policy.NAME]`
    /// header.
    fn lines_of(&self, name: &str) -> String {
        let mut is_inside = false;
        let lines = self.text.split_inclusive('\n').filter(|line| {
            if let Some((table, _)) =
                line.trim_start().strip_prefix('[').and_then(|it| it.split_once(']'))
            {
                let mut keys = table.split('.').map(|key| key.trim_matches(['[', ' ', '"', '\'']));
                is_inside = keys.next() == Some("policy") && keys.next() == Some(name);
            }
            is_inside
        });
        Some(lines.collect::<String>()).filter(|it| !it.is_empty()).unwrap_or(self.text.into())
    }

    fn forbid<T>(&self, key: &Option<Spanned<T>>, mend: &str) -> Result<(), ConfigError> {
        key.as_ref().map_or(Ok(()), |key| Err(self.error(key.span(), mend)))
    }

    fn unknown(&self, at: Range<usize>, name: &str, earlier: &[Named]) -> ConfigError {
        let own = self.sections.policy.keys().map(|name| name.as_ref().as_str());
        let known: std::collections::BTreeSet<_> =
            earlier.iter().map(|it| it.name.as_str()).chain(own).collect();
        self.error(at, &ConfigError::no_policy(name, known.into_iter()).message)
    }

    fn error(&self, at: Range<usize>, message: &str) -> ConfigError {
        error_at(self.text, at, message.into())
    }
}

fn error_at(text: &str, at: Range<usize>, message: String) -> ConfigError {
    let before = text.bytes().take(at.start).filter(|byte| *byte == b'\n');
    ConfigError { line: Some(before.count() + 1), message }
}

/// One of serde's messages, in the terms of someone who writes a file.
fn in_plain_words(message: &str) -> String {
    message
        .replace("unknown field", "unknown key")
        .replace("missing field", "missing key")
        .replace("unknown variant", "unknown value")
        .replace("expected u32", "expected a whole number from 0")
        .replace("map, expected a sequence", "table; start each rule with [[double brackets]]")
}
