use std::time::Duration;

use clap::{Args, ValueEnum};
use redial::{Client, ClientBuilder, PolicyBuilder, Rate, RateBy, Resend};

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
    #[arg(long, value_name = "WHOSE", ignore_case = true)]
    rate_by: Option<RateByFlag>,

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
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    resend: Option<ResendFlag>,

    /// Retry each call on its own, without sharing what the others learn of the server's limits
    #[arg(long)]
    no_gate: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ResendFlag {
    Never,
    Idempotent,
    Always,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum RateByFlag {
    Account,
    Origin,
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

    pub(crate) fn apply(&self, preset: redial::Policy) -> Result<redial::Policy, Usage> {
        self.change(preset.into_builder()).build().map_err(|error| Usage::new(error.to_string()))
    }

    /// Sets what the flags set, and leaves the rest.
    pub(crate) fn change(&self, mut policy: PolicyBuilder) -> PolicyBuilder {
        let resend = self.resend.map(|flag| match flag {
            ResendFlag::Never => Resend::Never,
            ResendFlag::Idempotent => Resend::Idempotent,
            ResendFlag::Always => Resend::Regardless,
        });
        let rate_by = self.rate_by.map(|flag| match flag {
            RateByFlag::Account => RateBy::Account,
            RateByFlag::Origin => RateBy::Origin,
        });
        policy = set(policy, PolicyBuilder::rate_by, rate_by);
        policy = set(policy, PolicyBuilder::gate, self.no_gate.then_some(false));
        policy =
            set(policy, PolicyBuilder::rates, Some(self.rate.clone()).filter(|it| !it.is_empty()));
        policy = set(policy, PolicyBuilder::retries, self.retries);
        policy = set(policy, PolicyBuilder::max_wait, self.retry_max_wait);
        policy = set(policy, PolicyBuilder::max_hint, self.retry_max_hint.map(Some));
        policy = set(policy, PolicyBuilder::budget, self.retry_budget);
        policy = set(policy, PolicyBuilder::resend, resend);
        set(policy, |it, limit| it.timeout(limit).idle_timeout(None), self.timeout)
    }
}

/// Applies a builder's setter if there is a value for it.
pub(crate) fn set<B, T>(builder: B, setter: impl FnOnce(B, T) -> B, value: Option<T>) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
