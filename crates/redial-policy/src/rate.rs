//! Limits that the user declares, which are never crossed.

use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{PolicyError, times};

/// Requests reach the server a little unevenly, so each window is taken to be longer by this share
/// of it, and by no more than [`LONGEST_MARGIN`].
const MARGIN: f64 = 0.03;
const LONGEST_MARGIN: Duration = Duration::from_secs(1);

/// Timers are coarse, so the even pace may make up for this much lateness.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A window remembers its requests in at most this many groups, however many it allows.
const GROUPS: u32 = 1000;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// At most so many requests in any period, written as `3/s`, `500/m`, `5000/h`, `10000/d` or `30/6s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    period: Duration,
}

impl FromStr for Rate {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let parse = || {
            let lower = text.to_ascii_lowercase();
            let (count, period) = lower.split_once('/')?;
            let period = period.trim();
            let (times, unit) = period.split_at(period.find(char::is_alphabetic)?);
            let times = if times.is_empty() { "1" } else { times.trim() };
            let period = match unit {
                "d" | "day" | "days" => times::with_units(&format!("{times}h"))?.checked_mul(24)?,
                _ => times::with_units(&format!("{times}{unit}"))?,
            };
            let count = count.trim().parse().ok().filter(|count| *count > 0)?;
            (!period.is_zero() && period <= LONGEST_PERIOD).then_some(Self { count, period })
        };
        parse().ok_or_else(|| {
            PolicyError::new(
                "a rate",
                format!("{text:?}"),
                "a whole number for a period, such as 3/s, 500/m or 30/6s",
            )
        })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}s", self.count, self.period.as_secs_f64())
    }
}

/// Says when the next request keeps to some [`Rate`]s. Every `now` is the time since a fixed moment.
///
/// Each holds in any sliding window. The one with the shortest period also spaces the requests
/// evenly, since many servers allow no burst.
#[derive(Clone, Debug, Default)]
pub struct Pacer {
    windows: Vec<Window>,
    gap: Duration,
    next: Duration,
}

#[derive(Clone, Debug)]
struct Window {
    count: u32,
    length: Duration,
    /// The requests in it, oldest first.
    groups: VecDeque<Group>,
    used: u32,
}

/// Requests close together, which all count as sent when the last was.
#[derive(Clone, Copy, Debug)]
struct Group {
    first: Duration,
    last: Duration,
    count: u32,
}

impl Pacer {
    /// Nothing has been sent yet.
    pub fn new(rates: &[Rate]) -> Self {
        let window = |rate: &Rate| {
            let length = rate.period + rate.period.mul_f64(MARGIN).min(LONGEST_MARGIN);
            Window { count: rate.count, length, groups: VecDeque::new(), used: 0 }
        };
        let windows: Vec<_> = rates.iter().map(window).collect();
        let shortest = windows.iter().min_by_key(|window| (window.length, window.count));
        let gap = shortest.map_or(Duration::ZERO, |window| window.length / window.count);
        Self { windows, gap, next: Duration::ZERO }
    }

    /// When the next request may go.
    pub fn due(&self) -> Duration {
        let full = self.windows.iter().filter(|window| window.used >= window.count);
        full.filter_map(|it| Some(it.groups.front()?.last + it.length))
            .fold(self.next, Duration::max)
    }

    /// Notes that a request goes now, which is no earlier than it was due.
    pub fn sent(&mut self, now: Duration) {
        self.next = self.next.max(now.saturating_sub(TIMER_SLACK)) + self.gap;
        for Window { length, groups, used, .. } in &mut self.windows {
            while let Some(group) = groups.pop_front_if(|group| group.last + *length <= now) {
                *used -= group.count;
            }
            match groups.back_mut().filter(|group| now < group.first + *length / GROUPS) {
                Some(group) => (group.last, group.count) = (now, group.count + 1),
                None => groups.push_back(Group { first: now, last: now, count: 1 }),
            }
            *used = used.saturating_add(1);
        }
    }

    /// When it will be as good as a new one.
    pub fn forgets_at(&self) -> Duration {
        let ends = self.windows.iter().filter_map(|it| Some(it.groups.back()?.last + it.length));
        ends.max().unwrap_or_default()
    }
}
