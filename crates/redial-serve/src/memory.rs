use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use redial::Bytes;
use tokio::sync::{Mutex, Notify};

/// The bytes that all of a server's large bodies may take together.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Pool>);

#[derive(Debug, Default)]
struct Pool {
    total: usize,
    used: AtomicUsize,
    /// Held by the longest waiting, so that small bodies cannot starve a large one.
    turn: Mutex<()>,
    freed: Notify,
}

impl Memory {
    /// A total of `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self(Pool { total: bytes, ..Pool::default() }.into())
    }

    /// One call's share, which is empty at first.
    pub fn share(&self) -> Share {
        Share { pool: self.0.clone(), bytes: 0.into() }
    }
}

/// 256 MiB.
impl Default for Memory {
    fn default() -> Self {
        Self::new(256 << 20)
    }
}

/// A part of a [`Memory`], which is given back when it is dropped.
#[derive(Debug)]
pub struct Share {
    pool: Arc<Pool>,
    bytes: AtomicUsize,
}

impl Share {
    /// Waits until there is room for `bytes`, or for all of the total if that is less. It first
    /// gives back what it has, so that no two calls can wait for each other.
    pub async fn reserve(&self, bytes: usize) {
        self.resize(0);
        let (pool, bytes) = (&self.pool, bytes.min(self.pool.total));
        let _turn = pool.turn.lock().await;
        while pool.used.load(SeqCst) > pool.total - bytes {
            pool.freed.notified().await;
        }
        self.resize(bytes);
    }

    /// Counts `bytes` that are held already, whether there is room or not.
    pub fn resize(&self, bytes: usize) {
        let before = self.bytes.swap(bytes, SeqCst);
        if bytes > before {
            self.pool.used.fetch_add(bytes - before, SeqCst);
        } else if bytes < before {
            self.pool.used.fetch_sub(before - bytes, SeqCst);
            self.pool.freed.notify_one();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// `bytes` that keep `guard` for as long as they are held anywhere, as in a socket's queue.
pub fn guarded(bytes: Vec<u8>, guard: impl Send + 'static) -> Bytes {
    struct Guarded<T>(Vec<u8>, T);

    impl<T> AsRef<[u8]> for Guarded<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Guarded(bytes, guard))
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn shares_are_given_in_order_and_come_back_with_their_bytes() {
        let memory = Memory::new(10);
        let (first, large, small) = (memory.share(), memory.share(), memory.share());
        assert!(first.reserve(6).now_or_never().is_some());
        let bytes = guarded(vec![0; 6], first);

        let (mut over_total, mut fitting) = (pin!(large.reserve(99)), pin!(small.reserve(1)));
        assert!(over_total.as_mut().now_or_never().is_none());
        assert!(fitting.as_mut().now_or_never().is_none());
        drop(bytes);
        assert!(over_total.now_or_never().is_some());
        assert!(fitting.as_mut().now_or_never().is_none());
        large.resize(9);
        assert!(fitting.now_or_never().is_some());
    }
}
