use std::sync::{Arc, Mutex, PoisonError};

/// What a harvest, a dump or a selection has done, with the runs that it resumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The triples written.
    pub triples: u64,
    /// The responses that they came from.
    pub responses: u64,
    /// The rows of the `SELECT` that those answer, or that a selection wrote.
    pub rows: u64,
    /// The triples of a dump, or the rows of a selection, by the endpoint's own count.
    pub expected: u64,
    /// The named graphs of a dump.
    pub graphs: u64,
    /// The graphs that gained or lost triples while they were dumped.
    pub changed_graphs: u64,
    /// Whether a dump assumed that the default graph includes the named graphs, since it has all
    /// their triples, and so wrote those triples only to the named graphs.
    pub assumed_union: bool,
    /// The batches that were too much, and were halved.
    pub splits: u64,
    /// The triples that were left out as invalid.
    pub skipped_triples: u64,
    /// The triples that a dump wrote once and the store holds twice, as `"s"` and `"s"^^xsd:string`.
    pub merged_triples: u64,
    /// The rows that were left out, as invalid or for a blank node.
    pub skipped_rows: u64,
    /// The rows with a blank node. A harvest left them out. A selection counts them if they came in
    /// several responses, whose labels need not agree.
    pub blank_rows: u64,
    /// The rows of a harvest with a floating-point number, which may not match when sent back.
    pub inexact_rows: u64,
    /// The responses of this run in which the server has rounded floating-point numbers.
    pub rounded: u64,
    /// The blank nodes that a harvest wrote as objects, with nothing about them.
    pub empty_blank_nodes: u64,
    /// The responses whose [end is not proven](crate::Graph::end_is_proven). For a selection, 1 if
    /// its rows could not be counted.
    pub unproven: u64,
}

/// A summary that others can read while the work goes on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress(Arc<Mutex<Summary>>);

impl Progress {
    pub(crate) fn get(&self) -> Summary {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Summary)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}
