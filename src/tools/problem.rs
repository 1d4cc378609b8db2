//! Why a tool call did not do its work, in words for the model.

use std::io;

use crate::classification::Refusal;

/// How every refusal starts.
pub const REFUSED: &str = "Refused: ";

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Failed(String),
    #[error("{REFUSED}{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    /// `what` is the path as the model typed it. The resolved path could reveal a name that the model may not see.
    pub fn io(what: &str, error: &io::Error) -> Self {
        Self::Failed(match error.kind() {
            io::ErrorKind::NotFound => format!("{what} does not exist. Paths are relative to the workspace."),
            _ => format!("{what}: {error}"),
        })
    }

    pub fn unreadable(what: &str, refusal: Refusal) -> Self {
        Self::Refused(format!("you can't use {what}: {refusal}. Go on without it, or say that the task needs it."))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
