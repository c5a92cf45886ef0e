//! Races a wait against a token that the caller may not have given.

use crate::CancellationToken;

pub(crate) fn is_cancelled(token: &Option<CancellationToken>) -> bool {
    token.as_ref().is_some_and(CancellationToken::is_cancelled)
}

/// The token is asked first, so that a call which is already cancelled starts nothing. `work` is
/// pinned by the caller, so that its state is not copied.
pub(crate) async fn unless_cancelled<T>(
    token: &Option<CancellationToken>,
    work: impl Future<Output = T> + Unpin,
) -> Option<T> {
    let Some(token) = token else { return Some(work.await) };
    tokio::select! {
        biased;
        () = token.cancelled() => None,
        output = work => Some(output),
    }
}
