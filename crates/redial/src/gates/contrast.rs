//! Notices that retries are refused while new calls are served, as when a block of URLs is bad.
//!
//! Refusals that come together look like a limit. But a limit cannot tell a retry from a new call,
//! so long as both get the same chances.

/// So many new calls served, each after a refused retry and with no retry served, are no accident.
const CONVINCING: u32 = 3;

/// A server that is known to refuse good calls has many chances at such a run, so it takes more.
const CONVINCING_AT_A_LIMIT: u32 = 6;

#[derive(Debug, Default)]
pub(super) struct Contrast {
    /// The attempts that had gone when a retry was refused, until a later new call is served.
    refused_at: Option<u64>,
    /// How often that has happened since a retry was last served.
    count: u32,
    /// Whether any retry has been served, which shows that the server itself has refused.
    pub(super) has_served_retry: bool,
    /// Whether the next probe is a retry. Probes have the best chance, and are usually new calls.
    pub(super) is_retrys_turn: bool,
}

impl Contrast {
    pub(super) fn sent(&mut self) {
        // Strict turns could keep in step with the server's limit.
        self.is_retrys_turn = self.count > 0 && !self.is_convincing() && fastrand::bool();
    }

    pub(super) fn retry_refused(&mut self, sent: u64) {
        self.refused_at.get_or_insert(sent);
    }

    pub(super) fn served(&mut self, number: u64, is_retry: bool) {
        if is_retry {
            *self = Self { has_served_retry: true, ..Self::default() };
        } else if self.refused_at.take_if(|sent| number > *sent).is_some() {
            self.count = self.count.saturating_add(1);
        }
    }

    pub(super) fn is_convincing(&self) -> bool {
        self.count >= if self.has_served_retry { CONVINCING_AT_A_LIMIT } else { CONVINCING }
    }
}
