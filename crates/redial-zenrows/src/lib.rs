//! An unofficial client for the [ZenRows](https://www.zenrows.com) scraping API, on the `redial`
//! engine. It is not ZenRows' product and has not been run against the live API.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use redial_zenrows::{Params, ResponseType, ZenRows};
//!
//! let zenrows = ZenRows::new(&std::env::var("ZENROWS_API_KEY")?)?;
//! let params = Params::new().js_render(true).response_type(ResponseType::Markdown);
//! let page = zenrows.fetch("https://example.com").params(params).send().await?;
//!
//! println!("{:?} credits", page.credits());
//! println!("{}", page.error_for_status()?.text());
//! # Ok(()) }
//! ```
//!
//! 429, 502, 503 and 504 cost nothing and are retried, as is a connection that failed before the
//! request was sent. A connection that dropped afterwards is retried unless the request was a
//! `POST`. A timeout, a cancel, 422 and every other status are final.
//!
//! Batch, Crawl, preparation and usage are in [`jobs`].

mod api_error;
mod client;
pub mod jobs;
mod origin;
mod params;
mod request;
mod response;
mod rules;

pub use api_error::{ApiError, ApiErrorKind};
pub use client::{DEFAULT_BASE_URL, ZenRows, ZenRowsBuilder};
pub use origin::Inspector;
pub use params::{ExtractMode, Params, ResponseType, ScreenshotFormat};
pub use redial;
pub use request::Request;
pub use response::Response;
