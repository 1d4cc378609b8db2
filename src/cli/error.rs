//! How a command ends: its exit code, and the one error type.

use std::{fmt::Display, io, process::ExitCode};

use crate::protocol::{self, ErrorKind};

pub type Result<T> = std::result::Result<T, Error>;

/// In the order of their codes, so that the worst of several is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Disbanded = 3,
    TimedOut = 4,
    Paused = 5,
    Partial = 6,
    ChecksChanged = 7,
    /// `--timeout` passed. The code is that of timeout(1).
    GaveUpWaiting = 124,
    /// A signal ended the command before it knew what became of its team.
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub text: ErrorText,
}

#[derive(Debug)]
pub enum ErrorText {
    /// The cause and the fix, to follow `error: `.
    Message(String),
    /// Laid out already, with headings of its own.
    Diagnostics(String),
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, text: ErrorText::Message(message.into()) }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// A bad spec's errors, rendered without colour.
    pub fn diagnostics(rendered: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, text: ErrorText::Diagnostics(rendered.into()) }
    }

    /// `attempt` completes "could not …".
    pub fn io(attempt: impl Display, error: &io::Error) -> Self {
        Self::failed(format!("could not {attempt}: {error}"))
    }
}

impl From<protocol::Error> for Error {
    fn from(error: protocol::Error) -> Self {
        match error.kind {
            ErrorKind::Failed => Self::failed(error.message),
            ErrorKind::Usage => Self::usage(error.message),
        }
    }
}
