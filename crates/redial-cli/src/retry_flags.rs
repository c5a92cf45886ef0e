use std::time::Duration;

use clap::Args;
use redial::{Client, ClientBuilder, Policies, Policy, Rate};
use serde_json::json;

use crate::console::note;
use crate::exit::Usage;
use crate::{fleet, values};

/// The retry flags, the same for every subcommand. Each changes one setting of a policy.
#[derive(Debug, Args)]
#[command(next_help_heading = "Rates and retries")]
pub(crate) struct RetryFlags {
    /// Never send more than this to one API with one key, such as 3/s or 5000/h; may be repeated
    #[arg(long, value_name = "N/PERIOD")]
    rate: Vec<Rate>,

    /// Whether each credential has the rates to itself, or all at an origin share them [default: account]
    #[arg(long, value_name = "WHOSE", value_parser = ["account", "origin"], ignore_case = true)]
    rate_by: Option<String>,

    /// How many times a call may be sent again
    #[arg(long, value_name = "N", value_parser = values::count, allow_negative_numbers = true)]
    retries: Option<u32>,

    /// Limit on each attempt, body included; needs a unit
    #[arg(long, value_name = "TIME", value_parser = values::duration_with_unit)]
    #[arg(allow_hyphen_values = true)]
    timeout: Option<Duration>,

    /// Share pauses, limits and rates with your other processes here, or through Redis [env: REDIAL_FLEET]
    #[arg(long, value_name = "local|redis://...")]
    fleet: Option<String>,

    /// The longest back-off; a wait that the server asks for may be longer [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_max_wait: Option<Duration>,

    /// The longest wait that a server can ask for
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_max_hint: Option<Duration>,

    /// No retry starts later than this after the first attempt
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_budget: Option<Duration>,

    /// Whether to send again a request that may have been served
    #[arg(long, value_name = "WHEN", value_parser = ["never", "idempotent", "always"])]
    #[arg(ignore_case = true)]
    resend: Option<String>,

    /// Retry each call on its own, without sharing what the others learn of the server's limits
    #[arg(long)]
    no_gate: bool,
}

impl RetryFlags {
    /// Starts a client, in the fleet if there is one.
    pub(crate) fn engine(&self) -> Result<ClientBuilder, Usage> {
        let url = self.fleet.clone().or(values::variable("REDIAL_FLEET")?);
        let client = Client::builder().on_warning(|warning| note!("warning: {warning}"));
        match url {
            Some(url) => fleet::join(client, &url),
            None => Ok(client),
        }
    }

    pub(crate) fn apply(&self, preset: Policy) -> Result<Policy, Usage> {
        Ok(self.apply_to_all(preset.into())?.fallback().clone())
    }

    /// Applies the flags as the `redial.toml` keys of the same names, so that both mean the same.
    pub(crate) fn apply_to_all(&self, mut policies: Policies) -> Result<Policies, Usage> {
        let seconds = |time: Option<Duration>| json!(time.map(|it| it.as_secs_f64()));
        let word = |word: &Option<String>| json!(word.as_deref().map(str::to_lowercase));
        let rates: Vec<_> = self.rate.iter().map(Rate::to_string).collect();
        let settings = [
            ("rate", json!(Some(rates).filter(|it| !it.is_empty()))),
            ("rate-by", word(&self.rate_by)),
            ("retries", json!(self.retries)),
            ("timeout", seconds(self.timeout)),
            ("retry-max-wait", seconds(self.retry_max_wait)),
            ("retry-max-hint", seconds(self.retry_max_hint)),
            ("retry-budget", seconds(self.retry_budget)),
            ("resend", word(&self.resend)),
            ("no-gate", json!(self.no_gate.then_some(true))),
        ];
        for (key, value) in settings.iter().filter(|(_, value)| !value.is_null()) {
            policies = (policies.with_key(key, &value.to_string()))
                .map_err(|error| Usage::new(format!("--{key}: {error}")))?;
        }
        Ok(policies)
    }
}

/// Applies a builder's setter if there is a value for it.
pub(crate) fn set<B, T>(builder: B, setter: impl FnOnce(B, T) -> B, value: Option<T>) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
