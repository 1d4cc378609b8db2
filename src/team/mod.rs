//! The rules of collaboration and lifecycle, as a state machine with no I/O and no clock.

mod vocabulary;

pub use vocabulary::{EventKind, MemberStatus, ReasonCode, Status};
