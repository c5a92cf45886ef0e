//! The decisions behind [redial](https://docs.rs/redial), with no I/O.
//!
//! Most retry libraries ask "did it fail?". On a metered API that is the wrong question: a request
//! that failed may still have been served and charged. This crate asks what became of the attempt,
//! its [`Fate`], and lets a [`Policy`] decide from that whether and when to send it again.
//!
//! Time and randomness come in as arguments, so the code that runs in production also runs in a
//! simulation. To make real requests, use the `redial` crate, which re-exports what you need.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use http::{HeaderMap, HeaderValue, StatusCode};
//! use redial_policy::{Decision, Fate, Policy, Progress, Verdict};
//!
//! let policy = Policy::zenrows();
//! let mut headers = HeaderMap::new();
//! headers.insert("retry-after", HeaderValue::from_static("5"));
//!
//! let status = StatusCode::TOO_MANY_REQUESTS;
//! let outcome = policy.judge(status, &headers, Verdict::ByStatus, SystemTime::now());
//! assert_eq!(outcome.fate, Fate::Refused);
//!
//! let Decision::Retry(wait) = policy.decide(&outcome, &Progress::new(), 0.5) else { panic!() };
//! assert_eq!(wait.duration, Duration::from_secs(5));
//! ```

mod answer;
mod builder;
mod built_in;
mod cause;
mod config;
mod decision;
mod estimate;
mod fate;
mod findings;
mod gate;
mod hint;
mod hint_form;
mod judge;
mod outcome;
mod outline;
mod pacer;
mod part;
mod pattern;
mod policies;
mod policy;
mod proxying;
mod quota;
mod rate;
mod rule;
mod sign;
mod stop;
mod times;
mod tokens;
mod usage;

pub use answer::Answer;
pub use builder::{PolicyBuilder, PolicyError};
pub use cause::Cause;
pub use config::ConfigError;
pub use decision::{Decision, Progress, Wait};
pub use estimate::Estimate;
pub use fate::Fate;
pub use gate::{Gate, Next, Queue, Rank, Signal, Ticket};
pub use hint::Hint;
pub use hint_form::HintForm;
pub use judge::{Judge, Judgement};
pub use outcome::{Outcome, Verdict};
pub use pacer::Pacer;
pub use part::Part;
pub use policies::Policies;
pub use policy::{Counted, Policy, Resend, Timeouts};
pub use proxying::Proxying;
pub use rate::{Rate, RateBy};
pub use rule::Covers;
pub use stop::Stop;
pub use tokens::{Reservation, Tokens};
pub use usage::Usage;
