//! Shares declared rates. A process reserves the time of its next request, so they take turns.

use std::collections::BTreeMap;
use std::time::Duration;

use redial_policy::Pacer;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Fleet;
use super::store::Stored;
use crate::gates::Key;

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
    /// Each process, and until when it counts.
    members: BTreeMap<u64, Duration>,
}

/// The fleet's answer to a process that wants to send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    /// The wait until the reserved time or, with no reservation, until it should ask again.
    pub(crate) wait: Duration,
    pub(crate) is_reserved: bool,
    pub(crate) members: u32,
}

impl Fleet {
    /// Processes share the `rates` of an `account` if they have declared the same. `None` if the
    /// store is out of reach.
    pub(crate) async fn reserve(&self, account: Key, rates: Pacer, tokens: u64) -> Option<Grant> {
        let name = format!(
            "redial:v2:rates:{:032x}",
            account.within([serde_json::to_vec(&rates).ok()?]).0
        );
        let (mut read, mut new, mut life) =
            ("unread".to_owned(), Stored::default(), Duration::ZERO);
        let mut planned = None;
        loop {
            let asked = Instant::now();
            let swap = self.store.swap(&name, &read, &new, life).await?;
            let Some(stored) = swap.conflict else {
                let (at, members): (Duration, _) = planned?;
                return Some(Grant {
                    wait: at.saturating_sub(swap.clock),
                    is_reserved: true,
                    members,
                });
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
            // The request can leave only once the reservation has been written.
            let at = ledger.pacer.due(tokens).max(swap.clock + 2 * asked.elapsed());
            ledger.members.retain(|_, until| *until > swap.clock);
            ledger.members.insert(self.id, at.saturating_add(MEMBERSHIP));
            let members = ledger.members.len() as u32;
            if let Some(wait) = (at - swap.clock).checked_sub(FURTHEST) {
                return Some(Grant { wait: wait + FURTHEST / 2, is_reserved: false, members });
            }
            ledger.pacer.sent(at, tokens, 1);
            life = ledger.pacer.forgets_at().saturating_sub(swap.clock) + MEMBERSHIP;
            let state = serde_json::to_string(&ledger).ok()?;
            new = Stored { version: format!("{:x}", fastrand::u64(..)), state };
            (read, planned) = (stored.version, Some((at, members)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
