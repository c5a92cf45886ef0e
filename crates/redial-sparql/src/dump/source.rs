//! The graphs of a store, as queries name them.

use std::fmt;

use crate::fingerprint;

/// Filters on `?s ?p ?o`.
pub(super) const WITH_BLANKS: &str = "FILTER(isBlank(?s) || isBlank(?o))";
pub(super) const WITHOUT_BLANKS: &str = "FILTER(!isBlank(?s) && !isBlank(?o))";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// Its IRI, in angle brackets.
    Named(String),
    Default,
    /// The triples that are only in the default graph, where that also includes the named graphs.
    DefaultAlone,
}

impl Source {
    /// Its name, in angle brackets.
    pub(super) fn iri(&self) -> Option<&str> {
        if let Self::Named(iri) = self { Some(iri) } else { None }
    }

    /// Matches `pattern` in this graph.
    pub(super) fn within(&self, pattern: &str) -> String {
        match self {
            Self::Named(iri) => format!("GRAPH {iri} {{ {pattern} }}"),
            Self::Default | Self::DefaultAlone => pattern.to_owned(),
        }
    }

    /// Matches its triples as `?s ?p ?o`, once it is put [`within`](Self::within).
    pub(super) fn own_triples(&self) -> &'static str {
        match self {
            Self::Named(_) | Self::Default => "?s ?p ?o .",
            Self::DefaultAlone => "?s ?p ?o . FILTER NOT EXISTS { GRAPH ?g { ?s ?p ?o } }",
        }
    }

    /// Matches its triples that pass `filter`, as `?s ?p ?o`.
    pub(super) fn triples(&self, filter: &str) -> String {
        format!("{} {filter}", self.within(self.own_triples()))
    }

    /// The checkpoint's ID for a step of this graph's dump.
    pub(super) fn id(&self, step: impl fmt::Display) -> u128 {
        fingerprint(format!("{self} {step}").as_bytes())
    }

    /// The last step of this graph's dump.
    pub(super) fn checked(&self) -> u128 {
        self.id("checked")
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(iri) => write!(f, "the graph {iri}"),
            Self::Default | Self::DefaultAlone => f.write_str("the default graph"),
        }
    }
}

/// The query for the number of solutions of `pattern`.
pub(super) fn count_of(pattern: &str) -> String {
    format!("SELECT (COUNT(*) AS ?count) WHERE {{ {pattern} }}")
}
