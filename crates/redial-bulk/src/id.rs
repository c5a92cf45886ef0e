//! What stands for a row in the journal and in the name of its file.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Long enough to recognise a page by, and far below any file system's limit.
const LONGEST_SLUG: usize = 60;

/// The extensions that follow another, as in `.tar.gz`.
const COMPRESSIONS: [&str; 6] = ["br", "bz2", "gz", "lz4", "xz", "zst"];

/// A hash of a row's key, written as 16 hexadecimal digits.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Id(u64);

impl Id {
    pub(crate) fn of(key: &str) -> Self {
        Self(Sha256::digest(key).iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)))
    }

    /// The id of a row whose key has been seen `earlier` times. The NUL prevents a clash with a
    /// URL.
    pub(crate) fn repeat(self, earlier: usize) -> Self {
        Self::of(&format!("\0{self}#{earlier}"))
    }

    fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }

    /// The letters and digits of `words`, then the id: a name that stays inside its folder.
    pub(crate) fn file_name(self, words: &str, extension: &str) -> String {
        let plain = |text: &str| {
            let words = text.split(|char: char| !char.is_ascii_alphanumeric());
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_ascii_lowercase()
        };
        let mut slug = plain(words);
        slug.truncate(LONGEST_SLUG);
        let extension =
            match extension.rsplit_once('.').map(|(inner, outer)| (plain(inner), plain(outer))) {
                Some((inner, outer)) if !inner.is_empty() && COMPRESSIONS.contains(&&*outer) => {
                    format!("{inner}.{outer}")
                }
                Some((_, outer)) => outer,
                None => plain(extension),
            };
        format!("{slug}-{self}.{extension}").trim_start_matches('-').to_owned()
    }

    /// The id in a name that [`file_name`](Self::file_name) made.
    pub(crate) fn in_file_name(name: &str) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.')?;
        let inner = stem.rsplit_once('.').filter(|_| COMPRESSIONS.contains(&extension));
        Self::parse(inner.map_or(stem, |(stem, _)| stem).rsplit('-').next()?)
    }
}

/// The keys that a run has met.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    once: BTreeSet<Id>,
    repeats: HashMap<Id, usize>,
}

impl Seen {
    /// The id of the first row with this key, and which repeat of it this row is, if any.
    pub(crate) fn meet(&mut self, key: &str) -> (Id, Option<usize>) {
        let first = Id::of(key);
        let count = || *self.repeats.entry(first).and_modify(|count| *count += 1).or_insert(1);
        (first, (!self.once.insert(first)).then(count))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Id> for u64 {
    fn from(id: Id) -> Self {
        id.0
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not an id")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_and_distinct_even_where_case_is_ignored() {
        let long = "x".repeat(5000);
        let keys = ["a/../../etc/passwd", "a/%2e%2e%2f\\..", "a/A", "a/a", "[::]/", &long];
        let names = keys.map(|key| Id::of(key).file_name(key, "../html"));
        for (key, name) in keys.iter().zip(&names) {
            assert!(name.len() < 100 && name.starts_with(char::is_alphanumeric), "{name}");
            let stem = name.strip_suffix(".html").unwrap();
            assert!(stem.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-')));
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1);
            assert_eq!(Id::in_file_name(name), Some(Id::of(key)));
        }
    }
}
