//! Drives the built binary as a user would, against scripted models. `harness` says how to write a test.

// Clippy allows this in `#[test]` functions alone, not in their helpers.
#![allow(clippy::unwrap_used)]

mod examples;
mod guided;
mod harness;
mod mcp_server;
mod specs;
