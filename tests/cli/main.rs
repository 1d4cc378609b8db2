//! Drives the built binary as a user would, against scripted models. `harness` says how to write a test.

// Clippy allows this in `#[test]` functions alone, not in their helpers.
#![allow(clippy::unwrap_used)]

mod budgets;
mod changes;
mod coding;
mod commands;
mod conversations;
mod examples;
mod finishing;
mod guided;
mod harness;
mod journal;
mod leaks;
mod lifecycle;
#[cfg(target_os = "linux")]
mod limits;
mod logs;
mod machine;
mod material;
mod mcp_server;
mod mcp_tools;
mod output;
mod quickstart;
mod recovery;
mod runs;
mod socket;
mod specs;
mod stored_state;
mod teams;
mod terminal;
mod worktrees;
