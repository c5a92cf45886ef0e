//! One `[policy.NAME]` or `[api.NAME]` of a policy file.

use http::HeaderName;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::rules::{CheckedRule, CheckedSign, FateName};
use super::values::{Read, Time, Written};
use super::{ConfigError, in_plain_words};
use crate::hint::Source;
use crate::judge::WRAPPER;
use crate::{HintForm, Part, Policy, PolicyBuilder, PolicyError, Rate, RateBy, Resend};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table of settings")]
pub(crate) struct Section {
    pub(super) based_on: Option<Spanned<String>>,
    pub(super) hosts: Option<Spanned<Read<Vec<String>>>>,
    pub(super) upstream: Option<Spanned<String>>,
    pub(super) policy: Option<Spanned<String>>,

    retries: Option<u32>,
    retry_max_wait: Time,
    retry_max_hint: Time,
    retry_budget: Time,
    resend: Option<ResendName>,
    timeout: Time,
    header_timeout: Time,
    idle_timeout: Time,
    no_gate: Option<bool>,
    forgive: Option<bool>,
    trust_idempotency_key: Option<bool>,
    rate: Option<Read<Vec<Rate>>>,
    token_rate: Option<Read<Vec<Rate>>>,
    rate_by: Option<RateBy>,
    count_tokens: Option<bool>,
    output_tokens: Option<Read<Vec<Part>>>,
    used_tokens: Option<Read<Vec<String>>>,
    gate_by: Option<Read<Vec<Part>>>,
    account_by: Read<Vec<Part>>,
    resource_header: Option<Read<HeaderName>>,
    bucket_header: Option<Read<HeaderName>>,
    retry_header: Read<Vec<HeaderName>>,
    wait: Read<Vec<Source>>,
    served: Read<Vec<u16>>,
    maybe_served: Read<Vec<u16>>,
    refused: Read<Vec<u16>>,
    permanent: Read<Vec<u16>>,
    rule: Vec<CheckedRule>,
    sign: Vec<CheckedSign>,

    rewrite_links: Option<bool>,
    system_proxy: Option<bool>,
    no_retry_header: Option<Read<HeaderName>>,
    error_body: Option<Read<serde_json::Value>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ResendName {
    Never,
    Idempotent,
    Always,
}

impl Written for serde_json::Value {
    fn read(value: Value) -> Result<Self, String> {
        let shape = value.as_str().and_then(|text| serde_json::from_str(text).ok());
        shape
            .ok_or_else(|| r#"write JSON in single quotes, such as '{"error": "$message"}'"#.into())
    }
}

impl Written for Source {
    fn read(value: Value) -> Result<Self, String> {
        let mut table = value.as_table().cloned().unwrap_or_default();
        let keys = table.len();
        let mut take = |key| table.remove(key).map(String::read).transpose();
        let header = |name: String| HeaderName::read(name.into());
        match (keys, take("header")?, take("header-ms")?, take("json")?, [take("needs")?, take("has")?, take("per-second")?]) {
            (1, Some(name), ..) => header(name).map(Self::Header),
            (1, _, Some(name), ..) => header(name).map(Self::Milliseconds),
            (1, _, _, Some(path), _) => Ok(Self::Json(path)),
            (3, .., [Some(needs), Some(has), Some(per_second)]) => Ok(Self::Shortfall { needs, has, per_second }),
            _ => Err(r#"a wait is { header = "NAME" }, { header-ms = "NAME" }, { json = "FIELD" }, or { needs = "FIELD", has = "FIELD", per-second = "FIELD" }"#.into()),
        }
    }
}

impl Section {
    pub(crate) fn of_key(key: &str, json: &str) -> Result<Self, ConfigError> {
        let read = |value: serde_json::Value| Self::deserialize(serde_json::json!({ key: value }));
        let section = serde_json::from_str(json).and_then(read);
        section.map_err(|error| ConfigError {
            line: None,
            message: in_plain_words(&error.to_string()),
        })
    }

