//! The limits that a server states, which are obeyed and not learnt.

use std::time::Duration;

use super::signal::{Answer, Left};
use super::{Seconds, Signal, Ticket};

/// In a longer window, a second that is lost to rounding hardly counts.
const SHORT_WINDOW: Seconds = 11.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Limits {
    pub(super) paused_until: Seconds,
    pub(super) slots: Option<u32>,
    pub(super) quota: Option<Quota>,
    /// How many other gates use the same slots, unseen by this one.
    pub(super) others: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Quota {
    /// The number of the last attempt that it covers.
    pub(super) last: u64,
    pub(super) reset: Seconds,
    pub(super) refill: Option<Refill>,
    /// What the next window will allow, and the longest that this one was seen to last.
    pub(super) window: Option<(u64, Seconds)>,
    /// Whether it is predicted from the previous window, and no response has confirmed it yet.
    pub(super) is_expected: bool,
    /// When the window may have ended already, if its reset was rounded up. The last request is kept
    /// until then: it either opens the next window, or still fits into this one.
    pub(super) early_end: Option<Seconds>,
}

/// A quota that comes back one request at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Refill {
    pub(super) since: Seconds,
    pub(super) each: Seconds,
}

impl Limits {
    /// `is_newest` tells that no other attempt has been sent since this one. `ended` counts those
    /// that the server has certainly seen: this one, and all that are no longer in flight.
    pub(super) fn note(
        &mut self,
        now: Seconds,
        ticket: &Ticket,
        signal: &Signal,
        is_newest: bool,
        ended: u64,
    ) {
        // A lone attempt was accepted in spite of a pause or a spent quota, so those are over.
        if signal.answer == Answer::Accepted && is_newest && ticket.level == 0 {
            self.paused_until = self.paused_until.min(now);
            self.quota.take_if(|quota| ticket.number > quota.last);
        }
        if let Some(pause) = signal.pause {
            self.paused_until = self.paused_until.max(now + pause.as_secs_f64());
        }
        self.slots = signal.slots.or(self.slots);
        match signal.quota {
            Some(left @ Left { refill: Some(each), .. }) => {
                self.note_bucket(now, ticket, left, each)
            }
            Some(left) => {
                let has_ended = |it: &mut Quota| it.early_end.is_some_and(|end| ticket.at >= end);
                if ticket.number == self.quota.map_or(0, |it| it.last) && left.requests > 0 {
                    self.quota.take_if(has_ended);
                }
                self.note_window(now, left, ended)
            }
            None if signal.answer == Answer::Accepted => {
                _ = self.quota.take_if(|it| it.is_expected)
            }
            None => {}
        }
    }

    fn note_bucket(&mut self, now: Seconds, ticket: &Ticket, left: Left, each: Duration) {
        let last = ticket.number.saturating_add(left.requests);
        if self.quota.is_none_or(|known| last >= known.last || left.requests == 0) {
            let refill = Some(Refill { since: ticket.at, each: each.as_secs_f64() });
            self.quota = Some(Quota {
                last,
                reset: now + left.reset.as_secs_f64(),
                refill,
                ..Quota::default()
            });
        }
    }

    /// Responses arrive out of order, so the server may not yet have counted any request in
    /// flight. The safe estimate is the lowest remainder reported, minus all unanswered requests.
    fn note_window(&mut self, now: Seconds, left: Left, ended: u64) {
        let (last, length) = (ended.saturating_add(left.requests), left.reset.as_secs_f64());
        let (most, longest) = self.quota.and_then(|known| known.window).unwrap_or_default();
        let limit = left.limit.unwrap_or(most.max(left.requests.saturating_add(1)));
        let stated = Quota {
            last,
            reset: now + length,
            window: Some((limit, longest.max(length))),
            early_end: match self.quota.filter(|known| !known.is_expected) {
                Some(known) => known.early_end,
                None => (left.is_rounded && length <= SHORT_WINDOW).then_some(now + length - 1.0),
            },
            ..Quota::default()
        };
        self.quota = Some(match self.quota.filter(|known| !known.is_expected) {
            // A stale response: an earlier one reported less remaining, and already counted this
            // request.
            Some(known) if last > known.last.saturating_add(1) => {
                Quota { last: known.last + 1, reset: known.reset, ..stated }
            }
            // Resets are rounded up, so the earliest of those within a second is nearest the truth.
            Some(known) if (0.0..1.0).contains(&(stated.reset - known.reset)) => {
                Quota { reset: known.reset, ..stated }
            }
            _ => stated,
        });
    }

    /// Whether the server counts down a window of requests.
    pub(super) fn has_window(&self) -> bool {
        self.quota.is_some_and(|quota| quota.window.is_some())
    }

    pub(super) fn own_slots(&self) -> Option<u32> {
        self.slots.map(|slots| (slots / (self.others + 1)).max(1))
    }

    /// When the server allows the attempt that follows the first `sent`.
    pub(super) fn allows_at(&self, sent: u64) -> Seconds {
        let spent = self.quota.filter(|quota| sent >= quota.last);
        let back_at = |Quota { last, reset, refill, .. }| {
            refill.map_or(reset, |it| reset.min(it.since + it.each * (sent - last + 1) as f64))
        };
        spent.map_or(0.0, back_at).max(self.paused_until)
    }

    /// Until when the attempt that follows the first `sent` is kept back to find a window's end.
    pub(super) fn keeps_until(&self, sent: u64) -> Seconds {
        self.quota.filter(|it| sent + 1 == it.last).and_then(|it| it.early_end).unwrap_or(0.0)
    }

    /// Starts the next window once a quota's has ended, and tells whether it had run out.
    pub(super) fn renew(&mut self, now: Seconds, sent: u64, in_flight: u32) -> bool {
        let Some(ended) = self.quota.take_if(|quota| quota.reset <= now) else { return false };
        self.quota =
            ended.window.filter(|_| !ended.is_expected || in_flight == 0).map(|(limit, length)| {
                Quota {
                    last: sent.saturating_sub(in_flight.into()).saturating_add(limit.max(1)),
                    reset: now + length,
                    is_expected: true,
                    early_end: None,
                    ..ended
                }
            });
        sent >= ended.last
    }
}
