//! Says why a run has gone quiet, for a log that has no progress line.

use std::collections::BTreeSet;
use std::time::Duration;

use redial::{Client, GateStats};
use tokio::task::JoinSet;
use tokio::time::interval;

use crate::console::note;

/// A shorter pause is over before anyone wonders.
const LONG_PAUSE: Duration = Duration::from_secs(10);

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Prints one line for each long pause that holds calls, until what it returns is dropped.
pub(crate) fn announce(client: &Client) -> JoinSet<()> {
    let (client, mut task) = (client.clone(), JoinSet::new());
    task.spawn(async move {
        let (mut clock, mut announced) = (interval(LOOK_EVERY), BTreeSet::new());
        loop {
            clock.tick().await;
            let gates = client.stats().gates;
            announced.retain(|origin| {
                gates.iter().any(|it| it.origin == *origin && it.pause > LOOK_EVERY)
            });
            for GateStats { origin, pause, waiting, .. } in gates {
                if waiting > 0 && pause >= LONG_PAUSE && announced.insert(origin.clone()) {
                    let pause =
                        humantime::format_duration(Duration::from_secs(pause.as_secs() + 1));
                    note!("{origin} takes no calls for {pause}, so they wait");
                }
            }
        }
    });
    task
}
