//! The limits that real servers enforce, as state machines that take the time as an argument.

use std::collections::VecDeque;
use std::time::Duration;

/// A server's rule for refusing requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// So many at once.
    Slots(u32),
    /// A token bucket: so many a second, and so many in a burst.
    Bucket(f64, u32),
    /// So many in each fixed window.
    Window(u32, Duration),
    /// So many in a window that starts with its first request, as in express-rate-limit.
    WindowFromFirst(u32, Duration),
    /// So many in any stretch of this length.
    SlidingLog(u32, Duration),
    /// This window's count and a fading share of the last one's, as in HAProxy.
    SlidingCounter(u32, Duration),
    /// Nothing between these two times.
    Outage(Duration, Duration),
    /// All but every nth request.
    Flaky(u64),
}

/// A [`Limit`] and what has been used of it.
#[derive(Clone, Debug)]
pub struct Limiter {
    /// The rule, which may be changed at any time.
    pub limit: Limit,
    requests: u64,
    in_flight: u32,
    used: f64,
    last: Duration,
    /// When the requests were taken that a sliding log, or a window from its first, still counts.
    log: VecDeque<Duration>,
    /// A sliding counter's count of the window before this one.
    used_before: f64,
}

impl Limiter {
    /// Nothing has been used yet.
    pub fn new(limit: Limit) -> Self {
        let (requests, in_flight, used, last, log, used_before) = Default::default();
        Self { limit, requests, in_flight, used, last, log, used_before }
    }

    /// Takes a request, or tells how long it would have to wait.
    pub fn admit(&mut self, now: Duration) -> Result<(), Duration> {
        self.admit_costing(now, 1.0)
    }

    /// The same for a request that takes this much of a bucket or a window.
    pub fn admit_costing(&mut self, now: Duration, cost: f64) -> Result<(), Duration> {
        let last = std::mem::replace(&mut self.last, now);
        self.requests += 1;
        match self.limit {
            Limit::Slots(slots) if self.in_flight >= slots => return Err(Duration::ZERO),
            Limit::Bucket(rate, burst) => {
                self.used = (self.used - (now - last).as_secs_f64() * rate).max(0.0);
                let short = self.used + cost - f64::from(burst);
                if short > 1e-9 {
                    return Err(Duration::from_secs_f64(short / rate));
                }
            }
            Limit::Window(quota, length) => {
                if window(now, length) > window(last, length) {
                    self.used = 0.0;
                }
                if self.used + cost > f64::from(quota) {
                    return Err(self.reset(now));
                }
            }
            Limit::WindowFromFirst(quota, length) | Limit::SlidingLog(quota, length) => {
                while self.log.pop_front_if(|first| *first + length <= now).is_some() {
                    if matches!(self.limit, Limit::WindowFromFirst(..)) {
                        self.log.clear();
                    }
                }
                self.used = self.log.len() as f64;
                if self.used >= f64::from(quota) {
                    return Err(self.reset(now));
                }
                self.log.push_back(now);
            }
            Limit::SlidingCounter(quota, length) => {
                match window(now, length) - window(last, length) {
                    0 => {}
                    1 => self.used_before = std::mem::take(&mut self.used),
                    _ => (self.used_before, self.used) = (0.0, 0.0),
                }
                let left = self.reset(now);
                let fading = self.used_before * left.div_duration_f64(length);
                let excess = self.used + fading + cost - f64::from(quota);
                if excess > 1e-6 {
                    return Err(left.mul_f64((excess / fading).min(1.0)));
                }
            }
            Limit::Outage(from, to) if (from..to).contains(&now) => return Err(to - now),
            Limit::Flaky(every) if self.requests.is_multiple_of(every) => {
                return Err(Duration::ZERO);
            }
            _ => {}
        }
        self.used += cost;
        self.in_flight += 1;
        Ok(())
    }

    /// Counts a request that was refused: in a bucket up to a debt of one burst, and in a sliding
    /// counter like any other.
    pub fn count_refusal(&mut self) {
        match self.limit {
            Limit::Bucket(_, burst) => self.used = (self.used + 1.0).min(2.0 * f64::from(burst)),
            Limit::SlidingCounter(..) => self.used += 1.0,
            _ => {}
        }
    }

    /// The time until a window ends, or its oldest request leaves a sliding log.
    pub fn reset(&self, now: Duration) -> Duration {
        match self.limit {
            Limit::Window(_, length) | Limit::SlidingCounter(_, length) => {
                length * (window(now, length) + 1) - now
            }
            Limit::WindowFromFirst(_, length) | Limit::SlidingLog(_, length) => {
                self.log.front().map_or(length, |first| (*first + length).saturating_sub(now))
            }
            _ => Duration::ZERO,
        }
    }

    /// How much of a bucket or a window was in use at the last request.
    pub fn used(&self) -> f64 {
        self.used
    }

    /// Ends a request that was taken.
    pub fn finish(&mut self) {
        self.in_flight -= 1;
    }
}

/// The number of the fixed window of this `length` that `time` falls in.
fn window(time: Duration, length: Duration) -> u32 {
    (time.as_nanos() / length.as_nanos()) as u32
}
