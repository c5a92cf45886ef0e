//! What happened between one setback and the end of the next.

use super::{Seconds, Ticket};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cycle {
    /// The number of the last attempt before it.
    pub(super) after: u64,
    pub(super) refused: u64,
    /// How long calls were being sent or held, before the setback.
    pub(super) time: Seconds,
}

/// The time from a refusal until the server accepts an attempt again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Setback {
    pub(super) since: Seconds,
    pub(super) last_refusal: Seconds,
    pub(super) last_sent: Seconds,
    /// The gap between attempts at which the refusals began.
    pub(super) gap: Seconds,
    /// How many others the server had when it last refused one.
    pub(super) level: u32,
    /// The server takes nothing, so only single probes are sent.
    pub(super) stalled: bool,
    /// The server said that it has a limit.
    pub(super) stated: bool,
    /// The longest wait that it asked for.
    pub(super) pause: Seconds,
    /// The attempt whose acceptance ends the setback.
    pub(super) witness: Option<Ticket>,
}

/// A finished cycle in which the server accepted something.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tally {
    pub(super) accepted: f64,
    pub(super) refused: f64,
    /// The mean time between accepted attempts.
    pub(super) gap: Seconds,
}

impl Setback {
    pub(super) fn new(since: Seconds, gap: Seconds) -> Self {
        Self { since, gap, ..Self::default() }
    }
}

impl Cycle {
    /// Ends this cycle just before `witness`, which starts the next.
    pub(super) fn restart(
        &mut self,
        setback: &Setback,
        witness: &Ticket,
        grace: Seconds,
    ) -> Option<Tally> {
        let next =
            Self { after: witness.number - 1, refused: 0, time: setback.last_sent - witness.at };
        let Self { after, refused, time } = std::mem::replace(self, next);
        let accepted = next.after.saturating_sub(after + refused) as f64;

        // If every call was asleep, the server may have been back long before the witness went.
        let refusing = setback.last_refusal - setback.since;
        let unseen = (2.0 * setback.gap).max(refusing).max(setback.pause).max(grace);
        let unseen = (witness.at - setback.last_refusal).clamp(0.0, unseen);
        // Between two probes, it was back halfway on average.
        let probed = setback.stalled && setback.pause == 0.0;
        let time = time + refusing.max(0.0) + if probed { unseen / 2.0 } else { unseen };
        (accepted > 0.0).then(|| Tally { accepted, refused: refused as f64, gap: time / accepted })
    }
}
