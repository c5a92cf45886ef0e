//! Cuts rows into batches of a size that the endpoint can answer.

use std::collections::VecDeque;

/// How many batches in a row must succeed before a larger size is tried again.
const SUCCESSES_TO_GROW: usize = 16;

pub(super) struct Batches {
    rows: VecDeque<String>,
    largest: usize,
    size: usize,
    successes: usize,
}

impl Batches {
    pub(super) fn new(size: usize) -> Self {
        Self { rows: VecDeque::new(), largest: size, size, successes: 0 }
    }

    pub(super) fn add(&mut self, rows: Vec<String>) {
        self.rows.extend(rows);
    }

    pub(super) fn is_short(&self) -> bool {
        self.rows.len() < self.size
    }

    pub(super) fn take(&mut self) -> Option<Vec<String>> {
        let size = self.size.min(self.rows.len());
        (size > 0).then(|| self.rows.drain(..size).collect())
    }

    pub(super) fn succeeded(&mut self) {
        self.successes += 1;
        if self.successes == SUCCESSES_TO_GROW {
            (self.size, self.successes) = (self.size.saturating_mul(2).min(self.largest), 0);
        }
    }

    /// Requeues a batch that was too large, and lowers the batch size to at most half of it.
    pub(super) fn split(&mut self, batch: Vec<String>) {
        (self.size, self.successes) = (self.size.min(batch.len().div_ceil(2)), 0);
        batch.into_iter().rev().for_each(|row| self.rows.push_front(row));
    }
}
