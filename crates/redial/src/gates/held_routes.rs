//! Finds out whether a long pause is for one route, or for the whole server.
//!
//! The gate keeps the pause. But until other routes agree, one call to another route goes as a test.
//! If that is served, the gate's pause is lifted, and only the routes that asked for it are held.

use std::collections::BTreeMap;
use std::time::Duration;

/// A shorter pause is cheaper to sit out than to test.
pub(super) const LONG_PAUSE: Duration = Duration::from_secs(5);

/// So many routes that are refused in a row speak for the server. Two may be neighbours in a list.
const AGREEING: usize = 3;

/// A route is tried again after this long, as a gate that is shut is, in case its pause was a mistake.
pub(super) const LONGEST_HOLD: Duration = Duration::from_mins(15);

/// The most routes that are held. One that is crowded out is only asked again.
const MOST_HELD: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct HeldRoutes {
    inquiry: Option<Inquiry>,
    /// Until when each route is held, and when the pause that it asked for ends.
    held: BTreeMap<u64, (Duration, Duration)>,
}

/// A long pause whose reach is being found out.
#[derive(Debug)]
struct Inquiry {
    since: Duration,
    /// The routes that have been refused, and when the pause of each ends.
    routes: BTreeMap<u64, Duration>,
    /// Whether the server has said, or routes have agreed, that the pause is for all.
    is_settled: bool,
}

impl HeldRoutes {
    /// Notes a refusal, which `covers_all` if it says so. Returns whether its reach is in doubt.
    pub(super) fn refused(
        &mut self,
        now: Duration,
        route: u64,
        pause: Duration,
        covers_all: bool,
    ) -> bool {
        self.inquiry.take_if(|it| it.has_ended(now));
        if pause > LONG_PAUSE && self.inquiry.is_none() {
            self.inquiry = Some(Inquiry { since: now, routes: BTreeMap::new(), is_settled: false });
        }
        let Some(inquiry) = self.inquiry.as_mut().filter(|it| !it.is_settled) else { return false };
        inquiry.routes.insert(route, now.saturating_add(pause));
        inquiry.is_settled = covers_all || inquiry.routes.len() >= AGREEING;
        !inquiry.is_settled
    }

    /// Notes that an attempt which went at `sent` was served. Returns whether that lifts the pause.
    pub(super) fn served(
        &mut self,
        now: Duration,
        sent: Duration,
        route: impl FnOnce() -> u64,
    ) -> bool {
        let ended = self.inquiry.take_if(|it| sent >= it.since);
        let Some(mut inquiry) = ended.filter(|it| !it.is_settled && !it.has_ended(now)) else {
            return false;
        };
        inquiry.routes.remove(&route());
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
    pub(super) fn is_tested_by(&self, now: Duration, route: u64) -> bool {
        self.is_in_doubt(now) && self.inquiry.iter().all(|it| !it.routes.contains_key(&route))
    }

    /// How much longer a route has asked to be left alone. Its hash is worked out only if needed.
    pub(super) fn pause(&self, now: Duration, route: impl FnOnce() -> u64) -> Duration {
        let held = (!self.held.is_empty()).then(|| self.held.get(&route())).flatten();
        held.filter(|(until, _)| *until > now).map_or(Duration::ZERO, |(_, ends)| *ends - now)
    }
}

impl Inquiry {
    fn has_ended(&self, now: Duration) -> bool {
        self.routes.values().all(|ends| *ends <= now)
    }
}
