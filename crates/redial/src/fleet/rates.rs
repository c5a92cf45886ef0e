//! Shares declared rates. A process reserves the time of its next request, so they take turns.

use std::collections::BTreeMap;
use std::time::Duration;

use redial_policy::Pacer;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Fleet;
use super::store::{PATIENCE, Stored, Swap};
use crate::key::Key;

/// How far ahead a send time may be reserved, since a reservation is wasted if its process exits.
/// A process with a longer wait asks again when half of this remains.
const FURTHEST: Duration = Duration::from_secs(60);

/// How long a process counts as a member after its last reservation.
const MEMBERSHIP: Duration = Duration::from_secs(10);

/// What is stored for the rates of one account. `rates-v2.json` pins the format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ledger {
    pacer: Pacer,
    /// Each process's id, and when its membership expires.
    members: BTreeMap<u64, Duration>,
}

/// The fleet's answer to a process that wants to send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    /// When the process may send, by the store's clock.
    pub(crate) at: Duration,
    /// The wait until the reserved time or, with no reservation, until it should ask again.
    pub(crate) wait: Duration,
    pub(crate) is_reserved: bool,
    pub(crate) members: u32,
}

impl Grant {
    fn as_of(self, now: Duration) -> Self {
        if self.is_reserved { Self { wait: self.at.saturating_sub(now), ..self } } else { self }
    }
}

/// What a process wants of the fleet for the rates of an account.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ask {
    /// A send time for a request of this many tokens.
    Turn(u64),
    /// Whether the process's first request may be sent now. Connecting often delays first requests,
    /// so they are also paced by a second ledger, of actual send times.
    Departure(u64),
    /// Only a report: the first request was sent `at` this store time, and `took` so long to
    /// arrive.
    Arrival { at: Duration, took: Duration },
}

impl Ledger {
    /// Answers at the store's time `now`. `delay` is how long writing the answer will take.
    fn answer(&mut self, id: u64, ask: Ask, now: Duration, delay: Duration) -> Grant {
        let (tokens, earliest, furthest) = match ask {
            Ask::Turn(tokens) => (tokens, now + delay, FURTHEST),
            Ask::Departure(tokens) => (tokens, now, Duration::ZERO),
            Ask::Arrival { at, took } => {
                self.pacer.arrived(at, at + took);
                return Grant { at, wait: Duration::ZERO, is_reserved: true, members: 0 };
            }
        };
        let at = self.pacer.due(tokens).max(earliest);
        self.members.retain(|_, until| *until > now);
        self.members.insert(id, at.saturating_add(MEMBERSHIP));
        let (wait, members) = (at - now, self.members.len() as u32);
        if wait > furthest {
            return Grant { at, wait: wait - furthest / 2, is_reserved: false, members };
        }
        self.pacer.sent(at, tokens, 1);
        Grant { at, wait, is_reserved: true, members }
    }
}

impl Fleet {
    /// Asks the shared ledger of `account`. Only processes that declared the same `rates` share a
    /// ledger. Returns `None` if the store is unreachable.
    pub(crate) async fn ask(&self, account: Key, rates: Pacer, ask: Ask) -> Option<Grant> {
        let kind = if matches!(ask, Ask::Turn(_)) { "rates" } else { "departures" };
        let hash = account.within([serde_json::to_vec(&rates).ok()?]).0;
        let name = format!("redial:v2:{kind}:{hash:032x}");
        let (mut read, mut new, mut life) =
            ("unread".to_owned(), Stored::default(), Duration::ZERO);
        let mut planned: Option<Grant> = None;
        loop {
            let asked = Instant::now();
            let Swap { clock, conflict } = self.store.swap(&name, &read, &new, life).await?;
            let Some(stored) = conflict else {
                return planned.map(|it| it.as_of(clock));
            };
            let mut ledger = match serde_json::from_str(&stored.state) {
                Ok(ledger) => ledger,
                Err(_) if stored.state.is_empty() => {
                    Ledger { pacer: rates.clone(), members: BTreeMap::new() }
                }
                Err(_) => {
                    self.store.warn_of_foreign_state();
                    return None;
                }
            };
            // A version ends in `@` and its time of writing in seconds, except from earlier
            // releases.
            let written = stored.version.split_once('@').and_then(|(_, it)| it.parse().ok());
            let is_set_back = written.is_some_and(|second: u64| second > clock.as_secs());
            let before = ledger.pacer.clone();
            ledger.pacer.rewind(clock, if is_set_back { Duration::ZERO } else { FURTHEST });
            let is_rewound = ledger.pacer != before;
            let grant = ledger.answer(self.id, ask, clock, (2 * asked.elapsed()).min(PATIENCE));
            if !grant.is_reserved && !is_rewound {
                return Some(grant);
            }
            life = ledger.pacer.forgets_at().saturating_sub(clock) + MEMBERSHIP;
            let version = format!("{:x}@{}", fastrand::u64(..), clock.as_secs());
            new = Stored { version, state: serde_json::to_string(&ledger).ok()? };
            (read, planned) = (stored.version, Some(grant));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    fn pacer(rate: &str) -> Pacer {
        let policy = Policy::standard().into_builder().rates([rate.parse().unwrap()]);
        Pacer::new(&policy.build().unwrap())
    }

    #[tokio::test]
    async fn a_clock_that_is_set_back_costs_no_more_than_a_period() {
        for (step, has_stamp) in [(3600, false), (30, true)] {
            let folder = tempfile::tempdir().unwrap();
            let (fleet, rates) = (Fleet::local(folder.path(), |_| ()), pacer("1/s"));
            let ask = || fleet.ask(Key(1), rates.clone(), Ask::Turn(0));
            let then = ask().await.unwrap().at + Duration::from_secs(step);
            let mut ledger = Ledger { pacer: rates.clone(), members: BTreeMap::new() };
            ledger.pacer.sent(then, 0, 1);

            let mut files = std::fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().path());
            let path = files.find(|it| !it.ends_with("lock")).unwrap();
            let stamp = if has_stamp { format!("@{}", then.as_secs()) } else { String::new() };
            let state = serde_json::to_string(&ledger).unwrap();
            std::fs::write(&path, format!("a{stamp}\n{state}")).unwrap();
            let file = std::fs::File::options().write(true).open(path).unwrap();
            file.set_modified(std::time::UNIX_EPOCH + then).unwrap();
            assert!(ask().await.unwrap().wait < Duration::from_millis(1100));
        }
    }

    #[test]
    fn a_first_request_that_arrives_late_holds_the_one_a_period_after_it() {
        let ms = Duration::from_millis;
        let mut ledger = Ledger { pacer: pacer("2/s"), members: BTreeMap::new() };
        let mut ask = |ask, now| ledger.answer(1, ask, ms(now), Duration::ZERO);
        assert!(ask(Ask::Departure(0), 1000).is_reserved);
        ask(Ask::Arrival { at: ms(1000), took: ms(200) }, 1200);
        assert!(ask(Ask::Departure(0), 1515).is_reserved);
        let third = ask(Ask::Departure(0), 2030);
        assert_eq!((third.is_reserved, third.wait), (false, ms(200)));
    }

    #[test]
    fn the_stored_format_is_pinned() {
        let golden: serde_json::Value =
            serde_json::from_str(include_str!("rates-v2.json")).unwrap();
        let ledger: Ledger = serde_json::from_value(golden.clone()).unwrap();
        assert_eq!(
            [900, 901].map(|tokens| ledger.pacer.due(tokens).as_secs()),
            [1_800_000_001, 1_800_000_061]
        );
        assert_eq!(serde_json::to_value(&ledger).unwrap(), golden);
    }
}
