//! What crosses the daemon's socket: one request a connection, and its replies, each as a line of JSON.

mod envelope;
mod requests;
mod views;

pub use envelope::*;
pub use requests::*;
pub use views::*;

pub use crate::team::{BudgetChange, ChangeKind, EventKind, MemberStatus, ReasonCode, Status};

/// This build's version, and a hash of its source.
pub const BUILD: &str = env!("BUILD_ID");
