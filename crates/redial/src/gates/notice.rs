//! Explains why a gate is holding calls back, so that no long wait is silent.

use std::time::Duration;

use super::line::Line;
use super::table::Table;

/// A shorter wait is not worth a warning.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(5);

/// A gate gives the same reason no more often than this.
const REPEAT_AFTER: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Pause,
    Tokens,
    DeclaredRate,
    Outage,
}

impl Table {
    /// Why the calls of a line wait, and how much longer they will as far as is known. A wait for
    /// a slot needs no reason, since requests are under way.
    pub(super) fn reason(&self, now: Duration, line: &Line) -> Option<(Reason, Duration)> {
        let (account, cost) = (self.accounts.get(&line.account), line.highest_cost());
        let waits = [
            (Reason::Pause, self.pause(now, line)),
            (Reason::Tokens, line.tokens.due(cost).saturating_sub(now)),
            (Reason::DeclaredRate, account.map_or(Duration::ZERO, |it| it.rate_wait(now, cost))),
        ];
        let longest = waits.into_iter().max_by_key(|(_, wait)| *wait);
        let outage = line.gate.is_stalled().then_some((Reason::Outage, Duration::ZERO));
        longest.filter(|(_, wait)| !wait.is_zero()).or(outage)
    }

    /// A warning for the user, if a call that has `waited` at this gate is in a long wait whose
    /// reason has not been reported recently.
    pub(super) fn notice(
        &mut self,
        now: Duration,
        key: super::Key,
        waited: Duration,
    ) -> Option<String> {
        let (reason, left) = self.reason(now, self.lines.get(&key)?)?;
        let line = self.lines.get_mut(&key)?;
        let so_far = match reason {
            Reason::Outage => waited,
            _ => waited.min(now.saturating_sub(line.last_sent)),
        };
        let is_told = line.told.is_some_and(|(told, at)| told == reason && now < at + REPEAT_AFTER);
        if so_far.saturating_add(left) < LONG_WAIT || is_told {
            return None;
        }
        line.told = Some((reason, now));
        Some(reason.describe(&line.origin, left))
    }
}

impl Reason {
    pub(super) fn describe(self, origin: &str, left: Duration) -> String {
        let left =
            humantime::format_duration(Duration::from_secs(left.as_secs().saturating_add(1)));
        match self {
            Self::Pause => format!("{origin} takes no calls for {left}, so they wait"),
            Self::Tokens => format!("{origin} has too few tokens left for {left}, so calls wait"),
            Self::DeclaredRate => {
                format!("the next call to {origin} waits {left} to keep to the declared rate")
            }
            Self::Outage => {
                format!("{origin} takes no calls, so they wait while single ones try it")
            }
        }
    }
}
