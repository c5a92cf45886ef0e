//! The names and keys by which a request's method and path are matched to a limit.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use http::Method;
use redial_policy::Counted;

use crate::key::Key;

/// A request's method and path, within its scope.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'a> {
    pub(crate) scope: Key,
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
}

/// Hashes by which a route is looked up, most specific first: the route itself, its kind (the
/// first segment plus the last that is not an id), and its branch (the first segment).
pub(crate) type Names = [u64; 3];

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

    pub(crate) fn itself(&self) -> u64 {
        hash((self.scope, self.method, self.template().collect::<Vec<_>>()))
    }

    pub(crate) fn names(&self) -> Names {
        let (first, last) =
            (self.segments().next(), self.segments().filter(|it| !is_id(it)).last());
        [self.itself(), hash((self.scope, first, last)), self.branch()]
    }

    pub(crate) fn branch(&self) -> u64 {
        hash((self.scope, self.segments().next()))
    }

    /// The key of the branch's own gate, for when the branch is found to have its own limit.
    pub(crate) fn branch_key(&self) -> Key {
        self.scope.within(["branch", self.segments().next().unwrap_or_default()])
    }

    /// A label for the gate of [`key`](Self::key), or else for the branch's gate. Ids are hidden.
    pub(crate) fn name(&self, counted: Option<Counted<'_>>, is_apart: bool) -> String {
        let shown = self.segments().map(|it| if is_id(it) { "*" } else { it });
        match counted {
            Some(Counted::Resource(name) | Counted::Bucket(name)) => {
                String::from_utf8_lossy(name).into()
            }
            None => ["/", &shown.take(if is_apart { 2 } else { 1 }).collect::<Vec<_>>().join("/")]
                .concat(),
        }
    }

    /// The gate of the limit that an answer has named, or else of this route alone.
    pub(crate) fn key(&self, counted: Option<Counted<'_>>) -> Key {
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
