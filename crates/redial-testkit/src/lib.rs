//! Loopback servers for redial's tests, scripted down to the socket.
//!
//! A [`Server`] answers each request with the next [`Reply`] of its script and records what it got
//! as a [`Hit`]. It runs on a thread of its own, so it serves blocking and async tests alike.
//!
//! It is strict. A request that a careful server would refuse, or could read in two ways, is not
//! answered, and fails the test when the server is dropped.

#![allow(clippy::unwrap_used, reason = "a test server that cannot work should fail the test")]

mod hit;
mod http1;
mod http2;
mod limit;
mod reply;
mod server;
mod strict;
mod tls;
pub mod vendors;

pub use hit::Hit;
pub use limit::{Limit, Limiter};
pub use reply::Reply;
pub use server::{Server, closed_port, eventually};
pub use tls::root_certificate;
