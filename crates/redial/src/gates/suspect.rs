//! Notices when a limit that no answer names covers only one branch of an API, such as `/search`.

use std::time::Duration;

/// A limit on everything would hit one branch so often in a row with less than this chance. Each
/// wrong guess divides it by the second.
const UNLIKELY: f64 = 0.05;
const WARINESS: f64 = 30.0;

/// Fewer refusals are not enough, however rare the branch, since they may all be for one call.
const LEAST_REFUSALS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Suspect {
    streak: Option<Streak>,
    /// The branch that has been given a gate of its own.
    split_off: Option<u64>,
    wrong_guesses: i32,
}

/// Refusals in a row for one branch.
#[derive(Debug)]
struct Streak {
    branch: u64,
    /// When the first had been sent. Only later attempts are evidence.
    since: Duration,
    refused: u32,
    /// The attempts that were accepted since, in the branch and outside it.
    inside: u32,
    outside: u32,
    /// Whether the branch is known to be limited, and not just broken.
    is_limited: bool,
}

/// What a refusal has shown.
pub(super) enum Finding {
    Nothing,
    /// The limit is its branch's alone.
    OwnLimit,
    /// The limit reaches beyond this branch after all.
    SharedLimit(u64),
}

impl Suspect {
    pub(super) fn refused(&mut self, branch: u64, sent: Duration, names_limit: bool) -> Finding {
        if let Some(guessed) = self.split_off.take() {
            self.wrong_guesses = self.wrong_guesses.saturating_add(1);
            return Finding::SharedLimit(guessed);
        }
        self.streak.take_if(|it| it.branch != branch);
        let streak = self.streak.get_or_insert(Streak {
            branch,
            since: sent,
            refused: 0,
            inside: 0,
            outside: 0,
            is_limited: false,
        });
        streak.is_limited |= names_limit;
        streak.refused = streak.refused.saturating_add(1);
        let own = f64::from(streak.inside) + f64::from(streak.refused);
        let chance = (own / (own + f64::from(streak.outside))).powf(streak.refused.into());
        if !streak.is_limited
            || streak.refused < LEAST_REFUSALS
            || chance >= UNLIKELY / WARINESS.powi(self.wrong_guesses)
        {
            return Finding::Nothing;
        }
        (self.streak, self.split_off) = (None, Some(branch));
        Finding::OwnLimit
    }

    pub(super) fn accepted(&mut self, branch: impl FnOnce() -> u64, sent: Duration) {
        if let Some(streak) = &mut self.streak {
            let is_inside = branch() == streak.branch;
            let count = if is_inside { &mut streak.inside } else { &mut streak.outside };
            *count = count.saturating_add((sent >= streak.since).into());
            streak.is_limited |= is_inside;
        }
    }
}
