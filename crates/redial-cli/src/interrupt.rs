use std::io;
use std::time::Duration;

use redial::CancellationToken;

use crate::exit::{Exit, Usage};

/// How long an interrupted command may take to tidy up, in case it is stuck on a full pipe.
pub(crate) const TIDYING: Duration = Duration::from_secs(5);

/// A token that Ctrl-C or `SIGTERM` cancels. A second signal ends the process.
pub(crate) fn on_signal() -> Result<CancellationToken, Usage> {
    on_signal_within(TIDYING)
}

/// For a command that may take `patience` to end.
pub(crate) fn on_signal_within(patience: Duration) -> Result<CancellationToken, Usage> {
    let mut signals = Signals::new().map_err(Usage::io("listen for signals"))?;
    let token = CancellationToken::new();
    let trigger = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        trigger.cancel();
        let _ = tokio::time::timeout(patience, signals.next()).await;
        std::process::exit(Exit::Interrupted.code().into());
    });
    Ok(token)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
