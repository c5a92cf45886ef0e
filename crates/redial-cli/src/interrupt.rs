//! The signals that ask the process to end.

use std::io;
use std::time::Duration;

use redial::{CancellationToken, Client};
use tokio::time::{sleep, timeout};

use crate::console::{self, note};
use crate::exit::{Exit, Usage};

/// How long an interrupted command may take to tidy up, in case it is stuck on a full pipe.
const TIDYING: Duration = Duration::from_secs(5);

/// A repeat within this time is not a second signal: a wrapper such as `timeout` forwards a signal
/// that its whole process group has got too.
const ECHO: Duration = Duration::from_millis(50);

/// A token that the first signal cancels. A second ends the process.
pub(crate) fn on_signal() -> Result<CancellationToken, Usage> {
    on_signal_within(TIDYING)
}

/// For a command that may take `patience` to end.
pub(crate) fn on_signal_within(patience: Duration) -> Result<CancellationToken, Usage> {
    let (mut signals, token) = (Signals::new()?, CancellationToken::new());
    let trigger = token.clone();
    tokio::spawn(async move {
        signals.first(&trigger).await;
        let _ = timeout(patience, signals.another()).await;
        end_process();
    });
    Ok(token)
}

/// For a run whose requests in flight are paid for. The first signal cancels the first token, and
/// the requests get up to `grace` to finish. A second signal cancels the second token.
pub(crate) fn on_two_signals(
    client: Client,
    grace: Option<Duration>,
) -> Result<[CancellationToken; 2], Usage> {
    let (mut signals, tokens) = (Signals::new()?, [(); 2].map(|()| CancellationToken::new()));
    let [stop, abandon] = tokens.clone();
    let in_flight = move || client.stats().gates.iter().map(|gate| gate.in_flight).sum::<usize>();
    tokio::spawn(async move {
        signals.first(&stop).await;
        if let count @ 1.. = in_flight() {
            let limit = grace.map(|it| format!(", for up to {}", humantime::format_duration(it)));
            let limit = limit.unwrap_or_default();
            // A full pipe must not keep the next signal from being heard.
            tokio::task::spawn_blocking(move || {
                note!(
                    "stopping: waiting for the requests in flight ({count}), which may be paid for{limit}; a second Ctrl-C or signal abandons them"
                );
            });
        }
        let stuck =
            async { while !console::is_stuck_during(sleep(TIDYING)).await || in_flight() > 0 {} };
        tokio::select! {
            () = signals.another() => abandon.cancel(),
            () = stuck => end_process(),
        }
        let _ = timeout(TIDYING, signals.another()).await;
        end_process();
    });
    Ok(tokens)
}

fn end_process() -> ! {
    std::process::exit(Exit::Interrupted.code().into())
}

struct Signals {
    insistent: Vec<system::Signal>,
    /// Counts only as a first signal, since a closing terminal may send SIGHUP twice.
    hangup: Option<system::Signal>,
}

impl Signals {
    fn new() -> Result<Self, Usage> {
        system::listen().map_err(Usage::io("listen for signals"))
    }

    async fn first(&mut self, token: &CancellationToken) {
        any_of(self.insistent.iter_mut().chain(&mut self.hangup)).await;
        token.cancel();
        let _ = timeout(ECHO, async {
            loop {
                self.another().await
            }
        })
        .await;
    }

    async fn another(&mut self) {
        any_of(&mut self.insistent).await;
    }
}

async fn any_of(signals: impl IntoIterator<Item = &mut system::Signal>) {
    futures_util::future::select_all(signals.into_iter().map(|it| Box::pin(it.recv()))).await;
}

/// Makes a write past `ulimit -f` fail as on a full disk, instead of killing the process.
pub(crate) fn survive_file_size_limit() {
    #[cfg(unix)]
    let _ = tokio::signal::unix::signal(libc::SIGXFSZ.into());
}

#[cfg(unix)]
mod system {
    use std::io::IsTerminal;

    pub(super) use tokio::signal::unix::Signal;
    use tokio::signal::unix::signal;

    use super::{Signals, io};

    pub(super) fn listen() -> io::Result<Signals> {
        let insistent = [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT, libc::SIGXCPU];
        Ok(Signals {
            insistent: insistent
                .map(|it| signal(it.into()))
                .into_iter()
                .collect::<Result<_, _>>()?,
            hangup: (!may_be_under_nohup()).then(|| signal(libc::SIGHUP.into())).transpose()?,
        })
    }

    /// A SIGHUP handler would undo `nohup`. Only Linux shows ignored signals without unsafe code.
    /// Elsewhere, guess from stdout, which `nohup` never leaves at a terminal.
    fn may_be_under_nohup() -> bool {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        match ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
            Some(mask) => mask >> (libc::SIGHUP - 1) & 1 == 1,
            None => !io::stdout().is_terminal(),
        }
    }
}

#[cfg(windows)]
mod system {
    use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

    use super::{Signals, io};

    pub(super) enum Signal {
        C(CtrlC),
        Break(CtrlBreak),
    }

    impl Signal {
        pub(super) async fn recv(&mut self) -> Option<()> {
            match self {
                Self::C(signal) => signal.recv().await,
                Self::Break(signal) => signal.recv().await,
            }
        }
    }

    pub(super) fn listen() -> io::Result<Signals> {
        let insistent = vec![Signal::C(ctrl_c()?), Signal::Break(ctrl_break()?)];
        Ok(Signals { insistent, hangup: None })
    }
}
