//! One pass over the triples of a pattern, in pages that overlap.
//!
//! An edit shifts the offsets of later triples, so a triple could fall between two pages. Each page
//! therefore starts a little before the end of the last, and is accepted only if it shares a triple
//! with the pages so far. Otherwise the pass steps back. The pass ends when the triples run out,
//! which may be before or after the expected count.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};

use super::pages::Page;
use super::run::Run;
use super::source::Source;
use crate::endpoint::Fallback;
use crate::{Error, ErrorKind, Graph};

/// Pages shrink no further: if one this small fails, the offset is the problem and not the size.
const SMALLEST_PAGE: u64 = 100;

/// Pages overlap by 1/n of their size, so that many triples may be deleted without causing a gap.
const OVERLAP_ONE_IN: u64 = 100;

/// With more gaps than this plus one per page, the endpoint is assumed to have no stable order.
const MOST_GAPS: u64 = 16;

/// What a pass has found, beside the triples in the draft.
pub(super) struct Pass {
    /// Whether its pages joined, from the first triple to the last.
    pub(super) is_gapless: bool,
    pub(super) invalid: u64,
}

/// How far a pass is.
struct Position<'a> {
    source: &'a Source,
    pattern: &'a str,
    count: u64,
    /// The offset after the last page.
    reached: u64,
    gaps: u64,
    gaps_in_a_row: u32,
    invalid: HashSet<u64>,
}

/// What follows a page.
enum Next {
    /// Take the next of the pages already requested.
    Page,
    /// Drop the pages already requested, whose offsets are wrong, and request new ones.
    Plan,
    End {
        is_gapless: bool,
    },
}

impl Run<'_> {
    /// Starts after the triples that the draft's current pass has seen. `count` is the expected
    /// total.
    pub(super) async fn pass(
        &mut self,
        source: &Source,
        pattern: &str,
        count: u64,
    ) -> Result<Pass, Error> {
        let (endpoint, reached) = (self.endpoint, self.draft.in_pass());
        let (gaps, gaps_in_a_row, invalid) = Default::default();
        let mut at = Position { source, pattern, count, reached, gaps, gaps_in_a_row, invalid };
        loop {
            let size = self.size.of_page();
            let overlap = (size.min(endpoint.quirks.largest_answer()) / OVERLAP_ONE_IN).max(1);
            let fallback = if size > SMALLEST_PAGE { Fallback::Smaller } else { Fallback::None };
            let start = at.reached.saturating_sub(overlap);
            let offsets = (start..at.count.max(start + 1)).step_by((size - overlap) as usize);
            let read = |offset| async move {
                (offset, endpoint.read(Page::all(pattern).slice(size, offset), fallback).await)
            };
            let mut pages = stream::iter(offsets).map(read).buffered(self.concurrency);
            while let Some((offset, page)) = pages.next().await {
                let graph = match page {
                    Err(error) if error.kind() == ErrorKind::TooMuch && size > SMALLEST_PAGE => {
                        let asked = size.min(at.count.saturating_sub(offset));
                        self.size.shrink(asked.max(SMALLEST_PAGE), 0);
                        break;
                    }
                    page => {
                        page.map_err(|error| error.and(&format!("this was a page of {source}")))?
                    }
                };
                match self.take_page(&mut at, graph, offset, size).await? {
                    Next::Page => {}
                    Next::Plan => break,
                    Next::End { is_gapless } => {
                        return Ok(Pass { is_gapless, invalid: at.invalid.len() as u64 });
                    }
                }
            }
        }
    }

    async fn take_page(
        &mut self,
        at: &mut Position<'_>,
        graph: Graph,
        offset: u64,
        size: u64,
    ) -> Result<Next, Error> {
        let joins = offset == 0
            || graph.invalid.iter().any(|hash| at.invalid.contains(hash))
            || self.draft.overlaps(at.source, &graph).await?;
        if !joins {
            return Ok(at.go_back(offset, size));
        }
        let (received, invalid_before) = (graph.received(), at.invalid.len());
        at.invalid.extend(&graph.invalid);
        let new = self.draft.add(at.source, graph, &[]).await? + at.invalid.len() - invalid_before;
        let has_advanced = offset + received > at.reached;
        (at.reached, at.gaps_in_a_row) = (offset + received, 0);

        let may_be_capped = received >= self.endpoint.quirks.largest_answer();
        let is_past_count = at.reached >= at.count;
        if received < size && (!has_advanced || (is_past_count && !may_be_capped)) {
            return Ok(Next::End { is_gapless: true });
        }
        if is_past_count && (new == 0 || at.reached >= at.count.saturating_mul(2).max(size)) {
            // Many triples were added, or the endpoint ignores OFFSET and would go on for ever.
            let count = self.count(at.pattern).await?;
            if count <= at.reached {
                return Ok(Next::End { is_gapless: new == 0 || count == at.reached });
            }
            at.count = count;
        }
        if received < size && may_be_capped && !is_past_count {
            self.size.shrink(size.min(at.count - offset), received);
        }
        Ok(if received == size { Next::Page } else { Next::Plan })
    }
}

impl Position<'_> {
    /// Steps back from a gap at `offset` by half a page, doubling with each consecutive gap.
    fn go_back(&mut self, offset: u64, size: u64) -> Next {
        self.reached = offset.saturating_sub((size / 2) << self.gaps_in_a_row.min(32));
        self.gaps_in_a_row += 1;
        self.gaps += 1;
        match self.gaps > MOST_GAPS + self.count / size {
            true => Next::End { is_gapless: false },
            false => Next::Plan,
        }
    }
}
