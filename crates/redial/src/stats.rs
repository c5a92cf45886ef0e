use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::Fate;

/// What a client has done so far, and what its gates are doing now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    attempts: [u64; 4],
    /// The retries that were waited for.
    pub retries: u64,
    /// The sum of those waits.
    pub waited: Duration,
    /// The sum of the times for which attempts were held back.
    pub held: Duration,
    /// The gates that have a call in progress.
    pub gates: Vec<GateStats>,
}

impl Stats {
    /// The attempts that have ended with this fate, those of dropped calls included.
    pub fn attempts(&self, fate: Fate) -> u64 {
        self.attempts[fate as usize]
    }
}

/// The state of one gate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GateStats {
    /// The scheme, host and port. Each credential has a gate of its own there.
    pub origin: String,
    /// A hash of the origin and the credential, which does not reveal the credential.
    pub account: u32,
    /// The gate's label, such as a model or a resource, if the account has several gates.
    pub scope: Option<String>,
    /// This client's requests in flight.
    pub in_flight: usize,
    /// The attempts that are held back.
    pub waiting: usize,
    /// The limit on requests in flight, stated or learnt.
    pub slots: Option<u32>,
    /// Whether that limit is the one that the server has stated.
    pub are_slots_stated: bool,
    /// The requests a second that the server was found to take, if they are paced.
    pub rate: Option<f64>,
    /// How much longer the server has asked to be left alone.
    pub pause: Duration,
    /// The requests that are left of a stated quota, and the time until it is reset.
    pub quota: Option<(u64, Duration)>,
    /// The tokens that are left of a stated quota.
    pub tokens: Option<u64>,
    /// Whether the server seems to be down, so that only single probe requests are sent.
    pub is_probing: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    attempts: [AtomicU64; 4],
    retries: AtomicU64,
    waited_us: AtomicU64,
    held_us: AtomicU64,
}

impl Counters {
    pub(crate) fn attempt(&self, fate: Fate) {
        self.attempts[fate as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn retry(&self, wait: Duration) {
        self.retries.fetch_add(1, Relaxed);
        self.waited_us.fetch_add(wait.as_micros() as u64, Relaxed);
    }

    pub(crate) fn held(&self, held: Duration) {
        self.held_us.fetch_add(held.as_micros() as u64, Relaxed);
    }

    pub(crate) fn with(&self, gates: Vec<GateStats>) -> Stats {
        Stats {
            attempts: self.attempts.each_ref().map(|count| count.load(Relaxed)),
            retries: self.retries.load(Relaxed),
            waited: Duration::from_micros(self.waited_us.load(Relaxed)),
            held: Duration::from_micros(self.held_us.load(Relaxed)),
            gates,
        }
    }
}
