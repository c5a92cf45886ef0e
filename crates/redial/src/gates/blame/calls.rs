//! Weighs the evidence that a refusal is its call's own.
//!
//! A *lone* refusal, with none just before or after it, meets a good call as often as attempts are
//! being refused. So the chance of a call's lone refusals is a power of that share. A block of bad
//! URLs is refused together, as at a limit. But a limit cannot tell a retry from a new call, so the
//! refused calls are all suspect once only new ones are served.

use std::time::Duration;

/// The weight of one attempt in the running share of refusals, and so the least that is believed of it.
const SHARE_GAIN: f64 = 0.04;

/// So many refusals in a row make the next no surprise. So many refused retries in a row, each with
/// a new call served after it, are no accident.
const RUN: i8 = 3;

/// Where this share of all attempts is refused, no refusal is a surprise either.
const MOST_REFUSED: f64 = 0.5;

/// Below this chance a call's refusals no longer count as the server's habit.
const SINGLED_OUT: f64 = 0.25;

/// Below this chance a call's refusals no longer hold others. Two lone ones are enough.
const UNLIKELY: f64 = 0.008;

/// Below this chance they are no longer forgiven. It is about the share of good calls that are lost.
const IMPLAUSIBLE: f64 = 0.000_05;

/// What the calls of one gate have met.
#[derive(Debug, Default)]
pub(in crate::gates) struct Calls {
    sent: u64,
    share: f64,
    /// The number of the last first attempt that was refused.
    last_new: Option<u64>,
    /// The refusals that have spoken against the server since it last served a call.
    run: i8,
    last_served: Option<Duration>,
    /// How many attempts had gone when a retry was refused, unless a later new call has been served.
    retry_refused: Option<u64>,
    /// How often in a row a retry was refused and then a new call served. A retry that is served
    /// sets it below zero, since a server that refuses good calls has many chances at such a run.
    contrast: i8,
    has_served_retry: bool,
    /// Whether the next probe is a retry. Probes have the best chance, and are usually new calls.
    pub(super) is_retrys_turn: bool,
}

/// What one call has met.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::gates) struct Record {
    /// When it was first refused, and the chance of all its refusals.
    refused: Option<(Duration, f64)>,
    last_refused: Duration,
    /// Whether another call was served between its last two refusals.
    pub(in crate::gates) is_overtaken: bool,
    /// How many of its refusals the gate may have provoked.
    pub(in crate::gates) provoked: u32,
}

/// How sure it is that a refusal is its call's own.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Suspicion {
    None,
    /// It is the call's first, but the last such ones were their calls' own.
    Likely,
    Shown,
}

impl Record {
    fn is_below(&self, chance: f64) -> bool {
        self.refused.is_some_and(|(_, own)| own < chance)
    }

    /// Whether one more lone refusal may put it at fault.
    pub(in crate::gates) fn is_doubted(&self) -> bool {
        self.is_below(UNLIKELY)
    }

    pub(in crate::gates) fn is_at_fault(&self) -> bool {
        self.is_below(IMPLAUSIBLE)
    }
}

impl Calls {
    /// Gives an attempt its number.
    pub(in crate::gates) fn sent(&mut self) -> u64 {
        self.sent += 1;
        // Strict turns could keep in step with the server's limit.
        self.is_retrys_turn = (1..RUN).contains(&self.contrast) && fastrand::bool();
        self.sent
    }

    pub(super) fn served(&mut self, now: Duration, number: u64, call: &Record) {
        (self.run, self.last_served) = (0, Some(now));
        self.share *= 1.0 - SHARE_GAIN;
        if call.refused.is_some() {
            (self.contrast, self.retry_refused, self.has_served_retry) = (-RUN, None, true);
        } else if self.retry_refused.take_if(|sent| number > *sent).is_some() {
            self.contrast = self.contrast.saturating_add(1);
        }
    }

    /// Weighs the refusal of the attempt with this `number`.
    pub(super) fn refused(&mut self, now: Duration, number: u64, call: &mut Record) -> Suspicion {
        let (is_first, has_served) = (call.refused.is_none(), self.has_served_beside(call));
        let has_neighbour = self.last_new.is_some_and(|it| it.abs_diff(number) == 1);
        let is_usual = self.run >= RUN || self.share >= MOST_REFUSED;
        let is_lone = !has_neighbour && !is_usual && (is_first || has_served);
        call.is_overtaken = self.has_served_since(std::mem::replace(&mut call.last_refused, now));
        let is_one_of_bad = self.contrast >= RUN && !is_first && call.is_overtaken;
        // A server that refuses good calls may do so in streaks, so each further refusal says less.
        let may_be_streak = self.has_served_retry && call.is_doubted();
        let (_, chance) = call.refused.get_or_insert((now, 1.0));
        if is_one_of_bad {
            *chance *= UNLIKELY;
        } else if is_lone {
            let share = self.share.max(SHARE_GAIN);
            *chance *= if may_be_streak { share.sqrt() } else { share };
        }
        if is_first {
            self.last_new = Some(number);
        } else {
            self.retry_refused.get_or_insert(self.sent);
        }
        if is_one_of_bad || (is_lone && call.is_doubted()) {
            return Suspicion::Shown;
        }
        // A call that looks bad must not make the next bad one look usual.
        if is_first || !call.is_below(SINGLED_OUT * SINGLED_OUT) {
            self.share += (1.0 - self.share) * SHARE_GAIN;
        }
        self.run = self.run.saturating_add((is_first || !call.is_below(SINGLED_OUT)).into());
        if is_first && is_lone && self.contrast > 0 { Suspicion::Likely } else { Suspicion::None }
    }

    /// Whether every refusal so far may have been its call's own, given that this one was.
    pub(super) fn were_all_own(&self, was_long_pause: bool) -> bool {
        !self.has_served_retry && (was_long_pause || self.contrast >= RUN)
    }

    /// Whether the server is serving, as far as this call can tell. One that `has_limit` may be busy
    /// with another client, if it has served since `lately` and does not refuse retries alone.
    pub(in crate::gates) fn is_serving(
        &self,
        call: &Record,
        has_limit: bool,
        lately: Duration,
    ) -> bool {
        let is_starved = has_limit && self.contrast <= 0;
        self.has_served_since(lately) && (is_starved || self.has_served_since(call.last_refused))
    }

    /// Whether another call has been served since this one was first refused.
    pub(in crate::gates) fn has_served_beside(&self, call: &Record) -> bool {
        call.refused.is_some_and(|(refused, _)| self.has_served_since(refused))
    }

    fn has_served_since(&self, then: Duration) -> bool {
        self.last_served.is_some_and(|served| served >= then)
    }
}
