//! Decides which rows become calls, so that one slow site does not hold up the rest.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::id::Id;
use crate::past::Past;
use crate::site::Site;

/// How far the input is read ahead, past sites that are busy, in bytes of memory.
const READ_AHEAD: usize = 8 << 20;

/// No further call starts while those under way hold this much.
const LIVE_BYTES: usize = 256 << 20;

/// The most idle sites whose failures are remembered.
const MOST_TROUBLED: usize = 65_536;

/// How many extra calls a lane may start from its backlog to probe an apparent outage.
const MOST_SCOUTS: usize = 200;

/// Calls started beyond the concurrency, which keep the slots busy until more are started.
pub(crate) const SPARE_CALLS: usize = 16;

/// A row that is to be called.
#[derive(Debug)]
pub(crate) struct Task<T> {
    pub(crate) id: Id,
    pub(crate) line: u64,
    pub(crate) item: T,
    pub(crate) size: usize,
    /// The row's result from earlier runs, if it is being sent again.
    pub(crate) past: Option<Box<Past>>,
}

#[derive(Debug)]
struct Lane<T> {
    site: Arc<Site>,
    live: usize,
    backlog: VecDeque<Task<T>>,
    /// Whether a call has ended since the last call of `scouts`.
    has_moved: bool,
}

#[derive(Debug)]
pub(crate) struct Lanes<T> {
    lanes: HashMap<String, Lane<T>>,
    /// The most calls in progress for one site. It normally exceeds the concurrency, so that calls
    /// in back-off leave no slot idle and the gate has first attempts to probe with.
    most_in_lane: usize,
    most_live: usize,
    most_scouts: usize,
    live: usize,
    live_bytes: usize,
    backlog_bytes: usize,
    troubled: HashMap<String, Arc<Site>>,
}

impl<T> Lanes<T> {
    /// With `is_wary`, no more calls start than there are slots. A queued call would otherwise be
    /// sent before the previous failure had counted towards `--stop-after`.
    pub(crate) fn new(concurrency: usize, is_wary: bool) -> Self {
        let most_in_lane = if is_wary { concurrency } else { 2 * concurrency + SPARE_CALLS };
        Self {
            lanes: HashMap::new(),
            most_in_lane,
            most_live: 2 * most_in_lane + 1000,
            most_scouts: MOST_SCOUTS,
            live: 0,
            live_bytes: 0,
            backlog_bytes: 0,
            troubled: HashMap::new(),
        }
    }

    /// One call at a time for each site, in the order of the input.
    pub(crate) fn in_order() -> Self {
        Self { most_scouts: 0, ..Self::new(1, true) }
    }

    pub(crate) fn have_room(&self) -> bool {
        self.live < self.most_live
            && self.live_bytes < LIVE_BYTES
            && self.backlog_bytes < READ_AHEAD
    }

    /// Returns the row if its call may start now.
    pub(crate) fn offer(&mut self, site: &str, row: Task<T>) -> Option<Task<T>> {
        let lane = self.lanes.entry(site.to_owned()).or_insert_with(|| Lane {
            site: self.troubled.remove(site).unwrap_or_default(),
            live: 0,
            backlog: VecDeque::new(),
            has_moved: false,
        });
        if lane.live >= self.most_in_lane {
            self.backlog_bytes += weight(&row);
            lane.backlog.push_back(row);
            return None;
        }
        lane.live += 1;
        (self.live, self.live_bytes) = (self.live + 1, self.live_bytes + row.size);
        Some(row)
    }

    /// The state of a site that has a live call.
    pub(crate) fn site(&self, site: &str) -> Arc<Site> {
        self.lanes.get(site).map(|lane| lane.site.clone()).unwrap_or_default()
    }

    /// Takes out every row that has not been started.
    pub(crate) fn take_backlog(&mut self) -> Vec<Task<T>> {
        self.backlog_bytes = 0;
        self.lanes.values_mut().flat_map(|lane| lane.backlog.drain(..)).collect()
    }

    /// Picks a random waiting row from each lane that has made no progress. To the gate, a block
    /// of URLs that always fail looks like an outage until a URL outside the block succeeds.
    pub(crate) fn scouts(&mut self) -> Vec<(String, Task<T>)> {
        let mut scouts = Vec::new();
        for (site, lane) in &mut self.lanes {
            let stands_still = !std::mem::take(&mut lane.has_moved) && !lane.backlog.is_empty();
            if stands_still
                && lane.live < self.most_in_lane + self.most_scouts
                && let Some(row) = lane.backlog.remove(fastrand::usize(..lane.backlog.len()))
            {
                (lane.live, self.live) = (lane.live + 1, self.live + 1);
                self.backlog_bytes -= weight(&row);
                self.live_bytes += row.size;
                scouts.push((site.clone(), row));
            }
        }
        scouts
    }

    /// Notes that the call of a row of this `size` has ended, and returns the row that takes its
    /// place, if one is `wanted`.
    pub(crate) fn end(&mut self, site: &str, size: usize, wanted: bool) -> Option<Task<T>> {
        let lane = self.lanes.get_mut(site)?;
        (lane.has_moved, self.live_bytes) = (true, self.live_bytes - size);
        if let Some(row) = lane.backlog.pop_front_if(|_| wanted && lane.live <= self.most_in_lane) {
            self.backlog_bytes -= weight(&row);
            self.live_bytes += row.size;
            return Some(row);
        }
        lane.live -= 1;
        self.live -= 1;
        if lane.live == 0
            && lane.backlog.is_empty()
            && let Some((name, lane)) = self.lanes.remove_entry(site)
            && lane.site.is_troubled()
            && self.troubled.len() < MOST_TROUBLED
        {
            self.troubled.insert(name, lane.site);
        }
        None
    }
}

fn weight<T>(row: &Task<T>) -> usize {
    2 * size_of::<Task<T>>() + row.size
}
