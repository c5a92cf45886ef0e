//! A window for a server that queues what it cannot take, and so answers late and never refuses.
//!
//! By Little's law, the requests in flight are the rate of answers times the time that each takes:
//!
//! ```text
//! window = the best rate of answers * max(PATIENCE * timeout, QUEUED * the quickest answer)
//! ```

use super::{MEMORY, Seconds, Ticket};

/// Answers are kept to this share of the timeout, which leaves room for a slow one.
const PATIENCE: f64 = 0.6;

/// An answer that takes this many times as long as the quickest has been in a queue. The window
/// always allows that much, so a server that is merely slow keeps its concurrency.
const QUEUED: f64 = 2.0;

/// A server is taken to work on abandoned requests for at most this many timeouts.
const BACKLOG: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Overload {
    /// The newest attempt that has been answered, or the last that was sent before a cut.
    newest: u64,
    /// The time that the quickest answer took.
    quickest: Option<Seconds>,
    /// The most answers a second so far.
    rate: f64,
    /// Since when answers are being counted for that rate, and how many have come.
    sample: Option<(Seconds, f64)>,
    /// How long an answer may take, once there has been a queue.
    longest: Option<Seconds>,
    /// Until when the server is busy with requests that have timed out.
    pub(super) busy_until: Seconds,
    last_end: Seconds,
}

impl Overload {
    pub(super) fn window(&self) -> Option<u32> {
        self.longest.map(|longest| ((self.rate * longest) as u32).max(1))
    }

    pub(super) fn answered(&mut self, now: Seconds, ticket: &Ticket, timeout: Seconds) {
        let (took, in_flight) = ((now - ticket.at).max(1e-6), f64::from(ticket.level) + 1.0);
        let quickest = self.quickest.map_or(took, |quickest| quickest.min(took));
        self.quickest = Some(quickest);
        self.last_end = now;
        let (since, count) = self.sample.get_or_insert((ticket.at, 0.0));
        *count += 1.0;
        if now - *since >= took / QUEUED {
            self.rate = self.rate.max(*count / (now - *since));
            self.sample = Some((now, 0.0));
        }
        // A queue answers in order, so an attempt that has been overtaken says nothing of one.
        if ticket.number <= self.newest {
            return;
        }
        self.newest = ticket.number;
        if in_flight > QUEUED && (QUEUED..=in_flight).contains(&(took / quickest)) {
            let longest = (PATIENCE * timeout).max(QUEUED * quickest);
            self.longest = Some(self.longest.map_or(longest, |known| known.min(longest)));
        }
    }

    /// `sent` counts all attempts so far.
    pub(super) fn timed_out(&mut self, now: Seconds, ticket: &Ticket, sent: u64) {
        let is_within = self.window().is_some_and(|window| ticket.level < window);
        let (took, in_flight) = ((now - ticket.at).max(1e-6), f64::from(ticket.level) + 1.0);
        self.last_end = now;
        if let Some(longest) = self.longest.filter(|_| ticket.number > self.newest) {
            if is_within {
                self.rate = in_flight / took;
                self.newest = sent;
            }
            let drained = ticket.at + (in_flight / self.rate).min(BACKLOG * took);
            self.busy_until = self.busy_until.max(drained - longest);
        }
    }

    pub(super) fn expire(&mut self, now: Seconds) {
        if now - self.last_end.max(self.busy_until) > MEMORY + 2.0 * self.longest.unwrap_or(0.0) {
            *self = Self::default();
        }
    }
}
