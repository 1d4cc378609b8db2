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
pub mod provider;
pub mod store;
pub mod tools;

// What a team has changed.
pub mod changes;

// What those stand on.
pub mod git;
pub mod network;
pub mod sandbox;

pub mod files;

// The rules.
pub mod checks;
pub mod team;

pub mod spec;

// Vocabulary that everything above shares.
pub mod conversation;
pub mod home;
pub mod jobs;

pub mod classification;
pub mod environment;
