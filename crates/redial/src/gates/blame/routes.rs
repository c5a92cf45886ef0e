//! Weighs the evidence that a long pause is for one route, and not for the whole server.
//!
//! The gate keeps the pause, but a call to another route goes as a witness. A server that had paused
//! for all could not serve that. If it does, only the routes that asked for the pause are held.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Attempt;

/// A shorter pause is cheaper to wait out than to test.
pub(super) const LONG_PAUSE: Duration = Duration::from_secs(5);

/// The pause is server-wide once this many witnesses have been refused. One may be a similar URL.
const AGREEING: usize = 2;

/// A held route is tried again after this long, like a shut gate, in case its pause was a mistake.
pub(in crate::gates) const LONGEST_HOLD: Duration = Duration::from_mins(15);

/// The most routes that are held. Evicting one only means that it is tried again early.
const MOST_HELD: usize = 1024;

#[derive(Debug, Default)]
pub(in crate::gates) struct HeldRoutes {
    inquiry: Option<Inquiry>,
    /// Until when each route is held, and when the pause that it asked for ends.
    held: BTreeMap<u64, (Duration, Duration)>,
}

/// A long pause that may or may not apply to the whole server.
#[derive(Debug)]
struct Inquiry {
    since: Duration,
    /// The routes that have been refused, and when the pause of each ends.
    routes: BTreeMap<u64, Duration>,
    /// How many of them were tried after the first refusal. Those already in flight may be its neighbours.
    tested: usize,
    /// Whether the server has said, or routes have agreed, that the pause is for all.
    is_settled: bool,
}

impl HeldRoutes {
    /// Notes a refusal, and returns whether the reach of a pause is still unknown.
    pub(in crate::gates) fn refused(&mut self, now: Duration, attempt: &Attempt<'_>) -> bool {
        let (sent, pause) = (attempt.sent, attempt.signal.pause().unwrap_or_default());
        self.inquiry.take_if(|it| it.has_ended(now));
        if pause > LONG_PAUSE && self.inquiry.is_none() {
            self.inquiry =
                Some(Inquiry { since: now, routes: BTreeMap::new(), tested: 0, is_settled: false });
        }
        let Some(inquiry) = self.inquiry.as_mut().filter(|it| !it.is_settled) else { return false };
        let is_new =
            inquiry.routes.insert(attempt.route.itself(), now.saturating_add(pause)).is_none();
        inquiry.tested += usize::from(is_new && sent >= inquiry.since && inquiry.routes.len() > 1);
        inquiry.is_settled = attempt.is_explained || inquiry.tested >= AGREEING;
        !inquiry.is_settled
    }

    /// Notes that an attempt was served, and returns whether that lifts the pause.
    pub(in crate::gates) fn served(&mut self, now: Duration, attempt: &Attempt<'_>) -> bool {
        let ended = self.inquiry.take_if(|it| attempt.sent >= it.since);
        let Some(mut inquiry) = ended.filter(|it| !it.is_settled && !it.has_ended(now)) else {
            return false;
        };
        inquiry.routes.remove(&attempt.route.itself());
        self.held.retain(|_, (until, _)| *until > now);
        for (route, ends) in inquiry.routes {
            if self.held.len() >= MOST_HELD {
                self.held.pop_first();
            }
            self.held.insert(route, (ends.min(now + LONGEST_HOLD), ends));
        }
        true
    }

    pub(super) fn is_in_doubt(&self, now: Duration) -> bool {
        self.inquiry.as_ref().is_some_and(|it| !it.is_settled && !it.has_ended(now))
    }

    /// Whether a call to this route would test a pause that is in doubt.
    pub(in crate::gates) fn is_tested_by(&self, now: Duration, route: u64) -> bool {
        self.is_in_doubt(now) && self.inquiry.iter().all(|it| !it.routes.contains_key(&route))
    }

    /// The time left of a route's own pause. The route's hash is computed only if needed.
    pub(in crate::gates) fn pause(&self, now: Duration, route: impl FnOnce() -> u64) -> Duration {
        let held = (!self.held.is_empty()).then(|| self.held.get(&route())).flatten();
        held.filter(|(until, _)| *until > now).map_or(Duration::ZERO, |(_, ends)| *ends - now)
    }
}

impl Inquiry {
    fn has_ended(&self, now: Duration) -> bool {
        self.routes.values().all(|ends| *ends <= now)
    }
}
