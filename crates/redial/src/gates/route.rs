//! Which requests are taken to be counted against the same limit as one that has been answered.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use http::Method;
use redial_policy::Counted;

use super::Key;

/// The most routes that are remembered. Beyond it, all are learnt anew.
const MOST_ROUTES: usize = 16_384;

/// A request's method and path, within its scope.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'a> {
    pub(crate) scope: Key,
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
}

/// The names under which a route may be known, the most exact first: itself, its first two
/// segments, and its first.
pub(super) type Names = [u64; 3];

impl Route<'_> {
    /// Without the `/api/v10` that every path of an API may start with.
    fn segments(&self) -> impl Iterator<Item = &str> {
        let is_version =
            |it: &str| it.strip_prefix('v').is_some_and(|it| it.starts_with(char::is_numeric));
        self.path.split('/').skip_while(move |it| it.is_empty() || *it == "api" || is_version(it))
    }

    /// The segments, with `*` for each id after the first.
    fn template(&self) -> impl Iterator<Item = &str> {
        self.segments().scan(false, |has_id, segment| {
            let is_later_id = is_id(segment) && std::mem::replace(has_id, true);
            Some(if is_later_id { "*" } else { segment })
        })
    }

    pub(super) fn names(&self) -> Names {
        let branch =
            |depth| hash((self.scope, depth, self.segments().take(depth).collect::<Vec<_>>()));
        [hash((self.scope, self.method, self.template().collect::<Vec<_>>())), branch(2), branch(1)]
    }

    /// The gate of the limit that an answer has named, or else of this route alone.
    pub(super) fn key(&self, counted: Option<Counted<'_>>) -> Key {
        match counted {
            Some(Counted::Resource(name)) => self.scope.within([b"resource", name]),
            Some(Counted::Bucket(name)) => {
                let id = self.segments().find(|it| is_id(it)).unwrap_or_default();
                self.scope.within([b"bucket", name, id.as_bytes()])
            }
            None => self
                .scope
                .within(["route", self.method.as_str()].into_iter().chain(self.template())),
        }
    }
}

fn is_id(segment: &str) -> bool {
    segment.bytes().any(|byte| byte.is_ascii_digit())
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The gates that routes have been found to belong to.
#[derive(Debug, Default)]
pub(super) struct Routes(HashMap<u64, Key>);

impl Routes {
    pub(super) fn gate_of(&self, route: &Route<'_>) -> Key {
        let known = (!self.0.is_empty()).then(|| self.find(&route.names())).flatten();
        known.unwrap_or(route.scope)
    }

    pub(super) fn find(&self, names: &Names) -> Option<Key> {
        names.iter().find_map(|name| self.0.get(name)).copied()
    }

    /// A resource is taken to cover a whole branch, until an answer from that branch names another.
    pub(super) fn learn(&mut self, route: &Route<'_>, counted: Option<Counted<'_>>, key: Key) {
        if self.0.len() >= MOST_ROUTES {
            self.0.clear();
        }
        let names = route.names();
        let unknown = names.iter().rev().find(|name| !self.0.contains_key(name));
        let is_branch =
            matches!(counted, Some(Counted::Resource(_))) && !self.0.contains_key(&names[0]);
        self.0.insert(*unknown.filter(|_| is_branch).unwrap_or(&names[0]), key);
    }
}
