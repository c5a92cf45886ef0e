use std::fmt;
use std::sync::Arc;

use crate::judging::OnJudgement;
use crate::retry::Observer;
use crate::{CancellationToken, Fate, Judgement, Retry};

/// The ways in which a caller steers and watches one call.
#[derive(Clone, Default)]
#[must_use]
pub struct Hooks {
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) on_retry: Option<Observer>,
    pub(crate) on_send: Option<Arc<dyn Fn() + Send + Sync>>,
    pub(crate) on_worst_fate: Option<Arc<dyn Fn(Fate) + Send + Sync>>,
    pub(crate) on_judgement: Option<OnJudgement>,
    pub(crate) ignores_padding: bool,
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the call with [`Cause::Cancelled`](crate::Cause::Cancelled) as soon as `token` is
    /// cancelled.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Does not let blank keep-alive lines reset the idle timeout. For a call that nobody watches.
    pub fn ignore_padding(self) -> Self {
        Self { ignores_padding: true, ..self }
    }

    /// Calls `observer` before the wait of each retry, after the client's own. It must not block.
    pub fn on_retry(self, observer: impl Fn(&Retry<'_>) + Send + Sync + 'static) -> Self {
        Self { on_retry: Some(Observer(Arc::new(observer))), ..self }
    }

    /// Calls `observer` just before each attempt is sent, as a write-ahead log needs. If it cancels
    /// the call's token, the attempt is not sent.
    pub fn on_send(self, observer: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_send: Some(Arc::new(observer)), ..self }
    }

    /// Gives `observer` the call's [worst fate](crate::Report::worst_fate) so far whenever nothing
    /// of it is in flight any more. With [`on_send`](Self::on_send), that is all a log needs to know
    /// whether the call may be made again after a crash.
    pub fn on_worst_fate(self, observer: impl Fn(Fate) + Send + Sync + 'static) -> Self {
        Self { on_worst_fate: Some(Arc::new(observer)), ..self }
    }

    /// Has the policy judge a successful response's body as it is read. `observer` gets the
    /// judgement before the caller gets the last chunk, or a chunk that holds an error. A body or
    /// an event of over 4 MiB is not examined.
    pub fn on_judgement(self, observer: impl Fn(&Judgement) + Send + Sync + 'static) -> Self {
        Self { on_judgement: Some(Arc::new(observer)), ..self }
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}

/// A client's callback for warnings.
#[derive(Clone)]
pub(crate) struct Warner(pub(crate) Arc<dyn Fn(&str) + Send + Sync>);

impl fmt::Debug for Warner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Warner")
    }
}
