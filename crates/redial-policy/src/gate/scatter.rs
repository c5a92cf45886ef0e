//! Tells failures that are dense enough to be a limit or an outage from scattered ones.

use super::Seconds;
use super::cycle::Tally;

/// The failures among the last 32 attempts that are more than bad luck.
const DENSE: u32 = 6;

/// The failures in a row that mean the server takes nothing.
const RUN: u32 = 3;

/// More than it takes to find a real limit, or to follow one that has halved.
const FUTILE_CUTS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Scatter {
    /// Bit `n` is set if attempt `newest - n` failed.
    pub(super) failed: u32,
    pub(super) newest: u64,
    /// How often this server was found to fail at any pace.
    pub(super) flakiness: u32,
    pub(super) futile_cuts: u32,
    pub(super) last_gap: Seconds,
}

impl Scatter {
    pub(super) fn note(&mut self, number: u64) {
        let steps = |from: u64, to: u64| u32::try_from(to.saturating_sub(from)).unwrap_or(u32::MAX);
        self.failed = self.failed.unbounded_shl(steps(self.newest, number));
        self.newest = self.newest.max(number);
        self.failed |= 1_u32.unbounded_shl(steps(number, self.newest));
    }

    pub(super) fn follows(&self, number: u64) -> bool {
        number == self.newest + 1
    }

    pub(super) fn is_run(&self) -> bool {
        self.failed.trailing_ones() >= RUN + 3 * self.flakiness
    }

    pub(super) fn is_dense(&self) -> bool {
        self.is_run() || self.failed.count_ones() >= DENSE + 6 * self.flakiness
    }

    /// Starts afresh, keeping only a run that the next failure may continue.
    pub(super) fn forgive(&mut self) {
        self.failed &= 1;
    }

    /// Whether going slower has only made the server accept less, cycle after cycle. If so, it
    /// fails at any pace, and more failures are taken for bad luck from now on.
    pub(super) fn is_beyond_help(&mut self, unhinted: bool, tally: &Tally) -> bool {
        let slower = tally.gap > (std::mem::replace(&mut self.last_gap, tally.gap) * 1.1).min(2.0);
        let futile = unhinted && slower && tally.refused * 8.0 > tally.accepted;
        self.futile_cuts =
            if futile { self.futile_cuts + 1 } else { self.futile_cuts.saturating_sub(1) };
        let beyond_help = self.futile_cuts + self.flakiness >= FUTILE_CUTS && futile;
        if beyond_help {
            (self.futile_cuts, self.flakiness) = (0, (self.flakiness + 1).min(3));
        }
        beyond_help
    }
}