    /// `base` with these settings, and with these rules before its own.
    pub(crate) fn apply(&self, base: Policy) -> Result<Policy, PolicyError> {
        fn set<T>(
            to: PolicyBuilder,
            setter: fn(PolicyBuilder, T) -> PolicyBuilder,
            value: Option<T>,
        ) -> PolicyBuilder {
            value.into_iter().fold(to, setter)
        }
        let time = |time: &Time| time.as_ref().map(|time| time.0);
        let resend = self.resend.map(|name| match name {
            ResendName::Never => Resend::Never,
            ResendName::Idempotent => Resend::Idempotent,
            ResendName::Always => Resend::Regardless,
        });
        let mut policy = base.into_builder();
        policy = set(policy, PolicyBuilder::retries, self.retries);
        policy = set(policy, PolicyBuilder::max_wait, time(&self.retry_max_wait));
        policy = set(policy, PolicyBuilder::max_hint, time(&self.retry_max_hint).map(Some));
        policy = set(policy, PolicyBuilder::budget, time(&self.retry_budget));
        policy = set(policy, PolicyBuilder::resend, resend);
        policy = set(policy, PolicyBuilder::header_timeout, time(&self.header_timeout));
        policy = set(policy, |it, limit| it.timeout(limit).idle_timeout(None), time(&self.timeout));
        policy = set(policy, PolicyBuilder::idle_timeout, time(&self.idle_timeout).map(Some));
        policy = set(policy, PolicyBuilder::gate, self.no_gate.map(|off| !off));
        policy = set(policy, PolicyBuilder::trust_idempotency_key, self.trust_idempotency_key);
        policy = set(policy, PolicyBuilder::rates, self.rate.as_ref().map(|it| it.0.clone()));
        policy = set(
            policy,
            PolicyBuilder::token_rates,
            self.token_rate.as_ref().map(|it| it.0.clone()),
        );
        policy = set(policy, PolicyBuilder::rate_by, self.rate_by);
        policy = set(policy, PolicyBuilder::gate_by, self.gate_by.as_ref().map(|it| it.0.clone()));

        policy.0.forgives = self.forgive.unwrap_or(policy.0.forgives);

        let by_status = [
            (FateName::Served, &self.served),
            (FateName::Permanent, &self.permanent),
            (FateName::MaybeServed, &self.maybe_served),
            (FateName::Refused, &self.refused),
        ];
        let signs = std::sync::Arc::make_mut(&mut policy.0.signs);
        let mut rules: Vec<_> = self.rule.iter().map(|rule| rule.0.clone()).collect();
        for (fate, Read(statuses)) in by_status.into_iter().filter(|(_, it)| !it.0.is_empty()) {
            if let Some(success) = statuses.iter().find(|status| **status < 300) {
                return Err(PolicyError::new(
                    "a listed status",
                    success.to_string(),
                    "from 300; a success needs a rule",
                ));
            }
            let is_listed = |status: &&u16| {
                rules[self.rule.len()..].iter().any(|it| it.statuses.contains(status))
            };
            if let Some(twice) = statuses.iter().find(is_listed) {
                return Err(PolicyError::new(
                    "a listed status",
                    twice.to_string(),
                    "under one fate only",
                ));
            }
            rules.push(fate.rule(statuses.clone()));
        }
        signs.doubts_success |= rules.iter().flat_map(|rule| &rule.statuses).any(|it| *it < 300);
        signs.rules.splice(..0, rules);
        signs.of_body.extend(self.sign.iter().map(|sign| sign.0.clone()));
        if let Some(Read(fields)) = &self.used_tokens {
            signs.used_tokens.clone_from(fields);
        }
        let paths = self.sign.iter().flat_map(|sign| &sign.0.fields).map(|(path, _)| path);
        let names = paths.chain(&signs.used_tokens).flat_map(|path| path.split('.'));
        signs.field_names.extend(names.chain([WRAPPER]).map(str::to_owned));
        signs.waits.extend(self.wait.0.iter().cloned());
        signs.retry_headers.extend(self.retry_header.0.iter().cloned());
        if let Some(Part::Json(field)) =
            self.account_by.0.iter().find(|it| matches!(it, Part::Json(_)))
        {
            let expected = "path:N, header:NAME or query:NAME; gate-by takes a field of the body";
            return Err(PolicyError::new("account-by", format!("json:{field}"), expected));
        }
        signs.account_by.extend(self.account_by.0.iter().cloned());
        signs.counts_tokens = self.count_tokens.unwrap_or(signs.counts_tokens);
        if let Some(Read(parts)) = &self.output_tokens {
            signs.output_tokens.clone_from(parts);
        }
        let named = |name: &Option<Read<HeaderName>>| name.as_ref().map(|name| name.0.clone());
        signs.resource_header = named(&self.resource_header).or(signs.resource_header.take());
        signs.bucket_header = named(&self.bucket_header).or(signs.bucket_header.take());
        let proxying = &mut signs.proxying;
        proxying.rewrites_links = self.rewrite_links.unwrap_or(proxying.rewrites_links);
        proxying.uses_system_proxy = self.system_proxy.unwrap_or(proxying.uses_system_proxy);
        proxying.no_retry_header = named(&self.no_retry_header).or(proxying.no_retry_header.take());
        if let Some(Read(shape)) = &self.error_body {
            proxying.error_body = Some(shape.clone());
        }
        if !self.wait.0.is_empty() {
            policy = policy.hint_form(HintForm::Header, true).hint_form(HintForm::Body, true);
        }
        policy.build()
    }
}
