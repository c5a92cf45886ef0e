//! What happened from the end of one recovery to the end of the next.

use crate::gate::recovery::Recovery;
use crate::gate::{BRIEF, Seconds, TICK, Ticket};

/// A cycle with fewer accepted attempts is weak evidence: it may show only chance, or another client.
pub(super) const FEW: f64 = 12.0;

/// A fall to below this share of a known rate is more likely another client's doing than a new limit.
pub(super) const DEEPEST_FALL: f64 = 0.6;

/// For each doubling of their age, half as many attempts are remembered. It starts with this many.
const MARKS: u64 = 8;

/// A burst is taken to be spread over this long.
const MOMENT: Seconds = 0.015;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::gate) struct Cycle {
    /// The number of the last attempt before it.
    pub(in crate::gate) after: u64,
    /// When the last attempt went that still had the pace from before the cut.
    cut_at: Option<Seconds>,
    /// The attempts that were refused, or whose answer said nothing of the limit.
    pub(in crate::gate) refused: u64,
    /// How long calls were being sent or held, before the recovery.
    pub(in crate::gate) time: Seconds,
    /// The most others that were in flight beside an attempt that was served.
    pub(super) highest_level: u32,
    /// When some of its attempts went, and their numbers.
    pub(super) marks: Vec<(Seconds, u64)>,
}

/// What a finished cycle shows.
pub(in crate::gate) struct Review {
    pub(super) recovery: Recovery,
    pub(super) was_down: bool,
    /// The attempt that ended the recovery, and the time in which a refusal would have been back.
    pub(super) probe: Ticket,
    pub(super) patience: Seconds,
    pub(super) accepted: f64,
    pub(super) highest_level: u32,
    /// How long it was busy, its recovery included.
    pub(super) time: Seconds,
    /// About how long the server refused.
    pub(super) length: Seconds,
    pub(super) load: Load,
    /// The stretch that was busiest if the recovery is counted in.
    pub(super) busiest: (Seconds, f64),
}

/// Stretches of time that end with a refusal, and how many attempts were accepted in each.
pub(super) struct Load(pub(super) Vec<(Seconds, f64)>);

impl Cycle {
    /// The number of its first attempt.
    fn first(&self) -> u64 {
        self.after.saturating_add(1)
    }

    pub(super) fn mark(&mut self, ticket: &Ticket) {
        let first = self.first();
        let spacing = |number: u64| number.saturating_sub(first).trailing_zeros();
        let age = |number: u64| ticket.number.saturating_sub(number);
        self.marks.retain(|&(_, number)| age(number).unbounded_shr(spacing(number)) < MARKS);
        self.marks.push((ticket.at, ticket.number));
    }

    pub(in crate::gate) fn served(&mut self, ticket: &Ticket) {
        if ticket.number > self.after {
            self.highest_level = self.highest_level.max(ticket.level);
        }
    }

    /// Counts an attempt that was not accepted, and returns whether it is of this cycle.
    pub(in crate::gate) fn discount(&mut self, ticket: &Ticket) -> bool {
        self.refused = self.refused.saturating_add((ticket.number > self.after).into());
        ticket.number > self.after
    }

    /// Whether an attempt followed the probe before that was known to be accepted.
    pub(in crate::gate) fn went_before_cut(&self, ticket: &Ticket) -> bool {
        ticket.number > self.first() && self.cut_at.is_some_and(|cut| ticket.at <= cut)
    }

    pub(super) fn load(&self, refused: &Ticket) -> Load {
        let before = self.marks.iter().filter(|(_, number)| *number < refused.number);
        let stretch = |(at, number): &(Seconds, u64)| {
            ((refused.at - at).max(0.0), (refused.number - number) as f64)
        };
        Load(before.map(stretch).collect())
    }

    /// Ends this cycle just before the `probe`, which starts the next.
    pub(in crate::gate) fn restart(
        &mut self,
        recovery: Recovery,
        was_down: bool,
        probe: Ticket,
        patience: Seconds,
        expected: Seconds,
    ) -> Review {
        let length = recovery.length(&probe, was_down, expected, patience).max(TICK);
        let after = probe.number.saturating_sub(1);
        let accepted = after.saturating_sub(self.after.saturating_add(self.refused)) as f64;
        let load = self.load(&recovery.first);
        // Some attempts that were on their way when the first was refused may have been accepted.
        let before = recovery.first.number.saturating_sub(self.first()) as f64;
        let (busy, count) = load.busiest(length);
        let busiest = (busy, (count + (accepted - before).max(0.0)).max(1.0));
        let (time, highest_level) = (self.time + length, self.highest_level);
        let cut = recovery.last_sent;
        *self = Self { after, cut_at: Some(cut), time: cut - probe.at, ..Self::default() };
        self.mark(&probe);
        Review {
            recovery,
            was_down,
            probe,
            patience,
            accepted,
            highest_level,
            time,
            length,
            load,
            busiest,
        }
    }
}

impl Review {
    pub(super) fn is_weak(&self) -> bool {
        self.accepted < FEW
    }

    /// Whether another client may have left it this `rate`, where it had a `known` one. That client
    /// may leave at any moment, so the pace must come back quickly.
    pub(super) fn is_crowded_out(&self, rate: f64, known: f64) -> bool {
        self.is_weak() && rate < DEEPEST_FALL * known
    }

    pub(super) fn is_outage(&self) -> bool {
        self.was_down && self.length > BRIEF
    }

    pub(super) fn is_stop(&self) -> bool {
        self.recovery.pause > 0.0 || (self.is_outage() && !self.is_weak())
    }
}

impl Load {
    /// The gap between attempts at the highest rate that it kept up for more than a moment.
    pub(super) fn peak_gap(&self) -> Seconds {
        let (time, count) = self.busiest(MOMENT);
        if count > 0.0 { (time + MOMENT) / count } else { 0.0 }
    }

    /// The stretch that has the highest rate, with this `pause` added.
    fn busiest(&self, pause: Seconds) -> (Seconds, f64) {
        let rate = |(time, count): &(Seconds, f64)| count / (time + pause);
        self.0.iter().copied().max_by(|a, b| rate(a).total_cmp(&rate(b))).unwrap_or_default()
    }
}
