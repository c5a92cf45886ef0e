//! `redial proxy`.

use std::time::Duration;

use clap::Args;
use redial::CancellationToken;
use redial_proxy::Proxy;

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
  redial proxy --upstream https://api.example.com --listen 127.0.0.1:8080
  redial proxy --upstream https://api.zenrows.com --listen 8080 --policy zenrows --metrics 9090";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct ProxyArgs {
    /// The API; a path here is put before the path of each request
    #[arg(long, value_name = "URL")]
    upstream: String,

    /// HOST:PORT, or a port on loopback
    #[arg(long, value_name = "ADDR")]
    listen: String,

    /// The most requests in flight at once [default: what the gate finds]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    concurrency: Option<usize>,

    /// The largest request body kept for a retry; a larger one is sent once
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "8MiB")]
    max_replay: usize,

    #[command(flatten)]
    policy: PolicyFlags,

    #[command(flatten)]
    retry: RetryFlags,

    #[command(flatten)]
    server: ServerFlags,
}

pub(crate) async fn run(args: ProxyArgs) -> Result<Exit, Usage> {
    let (policies, wind_down) = (args.policy.load(None, &args.retry)?, CancellationToken::new());
    let zenrows = policies.choose(&redial::parse_url(&args.upstream)?).relays_headers();
    let mut client = args.retry.engine()?.policies(policies).wind_down_on(wind_down.clone());
    if !args.server.log_json {
        client = client.on_retry(|retry| note!("{retry}"));
    }
    let client = set(client, redial::ClientBuilder::concurrency, args.concurrency).build()?;
    let proxy =
        Proxy::new(&args.upstream, client.clone())?.zenrows(zenrows).replay_limit(args.max_replay);
    let proxy = set(proxy, Proxy::memory_limit, args.server.max_memory);

    let Started { listener, calls, stop } =
        args.server.start(&args.listen, "", &client, 16_384).await?;
    let mut serving = tokio::spawn(proxy.calls(calls).serve(listener, stop.clone()));
    stop.cancelled().await;
    if tokio::time::timeout(GRACE, &mut serving).await.is_err() {
        wind_down.cancel();
        let _ = serving.await;
    }
    Ok(Exit::Success)
}
