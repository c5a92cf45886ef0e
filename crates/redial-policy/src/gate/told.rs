//! The limits that a server states, which are obeyed and not learnt.

use super::signal::Left;
use super::{Seconds, Signal, Ticket};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Told {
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
}

/// A quota that comes back one request at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Refill {
    since: Seconds,
    each: Seconds,
}

impl Told {
    pub(super) fn note(&mut self, now: Seconds, ticket: &Ticket, signal: &Signal) {
        if let Some(pause) = signal.pause {
            self.paused_until = self.paused_until.max(now + pause.as_secs_f64());
        }
        self.slots = signal.slots.or(self.slots);
        if let Some(Left { requests: remaining, reset, refill }) = signal.quota {
            let last = ticket.number.saturating_add(remaining);
            // Answers overtake each other, and a late one may speak of a window that has ended.
            if self.quota.is_none_or(|known| last >= known.last || remaining == 0) {
                let refill =
                    refill.map(|each| Refill { since: ticket.at, each: each.as_secs_f64() });
                self.quota = Some(Quota { last, reset: now + reset.as_secs_f64(), refill });
            }
        }
    }

    pub(super) fn own_slots(&self) -> Option<u32> {
        self.slots.map(|slots| (slots / (self.others + 1)).max(1))
    }

    /// When the server allows the attempt that follows the first `sent`.
    pub(super) fn allows_at(&self, sent: u64) -> Seconds {
        let spent = self.quota.filter(|quota| sent >= quota.last);
        let back_at = |Quota { last, reset, refill }| {
            refill.map_or(reset, |it| reset.min(it.since + it.each * (sent - last + 1) as f64))
        };
        spent.map_or(0.0, back_at).max(self.paused_until)
    }

    /// Forgets a quota whose window has ended, and tells whether it had run out.
    pub(super) fn renew(&mut self, now: Seconds, sent: u64) -> bool {
        self.quota.take_if(|quota| quota.reset <= now).is_some_and(|quota| sent >= quota.last)
    }
}
