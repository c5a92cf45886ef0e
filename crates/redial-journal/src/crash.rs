//! Lets the crash tests end a process between any two of its writes.

/// Ends the process, with no tidying up, at the point whose number is in `REDIAL_CRASH_AT`.
#[cfg(feature = "crash-points")]
pub(crate) fn point() {
    use std::sync::atomic::{AtomicU32, Ordering};

    static PASSED: AtomicU32 = AtomicU32::new(0);
    let chosen = std::env::var("REDIAL_CRASH_AT").ok().and_then(|number| number.parse().ok());
    if chosen == Some(PASSED.fetch_add(1, Ordering::SeqCst)) {
        std::process::exit(137);
    }
}

#[cfg(not(feature = "crash-points"))]
pub(crate) fn point() {}
