//! Keeps requests to the rates that the user has declared.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Policy, Rate};

/// Requests reach the server a little unevenly, so each window is taken to be longer by this share
/// of it, and by no more than [`LONGEST_MARGIN`].
const MARGIN: f64 = 0.03;
const LONGEST_MARGIN: Duration = Duration::from_secs(1);

/// Timers are coarse, so the even pace may make up for this much lateness.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// From this gap on, timer error is negligible, so catching up never exceeds the declared rate.
const WIDE_GAP: Duration = Duration::from_millis(25);

/// A window remembers its requests in at most this many groups, however many it allows.
const GROUPS: u32 = 1000;

/// Says when the next request keeps to a policy's declared [`Rate`]s of requests and of tokens.
/// Every `now` is the time since a fixed moment.
///
/// Each rate holds in any sliding window. The rate of requests with the shortest period also spaces
/// them evenly, since many servers allow no burst.
///
/// A fleet stores it under these names, which `rates-v2.json` in the `redial` crate pins.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pacer {
    windows: Vec<Window>,
    gap: Duration,
    next: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Window {
    counts_tokens: bool,
    limit: u64,
    length: Duration,
    /// What is in it, oldest first.
    groups: VecDeque<Group>,
    used: u64,
}

/// Requests sent close together, which all count as sent at the time of the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    first: Duration,
    last: Duration,
    amount: u64,
}

impl Pacer {
    /// Nothing has been sent yet.
    pub fn new(policy: &Policy) -> Self {
        let requests = policy.rates.iter().map(|rate| Window::new(rate, false));
        let shortest = policy.rates.iter().min_by_key(|rate| (rate.period, rate.count));
        Self {
            windows: requests
                .chain(policy.token_rates.iter().map(|it| Window::new(it, true)))
                .collect(),
            gap: shortest.map_or(Duration::ZERO, |rate| with_margin(rate.period) / rate.count),
            next: Duration::ZERO,
        }
    }

    /// Adds those of the policy's request rates that the pacer does not have yet.
    pub fn adopt(&mut self, policy: &Policy) {
        for new in policy.rates.iter().map(|rate| Window::new(rate, false)) {
            let is_same = |it: &Window| {
                (it.counts_tokens, it.limit, it.length) == (false, new.limit, new.length)
            };
            if !self.windows.iter().any(is_same) {
                self.windows.push(new);
            }
        }
    }

    /// Whether it has no rate to keep.
    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    /// When a request of so many `tokens` may go.
    pub fn due(&self, tokens: u64) -> Duration {
        self.windows.iter().filter_map(|window| window.due(tokens)).fold(self.next, Duration::max)
    }

    /// Records a request that is sent `now`, no earlier than it was due. It is counted `times`
    /// times, for a process that has only a share of the rates.
    pub fn sent(&mut self, now: Duration, tokens: u64, times: u32) {
        let margin = if self.gap < WIDE_GAP { TIMER_SLACK } else { self.gap.mul_f64(MARGIN / 2.0) };
        let from = self.next.max(now.saturating_sub(margin.min(TIMER_SLACK)));
        self.next = from.saturating_add(self.gap.saturating_mul(times));
        for window in &mut self.windows {
            window.add(now, window.amount(tokens).saturating_mul(times.into()));
        }
    }

    /// Corrects the tokens of the request that was sent `at` that time from `reserved` to `used`.
    pub fn settle(&mut self, at: Duration, reserved: u64, used: u64) {
        for window in self.windows.iter_mut().filter(|window| window.counts_tokens) {
            let (reserved, used) = (window.amount(reserved), window.amount(used));
            if let Some(group) = window.groups.iter_mut().rfind(|group| group.first <= at) {
                let others = window.used.saturating_sub(group.amount);
                group.amount = group.amount.saturating_sub(reserved).saturating_add(used);
                window.used = others.saturating_add(group.amount);
            }
        }
    }

    /// Moves all past requests later by `late`, since they may have reached the server that late.
    pub fn delay(&mut self, late: Duration) {
        let groups = self.windows.iter_mut().flat_map(|window| &mut window.groups);
        for time in groups.map(|group| &mut group.last).chain([&mut self.next]) {
            *time = time.saturating_add(late);
        }
    }

    /// Notes that the request which was `sent` then may have reached the server only `at` this time.
    pub fn arrived(&mut self, sent: Duration, at: Duration) {
        for window in &mut self.windows {
            if let Some(group) = window.groups.iter_mut().rfind(|group| group.first <= sent) {
                group.last = group.last.max(at);
            }
        }
    }

    /// Handles a clock that was set back: if the last request is more than `lead` in the future,
    /// shifts all times so that it was sent `now`.
    pub fn rewind(&mut self, now: Duration, lead: Duration) {
        let lasts = self.windows.iter().filter_map(|window| Some(window.groups.back()?.last));
        let step = lasts.max().unwrap_or_default().saturating_sub(now);
        if step > lead {
            let groups = self.windows.iter_mut().flat_map(|window| &mut window.groups);
            for time in groups.flat_map(|it| [&mut it.first, &mut it.last]).chain([&mut self.next])
            {
                *time = time.saturating_sub(step);
            }
        }
    }

    /// When the last request leaves every window, after which this state can be dropped.
    pub fn forgets_at(&self) -> Duration {
        let ends = self
            .windows
            .iter()
            .filter_map(|it| Some(it.groups.back()?.last.saturating_add(it.length)));
        ends.max().unwrap_or_default()
    }
}

fn with_margin(period: Duration) -> Duration {
    period + period.mul_f64(MARGIN).min(LONGEST_MARGIN)
}

impl Window {
    fn new(rate: &Rate, counts_tokens: bool) -> Self {
        let (limit, length) = (rate.count.into(), with_margin(rate.period));
        Self { counts_tokens, limit, length, groups: VecDeque::new(), used: 0 }
    }

    fn amount(&self, tokens: u64) -> u64 {
        if self.counts_tokens { tokens.min(self.limit) } else { 1 }
    }

    /// When enough usage has expired for this request to fit, or `None` if it fits already.
    fn due(&self, tokens: u64) -> Option<Duration> {
        let excess = self.used.saturating_add(self.amount(tokens)).saturating_sub(self.limit);
        let mut freed = 0_u64;
        let last_to_leave = self.groups.iter().take_while(|_| excess > 0).find(|group| {
            freed = freed.saturating_add(group.amount);
            freed >= excess
        });
        last_to_leave.map(|group| group.last.saturating_add(self.length))
    }

    fn add(&mut self, now: Duration, amount: u64) {
        let Self { length, groups, used, .. } = self;
        while let Some(group) = groups.pop_front_if(|it| it.last.saturating_add(*length) <= now) {
            *used = used.saturating_sub(group.amount);
        }
        match groups.back_mut().filter(|group| now.saturating_sub(group.first) < *length / GROUPS) {
            Some(group) => {
                (group.last, group.amount) =
                    (group.last.max(now), group.amount.saturating_add(amount))
            }
            None => groups.push_back(Group { first: now, last: now, amount }),
        }
        *used = used.saturating_add(amount);
    }
}
