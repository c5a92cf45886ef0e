//! The limits that real servers enforce, as state machines that take the time as an argument.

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
}

impl Limiter {
    /// Nothing has been used yet.
    pub fn new(limit: Limit) -> Self {
        Self { limit, requests: 0, in_flight: 0, used: 0.0, last: Duration::ZERO }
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
                let window = |time: Duration| (time.as_nanos() / length.as_nanos()) as u32;
                if window(now) > window(last) {
                    self.used = 0.0;
                }
                if self.used + cost > f64::from(quota) {
                    return Err(length * (window(now) + 1) - now);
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

    /// Counts a request that was refused, up to a debt of one burst.
    pub fn count_refusal(&mut self) {
        if let Limit::Bucket(_, burst) = self.limit {
            self.used = (self.used + 1.0).min(2.0 * f64::from(burst));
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
