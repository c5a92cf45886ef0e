use std::time::Duration;

use clap::{Args, ValueEnum};
use redial::{Client, ClientBuilder, Policy, PolicyBuilder, Resend};

use crate::exit::Usage;
use crate::{fleet, values};

/// The retry flags, the same for every subcommand. Each changes one setting of a preset.
#[derive(Debug, Args)]
#[command(next_help_heading = "Retries")]
pub(crate) struct RetryFlags {
    /// How many times a call may be sent again [default: 2; 3 for construct; 0 for mcp]
    #[arg(long, value_name = "N", value_parser = values::count, allow_negative_numbers = true)]
    retries: Option<u32>,

    /// The longest back-off; a wait that the server asks for may be longer [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_max_wait: Option<Duration>,

    /// The longest wait that a server can ask for [default: 30s for ZenRows; 5m for construct; else the budget]
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_max_hint: Option<Duration>,

    /// No retry starts later than this after the first attempt [default: 90s; 15m for construct; 50s for mcp]
    #[arg(long, value_name = "TIME", value_parser = values::seconds, allow_hyphen_values = true)]
    retry_budget: Option<Duration>,

    /// Whether to send again a request that may have been served [default: idempotent; always for construct; never for ZenRows under mcp]
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    resend: Option<ResendFlag>,

    /// Limit on each attempt, body included; needs a unit [default: 190s for ZenRows; 5m for construct; else 60s of
    /// silence]
    #[arg(long, value_name = "TIME", value_parser = values::duration_with_unit)]
    #[arg(allow_hyphen_values = true)]
    timeout: Option<Duration>,

    /// Retry each call on its own, without sharing what the others learn of the server's limits
    #[arg(long)]
    no_gate: bool,

    /// Share pauses and limits with other processes through Redis [env: REDIAL_FLEET]
    #[arg(long, value_name = "redis://...")]
    fleet: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ResendFlag {
    Never,
    Idempotent,
}

impl RetryFlags {
    /// Starts a client, in the fleet if there is one.
    pub(crate) fn engine(&self) -> Result<ClientBuilder, Usage> {
        let url = self.fleet.clone().or(values::variable("REDIAL_FLEET")?);
        url.map_or(Ok(Client::builder()), |url| fleet::join(Client::builder(), &url))
    }

    pub(crate) fn apply(&self, preset: Policy) -> Result<Policy, Usage> {
        let resend = self.resend.map(|flag| match flag {
            ResendFlag::Never => Resend::Never,
            ResendFlag::Idempotent => Resend::Idempotent,
        });
        let mut policy = preset.into_builder().gate(!self.no_gate);
        policy = set(policy, PolicyBuilder::retries, self.retries);
        policy = set(policy, PolicyBuilder::max_wait, self.retry_max_wait);
        policy = set(policy, PolicyBuilder::max_hint, self.retry_max_hint.map(Some));
        policy = set(policy, PolicyBuilder::budget, self.retry_budget);
        policy = set(policy, PolicyBuilder::resend, resend);
        policy = set(policy, |it, limit| it.timeout(limit).idle_timeout(None), self.timeout);
        policy.build().map_err(|error| Usage::new(error.to_string()))
    }
}

/// Applies a builder's setter if there is a value for it.
pub(crate) fn set<B, T>(builder: B, setter: impl FnOnce(B, T) -> B, value: Option<T>) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
