//! Streamable HTTP. rmcp answers without sessions, and the front runs the tools, since only it
//! sees both a disconnect and a cancel in another POST.

mod access;
mod answer;
mod framing;
mod front;
mod running;
mod upload;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use redial::CancellationToken;
use redial_serve::{Calls, Limits, Memory};
use redial_zenrows::ZenRows;
use tokio::net::TcpListener;

use self::access::Access;
use self::front::Front;
use crate::Settings;

/// The server for many clients over HTTP, at `/mcp`. Each call brings its own key.
#[derive(Debug)]
#[must_use]
pub struct Hosted {
    zenrows: ZenRows,
    settings: Settings,
    access: Access,
    calls: Calls,
    memory: Memory,
    #[cfg(feature = "fleet")]
    fleet: Option<redial::Fleet>,
}

impl Hosted {
    /// A server that calls ZenRows as `zenrows` does. Its key is never used.
    pub fn new(zenrows: ZenRows, settings: Settings) -> Self {
        Self {
            zenrows,
            settings,
            access: Access::default(),
            calls: Calls::new(4096),
            memory: Memory::default(),
            #[cfg(feature = "fleet")]
            fleet: None,
        }
    }

    /// The names that `Host` may hold besides `localhost` and IP addresses. `*` allows all.
    pub fn allow_hosts(mut self, names: Vec<String>) -> Self {
        self.access.hosts = names;
        self
    }

    /// The browser origins, such as `https://app.example.com`, that may call it. `*` allows all.
    pub fn allow_origins(mut self, origins: Vec<String>) -> Self {
        self.access.origins = origins;
        self
    }

    /// The tool calls that may be in progress, 4,096 by default. One more is answered with 503.
    pub fn calls(self, calls: Calls) -> Self {
        Self { calls, ..self }
    }

    /// The most that pages of over 256 KiB take together, from their download until their replies
    /// have been sent: 256 MiB by default. Beyond it, downloads wait.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory: Memory::new(bytes), ..self }
    }

    /// Passes cancels between the replicas in this fleet.
    #[cfg(feature = "fleet")]
    pub fn fleet(self, fleet: redial::Fleet) -> Self {
        Self { fleet: Some(fleet), ..self }
    }

    /// Serves until `stop` is cancelled and the calls in progress have ended.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        self.start(listener, stop).await;
    }

    /// Not `async`, so that the server is compiled here and not in each crate that awaits it.
    fn start(self, listener: TcpListener, stop: CancellationToken) -> BoxFuture<'static, ()> {
        let limits = Limits::new(&self.calls, self.zenrows.engine().policy());
        let front = Arc::new(Front::new(self));
        let handler = front.clone();
        Box::pin(async move {
            tokio::select! {
                () = limits.serve(listener, stop, move |request| handler.clone().answer(request)) => {}
                () = front.follow_fleet() => {}
            }
        })
    }
}
