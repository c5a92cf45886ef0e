//! The time between two attempts, which shrinks for as long as none is refused.

use super::Seconds;
use super::cycle::{Setback, Tally};

/// The attempts in a round. One refusal a round is the price of knowing where the limit is.
const ROUND: f64 = 20.0;

pub(super) const FINEST_GAP: Seconds = 1e-5;
const WIDEST_GAP: Seconds = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pace {
    pub(super) gap: Seconds,
    /// A round is over when it has had both this many attempts and this much time.
    pub(super) round: (f64, Seconds),
    pub(super) rounds: f64,
    /// Once the gap is down to the first, a round takes the second.
    pub(super) caution: Option<(Seconds, Seconds)>,
}

impl Pace {
    /// `round_time` is long enough for a refusal to be back before the next round begins.
    pub(super) fn new(gap: Seconds, round_time: Seconds) -> Self {
        let gap = gap.clamp(FINEST_GAP, WIDEST_GAP);
        Self { gap, round: (ROUND, round_time), rounds: 0.0, caution: None }
    }

    /// The pace for the cycle that follows this one.
    pub(super) fn after(setback: &Setback, tally: &Tally, round_time: Seconds) -> Self {
        // The fewer refusals the cycle cost, the less its mean says against the pace that it had.
        let weight = (ROUND * tally.refused / tally.accepted).min(1.0);
        let toward_mean =
            |from: Seconds, weight: f64| from.powf(1.0 - weight) * tally.gap.powf(weight);
        if setback.pause == 0.0 {
            let attempts = (tally.accepted * weight / 2.0).max(ROUND);
            let pace = Self::new(toward_mean(setback.gap, weight), round_time);
            return Self { round: (attempts, round_time), ..pace };
        }

        // The mean counts the pause, and so is only a bound on the pace that the server takes.
        let least = setback.gap * 1.2;
        let mut gap =
            (setback.gap * (1.0 + ROUND / tally.accepted).min(4.0)).min(tally.gap).max(least);
        if tally.refused > 5.0 {
            gap = toward_mean(gap, weight / 2.0).max(gap);
        }
        // Each refusal costs a pause, so the old ceiling is neared slowly.
        let caution = Some((setback.gap * 1.35, 4.0 * setback.pause.min(2.0)));
        Self { caution, ..Self::new(gap, round_time) }
    }

    /// Notes one more attempt, `elapsed` after the one before.
    pub(super) fn advance(&mut self, elapsed: Seconds) {
        if let Some((_, time)) = self.caution.take_if(|(from, _)| self.gap <= *from) {
            (self.round.1, self.rounds) = (time, 0.0);
        }
        let step = (1.0 / self.round.0).min(elapsed / self.round.1);
        self.rounds += step;
        // Slow near the last ceiling, and up to a doubling each round once that is far behind.
        let growth = match self.caution {
            Some(_) => 0.2,
            None => (0.06 + 0.06 * self.rounds.powi(2)).min(2_f64.ln()),
        };
        self.gap /= (growth * step).exp();
    }
}
