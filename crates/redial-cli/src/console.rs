//! Data goes to stdout and all else to stderr. Neither panics when its reader has left.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::progress;
use crate::terminal::Escaping;

/// Writes one line to stderr.
macro_rules! note {
    ($($format:tt)*) => { $crate::console::write_note(&format!($($format)*)) };
}
pub(crate) use note;

static NOTES_ARE_LOGGED: AtomicBool = AtomicBool::new(false);

/// Makes every later note an event of the log, so that stderr has one format.
pub(crate) fn send_notes_to_log() {
    NOTES_ARE_LOGGED.store(true, Ordering::Relaxed);
}

pub(crate) fn write_note(text: &str) {
    if NOTES_ARE_LOGGED.load(Ordering::Relaxed) {
        return tracing::info!(target: "redial", "{text}");
    }
    // A note may quote a server, which must not be able to forge lines or steer the terminal.
    let line = format!("redial: {}\n", text.replace(char::is_control, " "));
    let _ = watched(|| progress::beneath(|| io::stderr().write_all(line.as_bytes())));
}

static WRITES_BEGUN: AtomicU64 = AtomicU64::new(0);
static WRITES_ENDED: AtomicU64 = AtomicU64::new(0);

fn watched<T>(write: impl FnOnce() -> T) -> T {
    WRITES_BEGUN.fetch_add(1, Ordering::SeqCst);
    let written = write();
    WRITES_ENDED.fetch_add(1, Ordering::SeqCst);
    written
}

/// Whether a write was waiting for its reader during all of `period`.
pub(crate) async fn is_stuck_during(period: impl Future<Output = ()>) -> bool {
    let (begun, ended) = (WRITES_BEGUN.load(Ordering::SeqCst), WRITES_ENDED.load(Ordering::SeqCst));
    period.await;
    begun > ended && ended == WRITES_ENDED.load(Ordering::SeqCst)
}

static STDOUT_IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());

/// Whether anyone still reads stdout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    Present,
    Gone,
}

pub(crate) fn print(bytes: &[u8]) -> io::Result<Reader> {
    let write = |out: &mut dyn Write| watched(|| out.write_all(bytes).and_then(|()| out.flush()));
    let written = if *STDOUT_IS_TERMINAL {
        progress::beneath(|| write(&mut Escaping::new(io::stdout().lock())))
    } else {
        write(&mut io::stdout().lock())
    };
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        result => result.map(|()| Reader::Present),
    }
}
