//! `redial proxy`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use redial::{CancellationToken, ClientBuilder, Policy};
use redial_proxy::{Api, Proxy, Replay};
use redial_serve::Watched;

use crate::console::note;
use crate::exit::{Exit, Usage};
use crate::policies::PolicyFlags;
use crate::retry_flags::{RetryFlags, set};
use crate::servers::{ServerFlags, Started};
use crate::values;

/// How long after `SIGTERM` the calls in progress may still start attempts.
const GRACE: Duration = Duration::from_secs(20);

const EXAMPLES: &str = "\
Examples:
  redial proxy --upstream https://api.openai.com --listen 8080
  redial proxy --config redial.toml --listen 127.0.0.1:8080 --replay answers
  redial proxy --upstream https://api.zenrows.com --listen 8080 --policy zenrows --metrics 9090";

/// The proxy never cuts an answer that is still streaming.
const TIMEOUT_HELP: &str = "Limit on each attempt up to its headers, and then on each silence in its \
    body; needs a unit";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, mut_arg("timeout", |flag| flag.help(TIMEOUT_HELP)))]
pub(crate) struct ProxyArgs {
    /// The API; a path here is put before the path of each request [default: each [api.NAME] of --config, under /NAME/]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,

    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The most requests in flight at once to each API [default: what the gate finds]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    concurrency: Option<usize>,

    /// The largest request body kept for a retry; a larger one is sent once
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "8MiB")]
    max_replay: usize,

    /// Make Link and Location headers that name the API name the proxy [default: as its policy says]
    #[arg(long)]
    rewrite_links: bool,

    /// Make each request with an Idempotency-Key once, and keep its answer in this folder
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,

    /// How long such an answer is kept
    #[arg(long, value_name = "TIME", value_parser = values::seconds, default_value = "24h", requires = "replay")]
    replay_age: Duration,

    /// The most that the folder holds; then such requests get 503
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "1GiB", requires = "replay")]
    replay_size: usize,

    #[command(flatten)]
    policy: PolicyFlags,

    #[command(flatten)]
    retry: RetryFlags,

    #[command(flatten)]
    server: ServerFlags,
}

pub(crate) async fn run(args: ProxyArgs) -> Result<Exit, Usage> {
    let (policies, wind_down) = (args.policy.load(None, &args.retry)?, CancellationToken::new());
    let served: Vec<_> = match &args.upstream {
        Some(upstream) => {
            vec![("", upstream.as_str(), policies.choose(&redial::parse_url(upstream)?))]
        }
        None => policies
            .apis()
            .map(|(name, upstream, policy)| (name, upstream.as_str(), policy))
            .collect(),
    };
    if served.is_empty() {
        return Err(Usage::new(
            "name the API with --upstream URL, or give a --config file that has an [api.NAME]",
        ));
    }
    let engine = set(args.retry.engine()?, ClientBuilder::concurrency, args.concurrency)
        .wind_down_on(wind_down.clone());
    let apis = served
        .into_iter()
        .map(|(name, upstream, policy)| api(name, upstream, policy, engine.clone(), &args));
    let (apis, watched): (Vec<_>, _) = apis.collect::<Result<_, _>>()?;

    let open = |folder: &PathBuf| {
        Replay::open(folder, args.replay_age, args.replay_size as u64)
            .map_err(Usage::io(format!("use --replay {}", folder.display())))
    };
    let proxy =
        set(Proxy::for_apis(apis), Proxy::replay, args.replay.as_ref().map(open).transpose()?);
    let proxy =
        set(proxy.replay_limit(args.max_replay), Proxy::memory_limit, args.server.max_memory);
    let proxy = if args.rewrite_links { proxy.rewrite_links() } else { proxy };

    let Started { listener, calls, stop } =
        args.server.start(&args.listen, "", watched, 16_384).await?;
    let mut serving = tokio::spawn(proxy.calls(calls).serve(listener, stop.clone()));
    stop.cancelled().await;
    if tokio::time::timeout(GRACE, &mut serving).await.is_err() {
        wind_down.cancel();
        let _ = serving.await;
    }
    Ok(Exit::Success)
}

fn api(
    name: &str,
    upstream: &str,
    policy: &Policy,
    mut engine: ClientBuilder,
    args: &ProxyArgs,
) -> Result<(Api, Watched), Usage> {
    if !args.server.log_json {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}: ") };
        engine = engine.on_retry(move |retry| note!("{prefix}{retry}"));
    }
    let client = engine.policy(policy.clone()).build()?;
    let api = Api::new(name, upstream, client.clone())?.zenrows(policy.relays_headers());
    Ok((api, Watched { name: name.to_owned(), client }))
}
