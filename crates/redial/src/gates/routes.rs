//! Maps a request's route to the gate of the limit that earlier responses have named for it.

use std::collections::HashMap;

use redial_policy::Counted;

use crate::key::Key;
use crate::route::Route;

/// The most routes that are remembered. At this limit the map is cleared.
const MOST_ROUTES: usize = 16_384;

/// The gates that routes have been found to belong to.
#[derive(Debug, Default)]
pub(super) struct Routes {
    gates: HashMap<u64, Key>,
    /// For each branch and resource, the first kind of route that was seen to link the two.
    witnesses: HashMap<(u64, Key), u64>,
}

impl Routes {
    pub(super) fn gate_of(&self, route: &Route<'_>) -> Key {
        let known = (!self.gates.is_empty()).then(|| self.find(&route.names())).flatten();
        known.unwrap_or(route.scope)
    }

    pub(super) fn find(&self, names: &[u64]) -> Option<Key> {
        names.iter().find_map(|name| self.gates.get(name)).copied()
    }

    /// Records the gate of a route. A named resource also covers the route's kind, and its whole
    /// branch once two kinds agree. A wrong guess is costly: while the quota is spent, no request
    /// goes out whose response could correct it.
    pub(super) fn learn(&mut self, route: &Route<'_>, counted: Option<Counted<'_>>, key: Key) {
        self.make_room();
        let [itself, kind, branch] = route.names();
        self.gates.insert(itself, key);
        if matches!(counted, Some(Counted::Resource(_))) {
            self.gates.entry(kind).or_insert(key);
            if *self.witnesses.entry((branch, key)).or_insert(kind) != kind {
                self.gates.entry(branch).or_insert(key);
            }
        }
    }

    pub(super) fn split_off_branch(&mut self, route: &Route<'_>) {
        self.make_room();
        self.gates.insert(route.branch(), route.branch_key());
    }

    pub(super) fn rejoin(&mut self, branch: u64) {
        self.gates.remove(&branch);
    }

    fn make_room(&mut self) {
        if self.gates.len() + self.witnesses.len() >= MOST_ROUTES {
            *self = Self::default();
        }
    }
}
