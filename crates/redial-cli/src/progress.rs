//! The progress line of a long run, which shows only on a terminal.

use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use redial::{Client, GateStats};

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Takes the line off the screen when it is dropped.
#[derive(Debug)]
pub(crate) struct Progress {
    bar: ProgressBar,
}

impl Progress {
    /// `counts` gets the elapsed seconds, and returns the line's start. The gate's state follows
    /// it.
    pub(crate) fn show(
        client: &Client,
        counts: impl Fn(f64) -> String + Clone + Send + Sync + 'static,
    ) -> Self {
        let watched = client.clone();
        let line = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let seconds = state.elapsed().as_secs_f64().max(0.1);
            let _ = write!(out, "{}{}", counts(seconds), describe(&watched.stats().gates));
        };
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {line}").map_or_else(
            |_| ProgressStyle::default_spinner(),
            |style| style.with_key("line", line),
        );
        let bar = ProgressBar::new_spinner().with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
            let _ = BAR.set(bar.clone());
        }
        Self { bar }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Writes to the terminal without tearing the progress line.
pub(crate) fn beneath<T>(write: impl FnOnce() -> T) -> T {
    match BAR.get() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// The state of the gate with the longest queue.
fn describe(gates: &[GateStats]) -> String {
    match gates.iter().max_by_key(|gate| gate.waiting) {
        Some(gate) if !gate.pause.is_zero() => {
            format!(", paused for {:.0} s", gate.pause.as_secs_f64().ceil())
        }
        Some(GateStats { slots: Some(slots), .. }) => format!(", limit {slots} at once"),
        Some(GateStats { rate: Some(rate), .. }) => format!(", limit {rate:.1}/s"),
        _ => String::new(),
    }
}
