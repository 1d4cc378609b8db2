//! One set of tests over all five wire formats, against scripted servers that are as strict as the real ones.

// Clippy allows this in `#[test]` functions alone, not in their helpers.
#![allow(clippy::unwrap_used)]

mod caller;
mod conversations;
mod damage;
mod live;
mod mistakes;
mod models;
mod network;
mod quirks;
mod server;
mod team;
mod trouble;
