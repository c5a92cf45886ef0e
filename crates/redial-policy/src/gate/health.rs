//! Tells a limit or an outage from failures that would have come at any pace.

/// Any server may fail one attempt in ten, so this many in a row are unlikely.
const RUN: u32 = 3;

/// So many failures among the last 32 attempts are more than bad luck too.
const DENSE: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Health {
    /// Bit `n` is set if attempt `newest - n` failed.
    failed: u32,
    newest: u64,
}

impl Health {
    pub(super) fn failed(&mut self, number: u64) {
        let steps = |from: u64, to: u64| u32::try_from(to.saturating_sub(from)).unwrap_or(u32::MAX);
        self.failed = self.failed.unbounded_shl(steps(self.newest, number));
        self.newest = self.newest.max(number);
        self.failed |= 1_u32.unbounded_shl(steps(number, self.newest));
    }

    /// Whether the server takes nothing.
    pub(super) fn is_down(&self) -> bool {
        self.failed.trailing_ones() >= RUN
    }

    /// Whether failures that name no limit call for a recovery.
    pub(super) fn is_trouble(&self) -> bool {
        self.is_down() || self.failed.count_ones() >= DENSE
    }
}
