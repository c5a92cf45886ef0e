//! The folder in which redial keeps answers that were paid for, so that no call is made twice.
//!
//! It has a manifest, and a sealed file for each call. The proxy finds a call by its `Idempotency-Key`,
//! and a script's [`Answers`] by what it asks. Only redial's own crates use this, and it may change.

mod answers;
pub mod entry;
pub mod folder;
pub mod hashing;
mod head;
mod identity;
pub mod incidental;
mod ledger;

pub use answers::{Answers, Found, Playback, Recording, Turn};
pub use head::Head;
pub use identity::Asked;
