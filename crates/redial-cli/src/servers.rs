//! What `proxy` and `mcp --http` share: their operator's flags, listening and stopping.

use std::net::Ipv4Addr;
use std::time::Duration;

use clap::Args;
use redial::CancellationToken;
use redial_serve::{Calls, Watched};
use tokio::net::TcpListener;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::console::{self, note};
use crate::exit::Usage;
use crate::{interrupt, values};

/// How long a server may drain. It is above the longest wait for an answer of any built-in policy.
const DRAIN: Duration = Duration::from_secs(630);

#[derive(Debug, Args)]
#[command(next_help_heading = "Operations")]
#[group(id = "operations")]
pub(crate) struct ServerFlags {
    /// The most calls in progress; one more gets 503 [default: 16384 for proxy, 4096 for mcp]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    max_calls: Option<usize>,

    /// The most that large bodies take together; beyond it they wait [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub(crate) max_memory: Option<usize>,

    /// Serve Prometheus metrics at /metrics on this address, and answer `redial status` there
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,

    /// Log each call and each retry to stderr as JSON
    #[arg(long)]
    pub(crate) log_json: bool,
}

/// A server that is ready to take calls.
pub(crate) struct Started {
    pub(crate) listener: TcpListener,
    pub(crate) calls: Calls,
    pub(crate) stop: CancellationToken,
}

impl ServerFlags {
    pub(crate) async fn start(
        &self,
        address: &str,
        path: &str,
        apis: Vec<Watched>,
        max_calls: usize,
    ) -> Result<Started, Usage> {
        if self.log_json {
            // Other crates' events may hold URLs and payloads.
            let only_ours = Targets::new().with_target("redial", Level::INFO);
            let json = tracing_subscriber::fmt::layer()
                .json()
                .flatten_event(true)
                .log_internal_errors(false);
            tracing_subscriber::registry()
                .with(json.with_writer(std::io::stderr))
                .with(only_ours)
                .init();
            console::send_notes_to_log();
        }
        let (stop, calls) =
            (interrupt::on_signal_within(DRAIN)?, Calls::new(self.max_calls.unwrap_or(max_calls)));
        let listener = listen(address, "listening on", path).await?;
        if let Some(address) = &self.metrics {
            let listener = listen(address, "metrics on", "/metrics").await?;
            tokio::spawn(redial_serve::serve_status(listener, apis, calls.clone()));
        }
        Ok(Started { listener, calls, stop })
    }
}

/// A bare port means loopback.
async fn listen(address: &str, what: &str, path: &str) -> Result<TcpListener, Usage> {
    let bind = async {
        let address = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => (Ipv4Addr::LOCALHOST, port).into(),
            Err(_) => tokio::net::lookup_host(address)
                .await?
                .next()
                .ok_or(std::io::ErrorKind::NotFound)?,
        };
        let socket = if address.is_ipv4() {
            tokio::net::TcpSocket::new_v4()
        } else {
            tokio::net::TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        note!("{what} http://{}{path}", listener.local_addr()?);
        Ok(listener)
    };
    bind.await.map_err(Usage::io(format!("listen on {address:?} (write a port, or HOST:PORT)")))
}
