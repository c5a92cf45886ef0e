//! Tells a limit or an outage from failures that would have come at any pace.

use super::{Rank, Seconds, Ticket};

/// What is less likely than this is not put down to chance.
const UNLIKELY: f64 = 0.001;

/// The share of failures that any server is allowed. Three in a row are then unlikely.
const LEAST_NOISE: f64 = 0.1;

/// The failures among the last 32 attempts that are more than bad luck, on a server with no noise.
const DENSE: f64 = 6.0;

/// On a noisy server, failures are dense at this many standard deviations above its usual count.
const DEVIATIONS: f64 = 3.5;

/// The weight of one attempt in the running share of failures.
const SHARE_GAIN: f64 = 0.005;

/// That share varies by chance, so the noise is taken to be up to this many times as large.
const NOISE_MARGIN: f64 = 1.3;

/// An outage is believed in for this long times the square of the new calls that have failed in it.
const BELIEF: Seconds = 2.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Health {
    /// Bit `n` is set if attempt `newest - n` failed.
    pub(super) failed: u32,
    pub(super) newest: u64,
    /// The share of attempts that this server was found to fail at any pace.
    pub(super) noise: f64,
    /// A moving average of the failure rate, which lowers `noise` once the server improves.
    pub(super) recent_share: f64,
    /// The first attempts that have failed since a later one was accepted, and the last of them.
    pub(super) new_calls_failed: u32,
    pub(super) last_new_call: u64,
}

impl Health {
    pub(super) fn accepted(&mut self, ticket: &Ticket) {
        self.recent_share *= 1.0 - SHARE_GAIN;
        self.noise = Some(self.noise.min(NOISE_MARGIN * self.recent_share))
            .filter(|it| *it >= LEAST_NOISE / 2.0)
            .unwrap_or(0.0);
        if ticket.number > self.last_new_call {
            self.new_calls_failed = 0;
        }
    }

    pub(super) fn failed(&mut self, ticket: &Ticket, is_recovering: bool) {
        let number = ticket.number;
        self.recent_share += (1.0 - self.recent_share) * SHARE_GAIN;
        if ticket.rank == Rank::First {
            (self.new_calls_failed, self.last_new_call) =
                (self.new_calls_failed.saturating_add(1), number);
        } else if !is_recovering && number != self.newest.saturating_add(1) {
            // A call that failed before may be asking for something that always fails.
            return;
        }
        let steps = |from: u64, to: u64| u32::try_from(to.saturating_sub(from)).unwrap_or(u32::MAX);
        self.failed = self.failed.unbounded_shl(steps(self.newest, number));
        self.newest = self.newest.max(number);
        self.failed |= 1_u32.unbounded_shl(steps(number, self.newest));
    }

    /// Whether the server takes nothing.
    pub(super) fn is_down(&self) -> bool {
        self.failed.trailing_ones() >= unlikely_run(self.noise.max(LEAST_NOISE)).min(u32::BITS)
    }

    /// Whether the latest failure calls for a recovery. One is enough if a limit `is_expected`.
    pub(super) fn is_trouble(&self, is_expected: bool) -> bool {
        let usual = f64::from(u32::BITS) * self.noise;
        let dense = DENSE.max(usual + DEVIATIONS * (usual * (1.0 - self.noise)).sqrt());
        (is_expected && self.noise == 0.0)
            || self.is_down()
            || f64::from(self.failed.count_ones()) >= dense
    }

    /// Starts afresh, keeping only a run that the next failure may continue.
    pub(super) fn recovered(&mut self, noise: Option<f64>) {
        self.failed &= 1;
        if let Some(noise) = noise {
            self.noise = noise.max(self.noise);
            self.recent_share = self.noise;
        }
    }

    /// How long failures that name no limit are taken for an outage. A few URLs that always fail
    /// look like one too, so it depends on how many calls have failed.
    pub(super) fn belief(&self) -> Seconds {
        BELIEF * f64::from(self.new_calls_failed).powi(2)
    }
}

/// How many events in a row, each with this chance, are unlikely.
fn unlikely_run(chance: f64) -> u32 {
    UNLIKELY.log(chance).round() as u32
}
