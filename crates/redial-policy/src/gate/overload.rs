//! A window for a server that queues what it cannot take, and so times out and never refuses.

use super::{MEMORY, Seconds, Ticket};

/// An answer that takes this share of the timeout shows a queue. The window grows while they take less.
const SLOW: f64 = 0.5;

/// The window shrinks while answers take this share of it, before any more time out.
const NEARLY_LATE: f64 = 0.75;

/// What one answer adds to the window or takes from it, as a share of a slot. The window takes
/// several rounds to double, so the wait that it causes is seen in time.
const STEP: f64 = 0.2;

/// An answer that takes this many times what its place in the queue explains is slow for another reason.
const UNEXPLAINED: f64 = 2.0;

/// The cut is undone when unexplained slow answers outnumber the others by this many.
const DOUBTS: u32 = 6;

/// After that no cut is made for this long, since the server is slow however little it is sent.
const NO_QUEUE: Seconds = 60.0;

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
    no_queue_until: Seconds,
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
    /// The latency per request in flight, measured when the cut was made.
    wait_each: Seconds,
    /// When the first attempt after it was answered, so that the server had got rid of its backlog.
    drained: Option<Seconds>,
    doubts: u32,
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
        let took = now - ticket.at;
        if ticket.number > cut.after && ticket.at >= *cut.drained.get_or_insert(now) {
            let explained = cut.wait_each * f64::from(ticket.level.saturating_add(1));
            let is_unexplained = took > (UNEXPLAINED * explained).max(SLOW * cut.timeout);
            cut.doubts = cut.doubts.saturating_add_signed(if is_unexplained { 1 } else { -1 });
            if cut.doubts >= DOUBTS {
                (self.cut, self.no_queue_until) = (None, now + NO_QUEUE);
                return;
            }
        }
        match took / cut.timeout {
            ..SLOW => cut.window += STEP,
            SLOW..NEARLY_LATE => cut.confirmed = now,
            _ => (cut.window, cut.confirmed) = ((cut.window - STEP).max(1.0), now),
        }
    }

    /// `sent` counts all attempts so far.
    pub(super) fn timed_out(&mut self, now: Seconds, ticket: &Ticket, sent: u64) {
        // A queue answers in order. If a later attempt was answered, only this URL is hanging.
        let Some((newest, at)) = self.answered.filter(|(it, _)| it.number < ticket.number) else {
            return;
        };
        let (timeout, after) = (now - ticket.at, sent);
        match &mut self.cut {
            Some(cut) if ticket.number > cut.after => {
                (cut.window, cut.after, cut.drained) = ((cut.window / 2.0).max(1.0), after, None)
            }
            None if now < self.no_queue_until => {}
            None if ticket.level > 0 && timeout > 0.0 && at - newest.at >= SLOW * timeout => {
                let window = SLOW * f64::from(newest.level.min(ticket.level).saturating_add(1));
                let wait_each = (at - newest.at) / f64::from(newest.level.saturating_add(1));
                let (confirmed, drained, doubts) = (now, None, 0);
                self.cut =
                    Some(Cut { window, timeout, after, confirmed, wait_each, drained, doubts });
            }
            _ => {}
        }
    }

    pub(super) fn expire(&mut self, now: Seconds) {
        self.cut.take_if(|cut| now - cut.confirmed > MEMORY);
    }
}
