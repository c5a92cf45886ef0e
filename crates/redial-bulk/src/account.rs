//! Whether the rows with one credential and model are still worth sending.
//!
//! A 401 or a 403 may be about one row or about the key. Only a streak of them, with no success in
//! between, points to the key. Streaks are counted in the order of sending, since denials come back
//! at once and answers may take minutes.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use redial::credentials::{Field, token_in_path};
use redial::http::{HeaderMap, StatusCode};
use redial::{Part, Policy, Url};

use crate::id::Id;
use crate::site::Site;

/// So many 401s or 402s in a row show a dead key or an empty balance.
const KEY_RUN: usize = 8;

/// A ban takes more 403s to show, since forbidden pages often stand together in a list.
const BAN_RUN: usize = 20;

/// A streak must also be this many times as long as any streak that a success has followed.
const BEYOND_HARMLESS: usize = 4;

/// The input may end before a streak is long enough. A resumed run still resends a final streak of
/// this many 403s, or one with any 401 or 402.
const LAST_BAN_RUN: usize = 3;

/// How many recent denials are remembered, so that a later run can resend them if the key is dead.
const MOST_REMEMBERED: usize = 1024;

/// The most accounts that are kept for their failures alone, with no call in progress.
const MOST_TROUBLED: usize = 65_536;

/// A hash that identifies a request's [account](crate::Job::account): its origin, its credentials,
/// and the parts by which the policy splits its limits. For an LLM endpoint, those include the
/// model.
pub fn account_of(policy: &Policy, url: &Url, headers: &HeaderMap, body: &[u8]) -> u64 {
    let mut name = url.authority().to_owned();
    let mut add = |value: &[u8]| name.extend(["\0".into(), String::from_utf8_lossy(value)]);
    let fields = headers.iter().map(|(name, it)| Field::header(name.as_str(), it.as_bytes()));
    fields.filter_map(Field::account).for_each(&mut add);
    for (name, value) in url.query_pairs() {
        Field::parameter(&name, &value).account().into_iter().for_each(&mut add);
    }
    if let Some(token) = token_in_path(url.path()) {
        add(token.as_bytes());
    }
    let model = Part::Json("model".into());
    let model = Some(&model).filter(|it| {
        !body.is_empty() && !policy.gate_by().contains(it) && policy.knows_route(url.path())
    });
    for part in policy.account_by().iter().chain(policy.gate_by()).chain(model) {
        add(part.of(url, headers, body).unwrap_or_default().as_bytes());
    }
    Id::of(&name).into()
}

#[derive(Debug, Default)]
pub(crate) struct Account {
    pub(crate) standing: Site,
    denials: Mutex<Denials>,
}

#[derive(Debug, Default)]
struct Denials {
    /// How many calls have been sent. Each one's turn is its place among them.
    turns: u64,
    last_good_turn: u64,
    recent: BTreeMap<u64, (Id, StatusCode)>,
    /// Rows that stopped an earlier run and were denied again. They may be the only bad rows, so
    /// each lengthens the streak that is needed to give up by one.
    repeats: usize,
    is_told: bool,
}

impl Account {
    pub(crate) fn take_turn(&self) -> u64 {
        let mut denials = self.denials();
        denials.turns += 1;
        denials.turns
    }

    pub(crate) fn answered(&self, turn: u64) {
        let mut denials = self.denials();
        denials.last_good_turn = denials.last_good_turn.max(turn);
    }

    pub(crate) fn denied_again(&self) {
        self.denials().repeats += 1;
    }

    pub(crate) fn was_denied_before(&self) -> bool {
        self.denials().repeats > 0
    }

