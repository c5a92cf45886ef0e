//! The files that let redial's bulk runs and harvests survive a crash: an append-only [`Journal`],
//! and the [`Draft`] of a file that appears whole or not at all.

mod crash;
mod draft;
mod journal;

pub use draft::{Draft, publish};
pub use journal::{Error, Journal, Kind, Problem};
