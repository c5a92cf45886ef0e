//! Learns a limit that the server does not state.
//!
//! Time is cut into cycles. A cycle ends with a *setback*, which lasts from a refusal until the
//! server accepts an attempt again. What the server accepted in one cycle sets the limits of the
//! next, so a burst of refusals is one event however large it is.

use super::cycle::{Cycle, Setback, Tally};
use super::pace::{FINEST_GAP, Pace};
use super::scatter::Scatter;
use super::signal::Answer;
use super::slots::Slots;
use super::{Rank, Seconds, Signal, Ticket};

/// The gap with which calls are let go when the server is back and has shown no limit.
const RELEASE_GAP: Seconds = 0.008;

/// A refusal within this time is believed outright. A later one, such as a gateway's timeout, at most
/// doubles the estimate of the round trip.
const USUAL_ROUND_TRIP: Seconds = 0.5;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Learner {
    pub(super) slots: Option<Slots>,
    pub(super) pace: Option<Pace>,
    pub(super) setback: Option<Setback>,
    /// When the last long stall ended.
    pub(super) reopened: Option<Seconds>,
    pub(super) cycle: Cycle,
    pub(super) scatter: Scatter,
    /// How long a refusal takes to come back.
    pub(super) round_trip: Seconds,
    /// A geometric mean, which a quiet spell does not swell.
    pub(super) recent_gap: Seconds,
    pub(super) last_level: u32,
    pub(super) had_outage: bool,
    /// The first attempts refused since one that was sent later was accepted, and the last of them.
    pub(super) fresh_refusals: (u32, u64),
}

impl Learner {
    /// How long an attempt must go unrefused to count as accepted, long before its answer is in.
    pub(super) fn patience(&self) -> Seconds {
        1.5 * self.round_trip + 0.004
    }

    /// The attempts whose acceptance will change something, and when each counts as accepted.
    pub(super) fn awaited(&self) -> impl Iterator<Item = (Ticket, Seconds)> + use<> {
        let (witness, patience) = (self.setback.and_then(|it| it.witness), self.patience());
        let probe = self.slots.and_then(|slots| slots.probe);
        witness.into_iter().chain(probe).map(move |ticket| (ticket, ticket.at + patience))
    }

    pub(super) fn gap(&self) -> Seconds {
        match (self.setback, self.pace) {
            (Some(setback), _) => setback.gap * 1.1,
            (None, pace) => pace.map_or(0.0, |pace| pace.gap),
        }
    }

    /// `elapsed` is the time since the attempt before.
    pub(super) fn sent(&mut self, ticket: &Ticket, elapsed: Seconds) {
        let (mean, newest) = (self.recent_gap.max(FINEST_GAP), elapsed.max(FINEST_GAP));
        self.recent_gap = mean * (newest / mean).sqrt().sqrt();
        if let Some(slots) = &mut self.slots {
            slots.sent(ticket);
        }
        if let Some(setback) = &mut self.setback {
            setback.witness.get_or_insert(*ticket);
            setback.last_sent = ticket.at;
            return;
        }
        // Time in which nobody wanted to send says nothing of the server.
        self.cycle.time += match (self.slots, self.pace) {
            (Some(_), _) if ticket.level > 0 => elapsed,
            (_, Some(pace)) => elapsed.min(2.0 * pace.gap + 0.001),
            _ => 0.0,
        };
        if let Some(pace) = &mut self.pace {
            pace.advance(elapsed);
        }
        self.pace.take_if(|pace| pace.gap * 100.0 < self.recent_gap.max(0.001));
    }

    /// How long a bare stall is believed in. A few URLs that always fail look like an outage too.
    pub(super) fn credence(&self) -> Seconds {
        2.0 * f64::from(self.fresh_refusals.0).powi(2)
    }

    pub(super) fn accepted(&mut self, ticket: &Ticket) {
        if ticket.number > self.fresh_refusals.1 {
            self.fresh_refusals.0 = 0;
        }
        if let Some(slots) = &mut self.slots {
            slots.accepted(ticket);
        }
        if let Some(setback) = self.setback.take_if(|it| it.witness == Some(*ticket)) {
            self.end_cycle(&setback, ticket);
        }
    }

    /// `others` counts the attempts that are still out.
    pub(super) fn refused(&mut self, now: Seconds, ticket: &Ticket, signal: &Signal, others: u32) {
        let sample = (now - ticket.at).clamp(0.0, (3.0 * self.round_trip).max(USUAL_ROUND_TRIP));
        let surprise = sample - self.round_trip;
        self.round_trip += surprise * if surprise > 0.0 { 0.5 } else { 0.1 };
        if ticket.number <= self.cycle.after {
            return;
        }
        self.cycle.refused += 1;
        if ticket.rank == Rank::First {
            self.fresh_refusals = (self.fresh_refusals.0.saturating_add(1), ticket.number);
        }
        let pause = signal.pause.unwrap_or_default().as_secs_f64();
        if self.slots.as_mut().is_some_and(|slots| slots.refused(ticket, pause)) {
            return;
        }
        // A call that was refused before may be asking for something that is always refused.
        let telling = ticket.rank == Rank::First || self.scatter.follows(ticket.number);
        if telling || self.setback.is_some() {
            self.scatter.note(ticket.number);
        }
        let stated = signal.answer == Answer::Limited;
        if self.setback.is_none() && !stated && !self.scatter.is_dense() {
            return;
        }

        let paced =
            self.pace.map(|it| it.gap).filter(|it| (0.25..4.0).contains(&(it / self.recent_gap)));
        let setback =
            self.setback.get_or_insert(Setback::new(now, paced.unwrap_or(self.recent_gap)));
        setback.witness.take_if(|witness| witness == ticket);
        setback.last_refusal = now;
        setback.level = others.min(ticket.level);
        setback.stalled |= pause > 0.0 || self.scatter.is_run();
        setback.stated |= stated;
        setback.pause = setback.pause.max(pause);
    }

    fn end_cycle(&mut self, setback: &Setback, witness: &Ticket) {
        let round_time = 2.0 * self.patience();
        let tally = self.cycle.restart(setback, witness, round_time);
        let long = setback.stalled && witness.at - setback.since > 0.2;
        self.reopened = long.then_some(witness.at);
        self.scatter.forgive();

        // The server took one as soon as it had fewer, which is the mark of a limit on slots.
        let same_level = std::mem::replace(&mut self.last_level, setback.level) == setback.level;
        let suspected =
            same_level || (setback.stalled && (setback.pause == 0.0 || self.pace.is_none()));
        let freed = suspected && witness.level < setback.level;
        self.slots = freed.then(|| Slots::after(self.slots, setback, witness));

        let outage = long && !setback.stated && !freed && self.pace.is_none();
        let first_outage = outage
            && witness.at - setback.since > 1.0
            && !std::mem::replace(&mut self.had_outage, true);
        self.pace = match tally {
            Some(tally) if !first_outage => self.pace_after(setback, tally, round_time),
            _ => {
                let gap = self.pace.map_or(RELEASE_GAP, |_| setback.gap * 1.1);
                Some(Pace::new(gap, round_time))
            }
        };
        self.recent_gap = self.pace.map_or(self.recent_gap, |pace| pace.gap);
    }

    fn pace_after(&mut self, setback: &Setback, tally: Tally, round_time: Seconds) -> Option<Pace> {
        if self.scatter.is_beyond_help(setback.pause == 0.0, &tally) {
            self.slots = None;
            return None;
        }
        Some(Pace::after(setback, &tally, round_time))
    }
}
