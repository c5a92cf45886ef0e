//! An HTTP client for metered and rate-limited APIs.
//!
//! It knows whether each attempt was served, sends again only what is safe to send again, waits as
//! long as the server asks, and stops the moment nobody is waiting.
//!
//! ```no_run
//! # async fn run() -> Result<(), redial::Error> {
//! let client = redial::Client::new();
//! let response = client.get("https://api.example.com/orders").send().await?;
//!
//! println!("{} after {} attempts", response.status(), response.report().attempts().len());
//! println!("{}", response.text());
//! # Ok(()) }
//! ```
//!
//! # Fates
//!
//! Every attempt ends in one of four [`Fate`]s, and the [`Policy`] decides from the fate whether
//! there is another. When retries end, the last response comes back whole as `Ok`, whatever its
//! status. An [`Error`] means that there is no whole response. Both carry a [`Report`], which tells
//! whether the work may have been done:
//!
//! ```no_run
//! # async fn run(client: redial::Client) {
//! use redial::Fate;
//!
//! if let Err(error) = client.post("https://api.example.com/charges").body("amount=5").send().await {
//!     match error.report().worst_fate() {
//!         Fate::NotSent | Fate::Refused => println!("nothing was charged"),
//!         Fate::MaybeServed | Fate::Served => println!("look before charging again: {error}"),
//!     }
//! }
//! # }
//! ```
//!
//! # Real APIs
//!
//! A client knows the refusals, hints and limits of well-known APIs by their hosts. [`Policies`] reads
//! those of others from TOML, and chooses one by name:
//!
//! ```
//! let policies = redial::Policies::from_toml(r#"
//!     [policy.mine]
//!     based-on = "openai"
//!     rate = "500/m"
//! "#)?;
//! let client = redial::Client::builder().policies(policies.always("mine")?).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Cancelling
//!
//! Drop the future, or pass a token to [`Request::cancel_on`] to get the report as well. Either
//! ends a wait at once, drops the request in flight and sends nothing more.

#[cfg(any(feature = "middleware", feature = "tower"))]
mod adapters;
mod body;
mod cancel;
mod client;
mod cookies;
pub mod credentials;
mod decode;
mod engine;
mod error;
mod exchange;
mod failure;
#[cfg(feature = "fleet")]
mod fleet;
mod framing;
mod gates;
mod hooks;
mod input;
mod inspect;
mod judging;
mod key;
mod partial;
mod plan;
mod public;
mod redirect;
mod report;
mod request;
mod response;
mod resume;
mod retry;
mod route;
mod secrets;
#[doc(hidden)]
pub mod sender;
mod spend;
mod stats;
#[cfg(feature = "serde")]
#[doc(hidden)]
pub mod status;
mod stream;
mod target;
mod transport;
mod upload;
mod veto;

#[cfg(feature = "middleware")]
pub use adapters::RetryMiddleware;
#[cfg(feature = "tower")]
pub use adapters::{ResponseBody, RetryLayer, RetryService, SendOnce};
pub use body::Body;
pub use client::{Client, ClientBuilder, DEFAULT_BODY_LIMIT};
pub use error::{Error, InvalidInput};
#[cfg(feature = "fleet")]
pub use fleet::Fleet;
pub use hooks::Hooks;
pub use input::{parse_header, parse_url};
pub use inspect::Inspect;
pub use partial::Partial;
pub use redial_policy::{
    Cause, ConfigError, Estimate, Fate, HintForm, Judgement, Part, Policies, Policy, PolicyBuilder,
    PolicyError, Proxying, Rate, RateBy, Resend, Stop, Timeouts, Usage, Verdict, Wait,
};
pub use redirect::Redirects;
pub use report::{Attempt, Report};
pub use request::Request;
pub use response::Response;
pub use retry::Retry;
pub use secrets::{without_credentials, without_password};
pub use spend::{Charge, OverCap, Price, Reservation, Spend};
pub use stats::{GateStats, Stats};
pub use stream::Streaming;
pub use target::{Cost, Scope};
pub use tokio_util::sync::CancellationToken;
pub use transport::{Download, Transport, TransportError};
pub use upload::UploadProgress;
pub use veto::Veto;
pub use {bytes::Bytes, http, url::Url};
