//! Keeps a task from waking itself through a connection that it drives.
//!
//! hyper passes requests and bodies over channels, and wakes the other end of each. Here both ends
//! are in one task. tokio would poll that task once more for nothing, and wake another thread to do so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// A connection's own waker, which passes a wake-up on only while a task is waiting.
pub(super) struct Wakeups {
    shared: Arc<Shared>,
    waker: Waker,
}

#[derive(Default)]
struct Shared {
    waiting: AtomicWaker,
    is_woken: AtomicBool,
}

impl Wakeups {
    pub(super) fn new() -> Self {
        let shared = Arc::<Shared>::default();
        Self { waker: shared.clone().into(), shared }
    }

    /// The context in which to poll the connection and its channels. It wakes no task.
    pub(super) fn muted(&self) -> Context<'_> {
        self.shared.waiting.take();
        Context::from_waker(&self.waker)
    }

    /// Drops the wake-ups so far. The connection must be polled next.
    pub(super) fn forget(&self) {
        self.shared.is_woken.store(false, SeqCst);
    }

    /// Wakes `task` at the next wake-up, or at once if there has been one since `forget`.
    pub(super) fn wait<T>(&self, task: &Context<'_>) -> Poll<T> {
        self.shared.waiting.register(task.waker());
        if self.shared.is_woken.load(SeqCst) {
            self.shared.waiting.wake();
        }
        Poll::Pending
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.waiting.wake();
    }
}
