//! The lines on the socket: one [`Envelope`] in, then [`Frame`]s out.
//!
//! Builds of every age must be able to tell each other apart, so the fields of [`Envelope`] and the variants of
//! [`Frame`] never change. What is inside them may.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Caller, Command, Error, Follow, NewTeam};
use crate::spec::ModelChange;

/// The longest request: all of a team's inputs, at JSON's worst.
pub const MAX_REQUEST_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
pub struct Envelope<Body> {
    pub build: String,
    /// The newest state format that the sender can read.
    pub format: u32,
    /// A daemon of another build is to make way.
    pub replace: bool,
    /// A [`Submission`].
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub struct Submission<C = Caller, R = Request> {
    pub caller: C,
    pub request: R,
}

/// Any of these can be sent again after a lost connection: those that change something carry an id.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Create {
        id: Uuid,
        team: Box<NewTeam>,
    },
    Command {
        id: Uuid,
        team: String,
        command: Command,
    },
    Continue {
        id: Uuid,
        team: String,
        text: String,
        models: ModelChange,
    },
    Status {
        team: String,
    },
    List {
        all: bool,
    },
    Follow {
        team: String,
        follow: Follow,
    },
    Diff {
        team: String,
        stat: bool,
    },
    Undo {
        id: Uuid,
        team: String,
        force: bool,
    },
    Prune {
        older_than: Duration,
    },
    LiveNames,
    DaemonStatus,
    /// Gets its value at once. The connection ends when the daemon does.
    Stop,
}

impl Request {
    /// How often the daemon sends [`Frame::Alive`] while it has nothing else to say.
    pub fn heartbeat(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Follow { .. }) { 30 } else { 5 })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Frame<T> {
    /// The answer, or for [`Request::Follow`] one of many.
    Value(T),
    Error(Error),
    /// The team that a name stands for, so that it means the same one after a reconnect.
    Found(Uuid),
    Alive,
    /// The daemon is about to exit. Ask the next one.
    Leaving {
        /// It was told to stop, so whoever only watches should not start another.
        for_good: bool,
    },
}