    /// Records a denial. Returns the streak's length if it is long enough to give up the account.
    pub(crate) fn denied(&self, turn: u64, id: Id, status: StatusCode) -> Option<usize> {
        let mut denials = self.denials();
        denials.recent.insert(turn, (id, status));
        if denials.recent.len() > MOST_REMEMBERED {
            denials.recent.pop_first();
        }
        let turns: Vec<_> = denials.recent.keys().copied().collect();
        let runs = || turns.chunk_by(|one, next| one + 1 == *next);
        let longest = |is_harmless: bool| {
            let runs = runs().filter(|run| (run[0] < denials.last_good_turn) == is_harmless);
            runs.map(<[u64]>::len).max().unwrap_or(0)
        };
        let least = if status == StatusCode::FORBIDDEN { BAN_RUN } else { KEY_RUN };
        let needed = least.max(BEYOND_HARMLESS * longest(true)) + denials.repeats;
        Some(longest(false)).filter(|length| *length >= needed)
    }

    /// Removes and returns the recently denied rows.
    pub(crate) fn take_denied(&self) -> Vec<Id> {
        std::mem::take(&mut self.denials().recent).into_values().map(|(id, _)| id).collect()
    }

    /// The reason why the account was given up. It is returned only once, so it is reported once.
    pub(crate) fn news(&self) -> Option<&str> {
        let why = self.standing.why_given_up()?;
        (!std::mem::replace(&mut self.denials().is_told, true)).then_some(why)
    }

    fn is_troubled(&self) -> bool {
        let denials = self.denials();
        self.standing.is_troubled() || !denials.recent.is_empty() || denials.repeats > 0
    }

    fn denials(&self) -> MutexGuard<'_, Denials> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The accounts that have a call under way, or something to remember.
#[derive(Debug, Default)]
pub(crate) struct Accounts(HashMap<u64, (Arc<Account>, usize)>);

impl Accounts {
    pub(crate) fn enter(&mut self, name: u64) -> Arc<Account> {
        let (account, calls) = self.0.entry(name).or_default();
        *calls += 1;
        account.clone()
    }

    pub(crate) fn leave(&mut self, name: u64) {
        let is_crowded = self.0.len() > MOST_TROUBLED;
        let Some((account, calls)) = self.0.get_mut(&name) else { return };
        *calls -= 1;
        if *calls == 0 && (is_crowded || !account.is_troubled()) {
            self.0.remove(&name);
        }
    }

    /// The rows of each streak of denials that the end of the input has cut short. Unless some row
    /// `has_succeeded`, a streak of any length counts.
    pub(crate) fn last_denied(&self, has_succeeded: bool) -> Vec<Id> {
        let runs = self.0.values().map(|(account, _)| {
            let denials = account.denials();
            denials.recent.range(denials.last_good_turn..).map(|(_, it)| *it).collect::<Vec<_>>()
        });
        let speaks_of_key = |run: &Vec<(Id, StatusCode)>| {
            run.len() >= LAST_BAN_RUN || run.iter().any(|(_, it)| *it != StatusCode::FORBIDDEN)
        };
        runs.filter(|run| !has_succeeded || speaks_of_key(run))
            .flatten()
            .map(|(id, _)| id)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The turn at which the account is found dead, if `is_denied` says which are denied.
    fn dead_at(status: u16, is_denied: impl Fn(u64) -> bool) -> Option<u64> {
        let account = Account::default();
        (1..1000).find(|turn| match is_denied(*turn) {
            true => account.denied(*turn, Id::default(), status.try_into().unwrap()).is_some(),
            false => (account.answered(*turn), false).1,
        })
    }

    #[test]
    fn only_an_unusual_run_of_denials_speaks_of_the_key() {
        assert_eq!((dead_at(401, |it| it > 10), dead_at(403, |it| it > 10)), (Some(18), Some(30)));
        assert_eq!(dead_at(401, |it| it % 3 == 0 || it > 500), Some(508));
        assert_eq!(dead_at(403, |it| it < 10 || (100..130).contains(&it)), None);
    }

    #[test]
    fn quick_denials_among_slow_answers_are_no_run() {
        let account = Account::default();
        let mut turns = (0..100).step_by(2);
        assert!(
            turns.all(|it| account.denied(it, Id::default(), StatusCode::UNAUTHORIZED).is_none())
        );
    }
}
