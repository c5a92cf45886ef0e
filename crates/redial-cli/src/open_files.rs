//! The system's limit on open files.

use std::sync::LazyLock;

/// Each call in progress has a socket or two, and the usual soft limit is 1,024.
static LIMIT: LazyLock<u64> =
    LazyLock::new(|| rlimit::increase_nofile_limit(1 << 20).unwrap_or(u64::MAX));

/// For the standard streams, the runtime, the input, the journal and name look-ups.
const SET_ASIDE: u64 = 16;

pub(crate) fn raise_limit() {
    LazyLock::force(&LIMIT);
}

/// The most requests that can be in flight, each with its socket and its file. The client may fill
/// half of the limit with connections.
pub(crate) fn most_requests() -> usize {
    usize::try_from((*LIMIT / 2).saturating_sub(SET_ASIDE) / 2).unwrap_or(usize::MAX).max(1)
}
