//! `redial mcp`.

use clap::Args;
use redial::{CancellationToken, ClientBuilder, InvalidInput, Policy, PolicyBuilder, Retry};
use redial_mcp::{Guard, Hosted, Settings, Tools};
use redial_scrape::Scraper;
use redial_serve::Watched;
use redial_zenrows::{ResponseType, ZenRows};

use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::retry_flags::{RetryFlags, set};
use crate::servers::{ServerFlags, Started};
use crate::values::{self, variable};
use crate::{interrupt, pages, zenrows};

/// The largest page. ZenRows' own limit is 20 MB, and no model reads a tenth of that.
const BODY_LIMIT: usize = 24 << 20;

const EXAMPLES: &str = "\
On stdio the key is ZENROWS_API_KEY; without one, pages come straight from their sites. Over HTTP
each caller sends a key of their own. ZENROWS_FETCH_RETRIES sets the retries, as --retries does.

Examples:
  redial mcp
  ZENROWS_FETCH_RETRIES=2 redial mcp --http 0.0.0.0:3000 --allow-host mcp.example.com";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_group("operations", |group| group.requires("http")))]
pub(crate) struct McpArgs {
    /// Serve Streamable HTTP at /mcp on HOST:PORT, or on a port of loopback
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,

    /// Let direct fetches reach loopback and private addresses
    #[arg(long, conflicts_with = "http")]
    allow_private_network: bool,

    /// Send nothing that a site's robots.txt forbids, and keep its Crawl-delay
    #[arg(long, conflicts_with = "http")]
    robots: bool,

    /// Offer only these tools, such as read,scrape; batch and crawl each stand for all of theirs
    #[arg(long, value_name = "NAMES")]
    tools: Option<Tools>,

    /// A public name of this server, or *; may be repeated
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,

    /// A browser origin that may call this server, or *; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,

    #[command(flatten)]
    retry: RetryFlags,

    #[command(flatten)]
    server: ServerFlags,
}

pub(crate) async fn run(args: McpArgs) -> Result<Exit, Usage> {
    match &args.http {
        Some(address) => host(address, &args).await,
        None => converse(&args).await,
    }
}

async fn converse(args: &McpArgs) -> Result<Exit, Usage> {
    let scraper = match variable("ZENROWS_API_KEY")? {
        Some(_) if args.robots => {
            return Err(Usage::new(
                "--robots is for direct fetches, and ZENROWS_API_KEY is set; unset it",
            ));
        }
        Some(key) => Scraper::zenrows(args.zenrows(&key, args.engine()?)?),
        None => {
            let preset = Policy::standard()
                .into_builder()
                .budget(Policy::mcp().budget())
                .budget_spans_call(true);
            let client = args
                .engine()?
                .policy(args.policy(preset)?)
                .public_addresses_only(!args.allow_private_network);
            note!("ZENROWS_API_KEY is not set, so pages come straight from their sites");
            pages::direct(client.build()?, args.robots)
        }
    };
    match redial_mcp::serve_stdio(scraper, args.settings()?, interrupt::on_signal()?).await {
        Ok(()) => Ok(Exit::Success),
        Err(error) => {
            note!("{error}");
            Ok(Exit::Failed)
        }
    }
}

async fn host(address: &str, args: &McpArgs) -> Result<Exit, Usage> {
    let wind_down = CancellationToken::new();
    let zenrows =
        args.zenrows("each-caller-brings-a-key", args.engine()?.wind_down_on(wind_down.clone()))?;
    let hosted = Hosted::new(zenrows.clone(), args.settings()?);
    let hosted =
        hosted.allow_hosts(args.allow_host.clone()).allow_origins(args.allow_origin.clone());
    let hosted = set(hosted, Hosted::memory_limit, args.server.max_memory);
    #[cfg(feature = "fleet")]
    let hosted = set(hosted, Hosted::fleet, crate::fleet::FLEET.get().cloned());

    let watched = vec![Watched { name: String::new(), client: zenrows.engine().clone() }];
    let Started { listener, calls, stop } =
        args.server.start(address, "/mcp", watched, 4096).await?;
    let serving = tokio::spawn(hosted.calls(calls).serve(listener, stop.clone()));
    stop.cancelled().await;
    wind_down.cancel();
    let _ = serving.await;
    Ok(Exit::Success)
}

impl McpArgs {
    fn engine(&self) -> Result<ClientBuilder, Usage> {
        Ok(self.retry.engine()?.body_limit(BODY_LIMIT))
    }

    fn zenrows(&self, key: &str, engine: ClientBuilder) -> Result<ZenRows, Usage> {
        let policy = self.policy(Policy::mcp().into_builder())?;
        Ok(zenrows::builder(key)?.engine(engine).policy(policy).concurrency(usize::MAX).build()?)
    }

    fn policy(&self, preset: PolicyBuilder) -> Result<Policy, Usage> {
        let name = "ZENROWS_FETCH_RETRIES";
        let retries = match variable(name)? {
            // Saturate: ZenRows' server accepts any number, and the budget ends a call long before.
            Some(text) if text.bytes().all(|byte| byte.is_ascii_digit()) => {
                values::count(&text).unwrap_or(u32::MAX)
            }
            Some(text) => {
                return Err(Usage::new(format!(
                    "{name} is {text:?}, but must be a whole number such as 2"
                )));
            }
            None => 0,
        };
        self.retry.apply(preset.retries(retries).build().map_err(InvalidInput::from)?)
    }

    fn settings(&self) -> Result<Settings, Usage> {
        let mut settings = Settings::default();
        settings.tools = self.tools.unwrap_or(Tools::ALL);
        settings.js_render = variable("ZENROWS_JS_RENDER")?.is_some_and(|it| it == "true");
        settings.premium_proxy = variable("ZENROWS_PREMIUM_PROXY")?.is_some_and(|it| it == "true");
        settings.response_type = match variable("ZENROWS_RESPONSE_TYPE")?.as_deref() {
            None | Some("markdown") => Some(ResponseType::Markdown),
            Some("plaintext") => Some(ResponseType::Plaintext),
            Some("pdf") => Some(ResponseType::Pdf),
            Some("html") => None,
            Some(other) => {
                return Err(Usage::new(format!(
                    "ZENROWS_RESPONSE_TYPE is {other:?}, but must be markdown, plaintext, pdf or html"
                )));
            }
        };
        settings.how_to_lift = |guard| match guard {
            Guard::PrivateAddress => "(--allow-private-network)",
            Guard::Host => "with --allow-host",
            Guard::Origin => "with --allow-origin",
        };
        if !self.server.log_json {
            settings.on_retry = say_retry;
        }
        Ok(settings)
    }
}

/// Logs a retry in the words of ZenRows' own server, so that existing log searches still match.
fn say_retry(tool: &str, retry: &Retry<'_>) {
    let (attempts, ms) = (u64::from(retry.allowed) + 1, retry.wait.duration.as_millis());
    note!(
        "{tool} got {} on attempt {} of {attempts}; retrying in {ms} ms",
        retry.reason(),
        retry.number
    );
}
