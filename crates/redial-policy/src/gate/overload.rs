//! A window for a server that queues what it cannot take, and so times out and never refuses.

use super::{MEMORY, Seconds, Ticket};

/// An answer that takes this share of the timeout shows a queue. The window grows while they take less.
const SLOW: f64 = 0.5;

/// The window shrinks while answers take this share of it, before any more time out.
const NEARLY_LATE: f64 = 0.75;

/// What one answer adds to the window or takes from it, as a share of a slot. The window takes
/// several rounds to double, so the wait that it causes is seen in time.
const STEP: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub(super) struct Overload {
    /// The newest attempt that was answered, and when.
    pub(super) answered: Option<(Ticket, Seconds)>,
    cut: Option<Cut>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
struct Cut {
    window: f64,
    timeout: Seconds,
    /// The last attempt that was sent before it, whose timeout is no news.
    after: u64,
    /// When the server last showed a queue.
    confirmed: Seconds,
}

impl Overload {
    pub(super) fn window(&self) -> Option<u32> {
        self.cut.map(|cut| (cut.window as u32).max(1))
    }

    pub(super) fn answered(&mut self, now: Seconds, ticket: &Ticket) {
        if self.answered.is_none_or(|(newest, _)| newest.number < ticket.number) {
            self.answered = Some((*ticket, now));
        }
        let Some(cut) = &mut self.cut else { return };
        match (now - ticket.at) / cut.timeout {
            ..SLOW => cut.window += STEP,
            SLOW..NEARLY_LATE => cut.confirmed = now,
            _ => (cut.window, cut.confirmed) = ((cut.window - STEP).max(1.0), now),
        }
    }

    /// `sent` counts all attempts so far.
    pub(super) fn timed_out(&mut self, now: Seconds, ticket: &Ticket, sent: u64) {
        // In a queue nothing is overtaken, so then it is this URL that hangs.
        let Some((newest, at)) = self.answered.filter(|(it, _)| it.number < ticket.number) else {
            return;
        };
        let (timeout, after) = (now - ticket.at, sent);
        match &mut self.cut {
            Some(cut) if ticket.number > cut.after => {
                (cut.window, cut.after) = ((cut.window / 2.0).max(1.0), after)
            }
            None if ticket.level > 0 && timeout > 0.0 && at - newest.at >= SLOW * timeout => {
                let window = SLOW * f64::from(newest.level.min(ticket.level).saturating_add(1));
                self.cut = Some(Cut { window, timeout, after, confirmed: now });
            }
            _ => {}
        }
    }

    pub(super) fn expire(&mut self, now: Seconds) {
        self.cut.take_if(|cut| now - cut.confirmed > MEMORY);
    }
}
