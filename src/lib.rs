//! Persistent teams of LLM agents. `docs/architecture.md` is the map; imports point down this list.

// Front ends.
pub mod cli;
pub mod mcp;

// What both front ends do to start a team.
pub mod launch;

// Both ends of the socket.
pub mod client;
pub mod daemon;

pub mod protocol;

pub mod agent;

// The outside world.
pub mod network;
pub mod provider;
pub mod sandbox;
pub mod store;
pub mod tools;
pub mod worktree;

// The rules.
pub mod team;

pub mod spec;

// Vocabulary that everything above shares.
pub mod classification;
pub mod conversation;
pub mod environment;
pub mod home;
