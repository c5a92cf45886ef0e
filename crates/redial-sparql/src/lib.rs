//! Runs SPARQL `CONSTRUCT` queries on the `redial` engine. It waits as long as an endpoint asks,
//! and never calls a partial result complete.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! use futures_util::TryStreamExt;
//! use redial_sparql::{Construct, Endpoint};
//!
//! let endpoint = Endpoint::builder("https://example.org/sparql").contact("you@example.org").build()?;
//! let graph = endpoint.construct(&"CONSTRUCT WHERE { ?s a ?type }".parse::<Construct>()?).await?;
//!
//! let mut triples = graph.triples();
//! while let Some(triple) = triples.try_next().await? {
//!     println!("{triple} .");
//! }
//! # Ok(()) }
//! ```
//!
//! A response is spooled to a temporary file, and counts only once it has ended and been checked.
//! For more than an endpoint gives in one response, use a [`Harvest`]. Drop a future to cancel it.

mod answer;
mod endpoint;
mod error;
mod graph;
mod harvest;
mod query;

pub use endpoint::{Endpoint, EndpointBuilder};
pub use error::{Error, ErrorKind, Mend};
pub use graph::Graph;
pub use harvest::{Format, Harvest, Summary};
pub use query::{Construct, Select};
pub use {oxrdf, redial};

/// 128 bits that stand for a row or a triple.
fn fingerprint(bytes: &[u8]) -> u128 {
    use sha2::{Digest, Sha256};
    Sha256::digest(bytes).iter().take(16).fold(0, |hash, byte| hash << 8 | u128::from(*byte))
}
