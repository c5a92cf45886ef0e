//! The gate, driven by the real loop in virtual time.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod api;
mod blame;
mod draw;
mod limits;
mod odd_servers;
mod recovery;
mod rules;
mod scenario;
mod scopes;
mod server;
mod short_runs;
mod simulation;
mod sweep;
mod waits;
mod workloads;
