//! Notices when the pace falls and falls and refusals go on, which no limit would cause.

use super::cycle::Review;
use crate::gate::Seconds;

/// A fall of the pace by this factor is one step of a decline.
const STEP: f64 = 1.5;

/// More steps than it takes to find a real limit, or to follow one that has been lowered.
const STEPS: u32 = 2;

/// A rate that has held for this many attempts is the server's limit.
const SETTLED: f64 = 120.0;

/// A server that refuses more than this share is busy with another client, and going faster would
/// only lose calls.
const MOST_NOISE: f64 = 0.42;

/// So many refusals in one cycle, if they are also more than that share, prove a limit.
const PROOF_OF_LIMIT: f64 = 8.0;

/// For this many attempts after such a proof, a falling pace is only finding that limit.
const FINDING: f64 = 24.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(in crate::gate) struct Decline {
    /// The gap between attempts at the last step.
    gap: Seconds,
    steps: u32,
    since_step: f64,
    /// Counted from the first step.
    accepted: f64,
    refused: f64,
    /// What is left of `FINDING`.
    finding: f64,
}

impl Decline {
    /// Returns the share of attempts that fail at any pace, once there is proof of it.
    pub(super) fn note(&mut self, cycle: &Review) -> Option<f64> {
        let attempts = cycle.accepted + cycle.refused;
        let proves_limit = cycle.refused >= PROOF_OF_LIMIT.max(MOST_NOISE * attempts);
        let finding = if proves_limit { FINDING } else { self.finding - attempts };
        if finding > 0.0 {
            *self = Self { finding, ..Self::default() };
            return None;
        }
        (self.finding, self.since_step) = (0.0, self.since_step + attempts);
        if self.gap == 0.0 || cycle.recovery.gap * STEP < self.gap || self.since_step > SETTLED {
            *self = Self { gap: cycle.recovery.gap, ..Self::default() };
        } else if self.steps > 0 {
            (self.accepted, self.refused) =
                (self.accepted + cycle.accepted, self.refused + cycle.refused);
        }
        if cycle.recovery.gap > self.gap * STEP {
            (self.gap, self.steps, self.since_step) = (cycle.recovery.gap, self.steps + 1, 0.0);
        }
        let noise = self.refused / (self.accepted + self.refused);
        Some(noise).filter(|noise| self.steps > STEPS && *noise <= MOST_NOISE)
    }
}
