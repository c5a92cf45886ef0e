use std::fmt;
use std::sync::Mutex;

use crate::lock;

/// The numbers of the calls that have events for one event loop, which is woken once for them all.
pub struct Inbox {
    calls: Mutex<Vec<i64>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Inbox {
    /// `wake` is called on the engine's thread, and must not block.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { calls: Mutex::default(), wake: Box::new(wake) }
    }

    /// The numbers that have been posted since the last time.
    pub fn take(&self) -> Vec<i64> {
        std::mem::take(&mut lock(&self.calls))
    }

    /// Adds a number, and wakes the loop if it is the first.
    pub fn post(&self, call: i64) {
        let is_first = {
            let mut calls = lock(&self.calls);
            calls.push(call);
            calls.len() == 1
        };
        if is_first {
            (self.wake)();
        }
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}
