//! Weighs the evidence that a limit which no answer names covers one branch only, such as `/search`.

use std::time::Duration;

/// The significance level: a branch gets its own gate if an API-wide limit would cause its streak
/// of refusals with less than this probability.
const UNLIKELY: f64 = 0.05;

/// Each wrong guess divides the significance level by this.
const WARINESS: f64 = 30.0;

/// A single refusal never splits a branch off, however rarely the branch is called.
const LEAST_REFUSALS: u32 = 2;

#[derive(Debug, Default)]
pub(in crate::gates) struct Branches {
    streak: Option<Streak>,
    /// The branch that has been given a gate of its own.
    split_off: Option<Streak>,
    wrong_guesses: i32,
}

/// Refusals in a row for one branch.
#[derive(Debug)]
struct Streak {
    branch: u64,
    /// When the first refused attempt was sent. Only later attempts are evidence.
    since: Duration,
    refused: u32,
    /// The attempts that were accepted since, in the branch and outside it.
    inside: u32,
    outside: u32,
    /// Whether the branch is known to be limited, and not just broken.
    is_limited: bool,
    /// Whether its refusals say that there is a limit.
    names_limit: bool,
}

/// What a refusal has shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::gates) enum Finding {
    /// The limit covers only the refused request's branch.
    OwnLimit,
    /// The limit reaches beyond this branch after all.
    SharedLimit(u64),
}

impl Branches {
    pub(super) fn refused(
        &mut self,
        branch: u64,
        sent: Duration,
        names_limit: bool,
    ) -> Option<Finding> {
        if let Some(guess) = &self.split_off {
            // A stray failure that names no limit does not disprove a split whose refusals named
            // one.
            let is_alike = names_limit || !guess.names_limit;
            return is_alike.then_some(Finding::SharedLimit(guess.branch));
        }
        self.streak.take_if(|it| it.branch != branch);
        let streak = self.streak.get_or_insert(Streak {
            branch,
            since: sent,
            refused: 0,
            inside: 0,
            outside: 0,
            is_limited: false,
            names_limit,
        });
        streak.is_limited |= names_limit;
        streak.refused = streak.refused.saturating_add(1);
        let own = f64::from(streak.inside) + f64::from(streak.refused);
        let chance = (own / (own + f64::from(streak.outside))).powf(streak.refused.into());
        if !streak.is_limited
            || streak.refused < LEAST_REFUSALS
            || chance >= UNLIKELY / WARINESS.powi(self.wrong_guesses)
        {
            return None;
        }
        self.split_off = self.streak.take();
        Some(Finding::OwnLimit)
    }

    pub(in crate::gates) fn take_back_guess(&mut self) {
        (self.split_off, self.wrong_guesses) = (None, self.wrong_guesses.saturating_add(1));
    }

    pub(super) fn served(&mut self, branch: impl FnOnce() -> u64, sent: Duration) {
        if let Some(streak) = &mut self.streak {
            let is_inside = branch() == streak.branch;
            let count = if is_inside { &mut streak.inside } else { &mut streak.outside };
            *count = count.saturating_add((sent >= streak.since).into());
            streak.is_limited |= is_inside;
        }
    }
}
