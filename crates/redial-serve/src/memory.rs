use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use redial::Bytes;
use tokio::sync::{Mutex, Notify};

/// A memory limit shared by all of a server's large bodies. Only a body larger than half of the
/// limit can push the total over it.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Pool>);

#[derive(Debug, Default)]
struct Pool {
    total: usize,
    used: AtomicUsize,
    /// Queues waiters in arrival order, so that small bodies cannot starve a large one.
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
    /// Grows to `bytes`, for a body that may come to `at_most`.
    ///
    /// While half of the pool is free, only `bytes` are reserved. Otherwise this waits until the
    /// whole body fits, so that half-read bodies cannot fill the pool and deadlock.
    pub async fn grow(&self, bytes: usize, at_most: usize) {
        let (pool, own) = (&self.pool, self.bytes.load(SeqCst));
        let half = pool.total / 2;
        let within_half = |used: usize| used.checked_add(bytes - own).filter(|used| *used <= half);
        if bytes <= own {
            return;
        } else if pool.used.try_update(SeqCst, SeqCst, within_half).is_ok() {
            return self.bytes.store(bytes, SeqCst);
        }
        let (_turn, whole) = (pool.turn.lock().await, at_most.max(bytes));
        while pool.used.load(SeqCst) > pool.total - (whole - own).min(half) {
            pool.freed.notified().await;
        }
        self.resize(whole);
    }

    /// Adds `chunk` to `buffer`, which may come to `at_most`, once there is room for it.
    pub async fn extend(&self, buffer: &mut Vec<u8>, chunk: &[u8], at_most: usize) {
        let length = buffer.len() + chunk.len();
        if length > buffer.capacity() {
            let capacity = length.saturating_mul(2).min(at_most).max(length);
            self.grow(capacity, at_most).await;
            // Reallocating leaves freed pages with the allocator, so grow to the whole share at
            // once.
            buffer.reserve_exact(self.bytes.load(SeqCst).max(capacity) - buffer.len());
        }
        buffer.extend_from_slice(chunk);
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

/// Wraps `bytes` so that `guard` lives until their last clone is dropped, even in a write queue.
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
    fn a_body_takes_what_it_needs_until_memory_is_short_and_then_waits_for_all_it_may_need() {
        let memory = Memory::new(100);
        let shares = [(); 5].map(|()| memory.share());
        assert!(shares.iter().all(|share| share.grow(10, 40).now_or_never().is_some()));
        let [first, second, third, ..] = shares;
        assert!(first.grow(20, 40).now_or_never().is_some());
        let bytes = guarded(vec![0; 40], first);

        let (mut large, mut small) = (pin!(second.grow(20, 40)), pin!(third.grow(11, 11)));
        assert!(large.as_mut().now_or_never().is_none() && small.as_mut().now_or_never().is_none());
        drop(bytes);
        assert!(large.now_or_never().is_some() && small.now_or_never().is_some());
    }
}
