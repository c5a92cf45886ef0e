//! The pace for a server that takes no burst, and asks for a pause after each refusal.
//!
//! Such a server refuses an attempt that comes too soon after any other, another client's included.
//! Slowing down only leaves that client more room to collide, so the pace stays near the shortest
//! gap that was accepted.

use super::cycle::{FEW, Review};
use super::pace::{LONGEST_ROUND, Pace, ROUND};
use super::stops::SEARCH_SPEED;
use crate::gate::Seconds;

/// The search starts here, which is slower than most such limits.
pub(super) const FIRST_SPACING: Seconds = 0.2;

/// The pace is this much slower than that gap, since attempts do not arrive as evenly as they leave.
const MARGIN: f64 = 1.05;

/// A gap may have been accepted by luck, so each stop widens it by this factor.
const DRIFT: f64 = 1.02;

/// The factor if only one attempt was accepted, as happens when the limit has fallen.
const MISS: f64 = 1.2;

/// Updates the shortest accepted `gap` from a cycle, and gives the pace for the next.
pub(super) fn next_pace(gap: &mut Seconds, cycle: &Review, before: Option<Pace>) -> Pace {
    *gap *= if cycle.accepted < 2.0 && before.is_some() { MISS } else { DRIFT };
    if let Some(accepted) = cycle.load.last_gap().filter(|_| !cycle.has_doubts) {
        *gap = gap.min(accepted);
    }
    // A steady pace that is soon refused has met collisions, and a faster one leaves less room for them.
    if cycle.accepted < FEW && before.is_none_or(|it| !it.is_searching()) {
        Pace::doubling(*gap, SEARCH_SPEED.max(cycle.patience))
    } else {
        Pace::new(*gap * MARGIN, ROUND, LONGEST_ROUND)
    }
}
