//! The gate, driven by the real loop in virtual time.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

mod api;
mod limits;
mod rules;
mod scopes;
mod simulation;
mod sweep;
mod workloads;
