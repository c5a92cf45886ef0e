//! Runs SPARQL queries on the `redial` engine. It waits as long as an endpoint asks,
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
//! For more than an endpoint gives in one response, use a [`Dump`] for whole graphs, a
//! [`Harvest`] for a `CONSTRUCT`, or a [`Selection`] for a `SELECT`. Drop a future to cancel it.

mod answer;
mod dump;
mod endpoint;
mod error;
mod graph;
mod harvest;
mod output;
mod patience;
mod query;
mod quirks;
mod selection;
mod summary;

pub use dump::Dump;
pub use endpoint::{Endpoint, EndpointBuilder};
pub use error::{Error, ErrorKind, Mend};
pub use graph::Graph;
pub use harvest::Harvest;
pub use output::Format;
pub use query::{Construct, Select};
pub use selection::{Selection, TableFormat};
pub use summary::Summary;
pub use {oxrdf, redial};

/// A stable 128-bit hash of a row or a triple.
fn fingerprint(bytes: &[u8]) -> u128 {
    use sha2::{Digest, Sha256};
    Sha256::digest(bytes).iter().take(16).fold(0, |hash, byte| hash << 8 | u128::from(*byte))
}

/// A 64-bit hash for use within one process. A collision makes a count come out short, so it cannot
/// lose data silently.
fn short_hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
