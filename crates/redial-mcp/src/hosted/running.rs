//! The calls in progress, so that a cancellation sent in another POST can find its call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use redial::CancellationToken;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Clients that share a key also share request ids, so a call is named by its session too.
pub(super) fn call_id(key: &str, session: &[u8], request_id: &Value) -> u128 {
    let hash =
        Sha256::digest([key.as_bytes(), session, request_id.to_string().as_bytes()].join(&0));
    hash.iter().take(16).fold(0, |id, byte| id << 8 | u128::from(*byte))
}

#[derive(Clone, Debug, Default)]
pub(super) struct Running(Arc<Mutex<HashMap<u128, (CancellationToken, usize)>>>);

/// A guard that unregisters the call when it is dropped.
#[derive(Debug)]
pub(super) struct Listing(Running, u128);

impl Running {
    pub(super) fn add(&self, id: u128) -> (CancellationToken, Listing) {
        let mut calls = self.lock();
        let (token, count) = calls.entry(id).or_default();
        *count += 1;
        (token.clone(), Listing(self.clone(), id))
    }

    /// Returns whether the call was running here.
    pub(super) fn cancel(&self, id: u128) -> bool {
        self.lock().get(&id).inspect(|(token, _)| token.cancel()).is_some()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u128, (CancellationToken, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut calls = self.0.lock();
        match calls.get_mut(&self.1) {
            Some((_, count)) if *count > 1 => *count -= 1,
            _ => drop(calls.remove(&self.1)),
        }
    }
}
