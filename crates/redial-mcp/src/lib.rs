//! An MCP server that reads pages and runs ZenRows' jobs, on the `redial` engine. It takes the place
//! of ZenRows' server for all but its browser tools, and is not ZenRows' product.
//!
//! A cancel always arrives: it ends a wait at once, drops the request in flight and sends no more.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use redial_zenrows::ZenRows;
//!
//! let zenrows = ZenRows::builder("key").policy(redial::Policy::mcp()).build()?;
//! let scraper = redial_scrape::Scraper::zenrows(zenrows);
//! redial_mcp::serve_stdio(scraper, redial_mcp::Settings::default(), Default::default()).await?;
//! # Ok(()) }
//! ```

mod batch;
mod handler;
mod hosted;
mod prompts;
mod settings;
mod stdio;
mod tools;

pub use hosted::Hosted;
pub use redial_serve::Calls;
pub use settings::{Guard, Settings};
pub use stdio::serve_stdio;
pub use tools::Tools;

const LARGEST_MESSAGE: usize = 1 << 20;
