//! Choosing a policy, and `redial policy`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use redial::{InvalidInput, Part, Policies, Policy, PolicyBuilder, Rate};

use crate::exit::{Exit, Usage};
use crate::retry_flags::{RetryFlags, set};
use crate::{console, values};

const EXAMPLES: &str = "\
Examples:
  redial policy list
  redial policy show github > redial.toml";

#[derive(Debug, Args)]
pub(crate) struct ConfigFlag {
    /// A redial.toml with policies of your own, and settings for each API [env: REDIAL_CONFIG]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "The API")]
pub(crate) struct PolicyFlags {
    /// What the API's answers mean; see `redial policy list` [default: by its host, else standard]
    #[arg(long, value_name = "NAME")]
    pub(crate) policy: Option<String>,

    #[command(flatten)]
    config: ConfigFlag,

    /// Give each value of path:N, json:FIELD, header:NAME or query:NAME a gate of its own; may be repeated
    #[arg(long, value_name = "PART")]
    gate_by: Vec<Part>,

    /// Like --rate for tokens, taken as a quarter of the body's bytes and its max_tokens; may be repeated
    #[arg(long, value_name = "N/PERIOD")]
    token_rate: Vec<Rate>,
}

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct PolicyArgs {
    #[command(subcommand)]
    command: PolicyCommand,

    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Debug, Subcommand)]
enum PolicyCommand {
    /// List the policies, and the hosts that each is chosen for
    List,
    /// Print a policy as TOML
    Show {
        /// Its name
        name: String,
    },
}

pub(crate) fn run(args: &PolicyArgs) -> Result<Exit, Usage> {
    let policies = args.config.load()?;
    let text = match &args.command {
        PolicyCommand::Show { name } => {
            policies.source(name).map_err(|it| Usage::new(it.to_string()))?.to_owned()
        }
        PolicyCommand::List => {
            let width = policies.names().map(|(name, _)| name.len() + 1).max().unwrap_or(0);
            let line =
                |(name, hosts): (&str, &[String])| format!("{name:<width$} {}", hosts.join(" "));
            policies.names().map(|named| line(named).trim_end().to_owned() + "\n").collect()
        }
    };
    console::print(text.as_bytes()).map_err(Usage::io("write to stdout"))?;
    Ok(Exit::Success)
}

impl PolicyFlags {
    /// The policies as the flags have changed them. `default` is taken for every host unless
    /// `--policy` names another.
    pub(crate) fn load(
        &self,
        default: Option<&str>,
        retry: &RetryFlags,
    ) -> Result<Policies, Usage> {
        let mut policies = self.config.load()?;
        if let Some(name) = self.policy.as_deref().or(default) {
            policies =
                policies.always(name).map_err(|error| Usage::new(format!("--policy: {error}")))?;
        }
        let parts = Some(&self.gate_by).filter(|parts| !parts.is_empty());
        let token_rates = Some(&self.token_rate).filter(|rates| !rates.is_empty());
        let with_flags = |policy| {
            let policy = set(policy, PolicyBuilder::gate_by, parts.cloned());
            set(policy, PolicyBuilder::token_rates, token_rates.cloned())
        };
        Ok(retry.apply_to_all(policies)?.adjust(with_flags).map_err(InvalidInput::from)?)
    }
}

impl ConfigFlag {
    /// The named policy with the retry flags applied, for a command that has no `--policy`.
    pub(crate) fn policy(&self, name: &str, retry: &RetryFlags) -> Result<Policy, Usage> {
        retry.apply(self.load()?.get(name).map_err(|it| Usage::new(it.to_string()))?.clone())
    }

    fn load(&self) -> Result<Policies, Usage> {
        match (&self.config, values::variable("REDIAL_CONFIG")?) {
            (Some(path), _) => read("--config", path),
            (None, Some(path)) => read("REDIAL_CONFIG", path.as_ref()),
            (None, None) => Ok(Policies::built_in()),
        }
    }
}

fn read(source: &str, path: &Path) -> Result<Policies, Usage> {
    let text =
        values::text_file(path).map_err(Usage::io(format!("read {source} {}", path.display())))?;
    Policies::from_toml(&text).map_err(|error| Usage::new(format!("{}: {error}", path.display())))
}
