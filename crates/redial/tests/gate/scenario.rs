//! A modelled server and the load that is put on it.

use std::time::Duration;

use fastrand::Rng;
use redial_testkit::Limit;

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) seed: u64,
    pub(crate) limit: Limit,
    /// The limit once half of the calls have been served.
    pub(crate) later_limit: Option<Limit>,
    pub(crate) quirk: Quirk,
    pub(crate) status: u16,
    pub(crate) retry_after: bool,
    /// The share of requests that are refused at random.
    pub(crate) noise: f64,
    pub(crate) mean_work: Duration,
    /// Whether the time of work is Pareto-distributed, or always the same.
    pub(crate) heavy_tail: bool,
    pub(crate) round_trip: Duration,
    pub(crate) calls: usize,
    /// Workers that each make one call after another.
    pub(crate) concurrency: usize,
    /// How many clients share the workers. Each has a gate of its own.
    pub(crate) clients: usize,
    /// Each client starts this much later than the one before.
    pub(crate) lateness: Duration,
    /// Whether each client is a bulk run: it has calls of its own, as many slots as there are
    /// workers, and more calls under way than slots.
    pub(crate) is_bulk: bool,
    /// The requests a second of a steady foreign client, which never retries.
    pub(crate) foreign_rate: f64,
    /// A request takes up to this long to reach the server.
    pub(crate) jitter: Duration,
    /// The count of retries that the user has given.
    pub(crate) retries: Option<u32>,
    /// The vendor's policy that is used in place of `standard`.
    pub(crate) vendor: Option<&'static str>,
}

/// How a scenario departs from a textbook limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quirk {
    None,
    /// The user has declared the limit as a rate.
    Declared,
    StatesSlots,
    /// Each answer says what is left of the window.
    StatesQuota,
    /// The same, with the reset rounded up to whole seconds.
    StatesWholeSeconds,
    /// The same, with the reset as a Unix time that is rounded up, and a `Date` that is rounded down.
    StatesUnixTime,
    /// Calls cost up to this many tokens, and each answer says how many are left.
    StatesTokens(u32),
    /// Calls take up to this much of the limit, and nothing says so.
    Costs(u32),
    /// The headers come at once, and the work is done while the body streams.
    Streams,
    /// A refusal takes this long.
    LateRefusals(Duration),
    RefusalsCount,
    /// A refusal has `X-Retry-In` beside its `Retry-After`, as Traefik's does.
    StatesExactWait,
    /// A refusal is followed by this long in which all is refused.
    Penalty(Duration),
    /// The same, and each refusal in that time starts it anew.
    RenewedPenalty(Duration),
    /// A bucket holds each request back until those before it have drained.
    Delays,
    /// Requests wait for a slot, and are refused after this long.
    QueuesFor(Duration),
    SecondLimit(Limit),
    /// Only this share of the calls, which have a path of their own, is under the limit.
    ByRoute(f64),
    /// Requests wait for a slot, and the client gives up after this long.
    Queues(Duration),
    /// This share of the URLs is always refused.
    AlwaysRefused(f64),
    /// The client's machine stands still for up to this long, again and again.
    LateTimers(Duration),
}

/// What the server makes of one call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) number: usize,
    pub(crate) cost: u32,
    pub(crate) is_limited: bool,
    pub(crate) is_servable: bool,
}

impl Call {
    pub(crate) const USUAL: Self = Self { number: 0, cost: 1, is_limited: true, is_servable: true };
}

impl Scenario {
    pub(crate) fn new(limit: Limit, status: u16, work_ms: u64) -> Self {
        Self {
            seed: 1,
            limit,
            later_limit: None,
            quirk: Quirk::None,
            status,
            retry_after: false,
            noise: 0.0,
            mean_work: Duration::from_millis(work_ms),
            heavy_tail: false,
            round_trip: Duration::ZERO,
            calls: 500,
            concurrency: 50,
            clients: 1,
            lateness: Duration::ZERO,
            is_bulk: false,
            foreign_rate: 0.0,
            jitter: Duration::ZERO,
            retries: None,
            vendor: None,
        }
    }

    pub(crate) fn call(&self, number: usize) -> Call {
        let random = Rng::with_seed(!self.seed << 32 | number as u64).f64();
        let usual = Call { number, ..Call::USUAL };
        match self.quirk {
            Quirk::StatesTokens(most) | Quirk::Costs(most) => {
                Call { cost: (f64::from(most).powf(random) as u32).max(most / 20).max(1), ..usual }
            }
            Quirk::ByRoute(share) => Call { is_limited: random < share, ..usual },
            Quirk::AlwaysRefused(share) => Call { is_servable: random >= share, ..usual },
            _ => usual,
        }
    }

    pub(crate) fn servable(&self) -> impl Iterator<Item = Call> {
        (0..self.calls).map(|number| self.call(number)).filter(|call| call.is_servable)
    }

    /// How long the server works on the `nth` request that it takes.
    pub(crate) fn work(&self, nth: usize) -> Duration {
        let random = Rng::with_seed(self.seed << 32 | nth as u64).f64();
        let factor = if self.heavy_tail { 0.5 / random.max(1e-6).sqrt() } else { 1.0 };
        Duration::from_millis(self.mean_work.mul_f64(factor).as_millis().clamp(1, 55_000) as u64)
    }
}
