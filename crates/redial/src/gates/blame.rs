//! Decides whose fault a refusal is: this call's, or the server's.
//!
//! There is one rule. A refusal is blamed on the narrowest thing that explains it, and counts against
//! more only when others agree. This file applies it to calls, `held_routes.rs` to long pauses, and
//! `suspect.rs` to branches.
//!
//! We estimate how likely a good call is to be refused as often as this one. A *lone* refusal, with
//! none just before or after it, is as likely as the share of attempts that are being refused. Others
//! are not held against the call, unless `contrast.rs` finds that only retries are refused. A call
//! whose refusals together are too unlikely is itself at fault: the gate is not told of them, and they
//! spend its retries. Other refusals are the gate's mistakes, and are forgiven out of an allowance.

use std::time::Duration;

use super::contrast::Contrast;

/// The weight of one attempt in the running share of refusals.
const SHARE_GAIN: f64 = 0.03;

/// The least that this share is taken to be, since a gate that probes is refused about this often.
const LEAST_SHARE: f64 = 0.03;

/// After so many refusals in a row the next is no surprise either.
const RUN: u32 = 3;

/// Below this chance a call is forgiven only while others are being served.
const SINGLED_OUT: f64 = 0.25;

/// Below this chance a call's refusals no longer hold others. Two lone ones are enough.
const UNLIKELY: f64 = 0.008;

/// Below this chance they are no longer forgiven. It is about the share of good calls that are lost.
const IMPLAUSIBLE: f64 = 0.000_05;

/// The bound on `bad_calls`, in either direction.
const MOST_BAD_CALLS: i8 = 3;

/// Above this share of refusals, a repeated one is not held against its call.
const COMMON: f64 = 0.12;

/// Each served call earns this many attempts beyond the policy's count, which bounds the extra load.
const DEPOSIT: f64 = 0.5;

/// Each second earns this many too, which pays for the probes of a client that another starves.
const RESERVE: f64 = 1.0;

/// The most such attempts that are saved up. The first served call earns them all.
const ALLOWANCE: f64 = 30.0;

/// What the calls of one gate have met.
#[derive(Debug, Default)]
pub(super) struct Blame {
    sent: u64,
    share: f64,
    /// The number of the last first attempt that was refused.
    last_new: Option<u64>,
    /// The refusals that have spoken against the server since it last served a call.
    run: u32,
    last_served: Option<Duration>,
    /// How many more of the latest lone refusals proved to be their calls' fault than the server's.
    bad_calls: i8,
    pub(super) contrast: Contrast,
    allowance: f64,
    last_withdrawal: Duration,
}

/// What one call has met.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Record {
    /// When it was first refused, and the chance of all its refusals.
    refused: Option<(Duration, f64)>,
    last_refused: Duration,
    /// Whether another call was served between its last two refusals.
    pub(super) is_overtaken: bool,
    /// Whether its last refusal was blamed on itself.
    is_muted: bool,
    /// How many of its refusals the gate may have provoked.
    pub(super) provoked: u32,
}

impl Record {
    fn is_below(&self, chance: f64) -> bool {
        self.refused.is_some_and(|(_, own)| own < chance)
    }

    /// Whether its last refusal was blamed on itself, by more evidence than that one refusal.
    pub(super) fn is_muted(&self) -> bool {
        self.is_muted
    }

    pub(super) fn is_at_fault(&self) -> bool {
        self.is_below(IMPLAUSIBLE)
    }
}

impl Blame {
    /// Gives an attempt its number.
    pub(super) fn sent(&mut self) -> u64 {
        self.sent += 1;
        self.contrast.sent();
        self.sent
    }

    pub(super) fn served(&mut self, now: Duration, number: u64, call: &Record) {
        self.contrast.served(number, call.refused.is_some());
        self.share *= 1.0 - SHARE_GAIN;
        self.run = 0;
        let mistakes = if call.is_muted { 2 * MOST_BAD_CALLS } else { call.is_below(1.0).into() };
        self.bad_calls = (self.bad_calls - mistakes).max(-MOST_BAD_CALLS);
        self.allowance = match self.last_served.replace(now) {
            Some(_) => (self.allowance + DEPOSIT).min(ALLOWANCE),
            None => ALLOWANCE,
        };
    }

    /// Weighs the refusal of the attempt with this `number`, and returns whether it holds only its
    /// own call.
    pub(super) fn refused(&mut self, now: Duration, number: u64, call: &mut Record) -> bool {
        let (is_first, is_overtaken) = (call.refused.is_none(), self.has_served_beside(call));
        let has_neighbour = self.last_new.is_some_and(|it| it.abs_diff(number) == 1);
        let is_lone = !has_neighbour && self.run < RUN && (is_first || is_overtaken);
        let is_news = !std::mem::replace(&mut call.is_muted, false);
        let is_bad =
            self.contrast.is_convincing() && !is_first && self.has_served_since(call.last_refused);
        if !is_first {
            self.contrast.retry_refused(self.sent);
        }
        let (_, chance) = call.refused.get_or_insert((now, 1.0));
        if is_bad {
            *chance *= UNLIKELY;
        } else if is_lone {
            *chance *= self.share.max(LEAST_SHARE);
        }
        call.is_overtaken = self.has_served_since(std::mem::replace(&mut call.last_refused, now));
        // Where good calls are refused all the time, it proves nothing that one is again.
        let is_common = self.bad_calls < 0 && self.share > COMMON && !call.is_at_fault();
        if is_bad || (!has_neighbour && !is_common && is_overtaken && call.is_below(UNLIKELY)) {
            self.bad_calls = (self.bad_calls.max(-1) + i8::from(is_news)).min(MOST_BAD_CALLS);
            call.is_muted = true;
            return true;
        }
        // A call that looks bad must not make the next bad one look usual.
        if is_first || !call.is_below(SINGLED_OUT * SINGLED_OUT) {
            self.share += (1.0 - self.share) * SHARE_GAIN;
        }
        self.run = self.run.saturating_add((is_first || !call.is_below(SINGLED_OUT)).into());
        if is_first {
            self.last_new = Some(number);
        }
        is_first && is_lone && self.bad_calls > 0
    }

    /// Whether the server is serving, as far as this call can tell. One that `has_limit` may be busy
    /// with another client, if it has served since `lately` and refuses this call only with others.
    pub(super) fn is_serving(&self, call: &Record, has_limit: bool, lately: Duration) -> bool {
        let is_one_of_many = self.run >= RUN || !call.is_below(SINGLED_OUT);
        let is_starved = has_limit && is_one_of_many && self.bad_calls <= 0;
        self.has_served_since(lately) && (is_starved || self.has_served_since(call.last_refused))
    }

    /// Whether one more lone refusal may put this call at fault.
    pub(super) fn doubts(&self, call: &Record) -> bool {
        call.is_below(UNLIKELY)
    }

    /// Whether another call has been served since this one was first refused.
    pub(super) fn has_served_beside(&self, call: &Record) -> bool {
        call.refused.zip(self.last_served).is_some_and(|((refused, _), served)| served >= refused)
    }

    fn has_served_since(&self, then: Duration) -> bool {
        self.last_served.is_some_and(|served| served >= then)
    }

    /// Pays for one attempt beyond the policy's count, if the allowance covers it.
    pub(super) fn withdraw(&mut self, now: Duration) -> bool {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_withdrawal, now));
        self.allowance = (self.allowance + RESERVE * elapsed.as_secs_f64()).min(ALLOWANCE);
        let is_covered = self.allowance >= 1.0;
        self.allowance -= f64::from(u8::from(is_covered));
        is_covered
    }
}
