//! The `redial` command. Each subcommand parses its arguments, calls a library and prints.

mod bulk;
mod console;
mod content;
mod demo;
mod exit;
mod fleet;
mod help;
mod interrupt;
#[cfg(feature = "mcp")]
mod mcp;
mod open_files;
mod out_file;
mod pages;
mod policies;
mod progress;
mod proxy;
mod retry_flags;
mod send;
mod servers;
#[cfg(feature = "sparql")]
mod sparql;
mod status;
mod terminal;
mod values;
mod zenrows;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::console::note;
use crate::exit::{Exit, Usage};

/// Much memory is freed by another thread than allocated it, which the system's allocator does
/// slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_CODES: &str = "\
Exit codes:
  0    success
  1    served, but an error or incomplete; or a permanent failure
  2    bad usage or configuration; nothing was sent
  3    maybe served: look before you run it again
  75   not served: safe to run again
  130  interrupted";

/// Calls metered and rate-limited HTTP APIs without losing calls or paying twice.
#[derive(Debug, Parser)]
#[command(name = "redial", version, after_help = EXIT_CODES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch the client at work against a busy API on loopback; needs no key or network
    #[command(after_help = "Examples:\n  redial demo")]
    Demo,
    /// Get a page through ZenRows, or call any HTTP API directly
    Fetch(pages::FetchArgs),
    /// Get the data on a page as JSON
    Extract(pages::ExtractArgs),
    /// Send a file of whole requests, such as an LLM batch, and pay for none twice
    Send(send::SendArgs),
    /// Write all quads of a SPARQL endpoint, with no query, whole or not at all
    #[cfg(feature = "sparql")]
    Dump(sparql::dump::DumpArgs),
    /// Harvest a SPARQL CONSTRUCT, whole or not at all
    #[cfg(feature = "sparql")]
    Construct(sparql::construct::ConstructArgs),
    /// Write all rows of a SPARQL SELECT, whole or not at all
    #[cfg(feature = "sparql")]
    Select(sparql::select::SelectArgs),
    /// Run ZenRows' batches and crawls, prepare a domain, or show the account's usage
    Zenrows(zenrows::ZenRowsArgs),
    /// Serve tools that read pages and run ZenRows' jobs to an MCP client
    #[cfg(feature = "mcp")]
    Mcp(mcp::McpArgs),
    /// Give a program in any language rate limits and safe retries, as a reverse proxy
    Proxy(proxy::ProxyArgs),
    /// Show the limits, pauses and queues of a running proxy or MCP server
    Status(status::StatusArgs),
    /// List the policies for well-known APIs, or print one
    Policy(policies::PolicyArgs),
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(redial completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> Result<Exit, Usage> {
        interrupt::survive_file_size_limit();
        match self {
            Self::Demo => demo::run().await,
            Self::Fetch(args) => pages::fetch(args).await,
            Self::Extract(args) => pages::extract(args).await,
            Self::Send(args) => send::run(args).await,
            #[cfg(feature = "sparql")]
            Self::Dump(args) => sparql::dump::run(args).await,
            #[cfg(feature = "sparql")]
            Self::Construct(args) => sparql::construct::run(args).await,
            #[cfg(feature = "sparql")]
            Self::Select(args) => sparql::select::run(args).await,
            Self::Zenrows(args) => zenrows::run(args).await,
            #[cfg(feature = "mcp")]
            Self::Mcp(args) => mcp::run(args).await,
            Self::Proxy(args) => proxy::run(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Policy(args) => policies::run(&args),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut help::fitted(Cli::command()),
                    "redial",
                    &mut script,
                );
                console::print(&script).map_err(|error| Usage::new(error.to_string()))?;
                Ok(Exit::Success)
            }
        }
    }
}

fn main() -> ExitCode {
    let arguments = help::fitted(Cli::command()).get_matches();
    let Cli { command } = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    open_files::raise_limit();
    let result = tokio::runtime::Runtime::new().map_err(Usage::io("start")).and_then(|runtime| {
        let result = runtime.block_on(command.run());
        #[cfg(feature = "fleet")]
        if let Some(fleet) = fleet::FLEET.get() {
            runtime.block_on(fleet.flush());
        }
        // A name look-up or a read of stdin may be blocked for good, and must not delay the exit.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|usage| {
        note!("{usage}");
        Exit::Usage
    });
    ExitCode::from(exit.code())
}
