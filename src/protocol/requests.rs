//! What a command may ask, and what it is told.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BudgetChange, EventView, TeamView};
use crate::{
    classification::{Clearance, Level},
    environment::Environment,
    spec::{ModelChange, ModelSettings, TeamSpec},
};

/// Who asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub session: String,
    pub clearance: Clearance,
    /// All of the command's variables. The daemon keeps only those that the caller's teams need.
    pub environment: Environment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTeam {
    pub spec: TeamSpec,
    pub model_settings: ModelSettings,
    /// A `run` will follow the team with [`Follow::attach`]: it pauses without one, and ends if it stalls.
    pub by_run: bool,
    pub key: Option<String>,
    pub worktree: Option<NewWorktree>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewWorktree {
    /// The commit to start from, in place of `HEAD`.
    pub from: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Created {
    pub team: TeamView,
    /// The key named a team that was there already.
    pub taken_up: bool,
    /// For the creator: what was found about the workspace, the sandbox and the models.
    pub notes: Vec<String>,
}

/// Something that the creator does to a live team.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// To the lead, unless a role is named.
    Message {
        role: Option<String>,
        text: String,
    },
    Pause,
    Resume {
        message: Option<String>,
        budget: BudgetChange,
        models: ModelChange,
    },
    Disband {
        reason: Option<String>,
    },
    /// `run` got a signal, or its `--timeout` passed. The team is disbanded, or only paused so that it can go on.
    Interrupt {
        keep: bool,
    },
}

/// A command is on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub team: TeamView,
    /// The command's first event. The answer to a message names it in [`EventView::answers`].
    pub seq: u64,
}

/// What to send of a team, as it changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Follow {
    pub until: Until,
    /// Send the events after this `seq`; 0 is all of them.
    pub events_after: Option<u64>,
    /// All events, uncut.
    pub full: bool,
    /// Only events from or to this role.
    pub role: Option<String>,
    /// Send the team whenever it changes, not only at the end.
    pub views: bool,
    /// Send what this member's model is saying.
    pub stream: Option<String>,
    /// This is the team's `run`: when the connection ends, the team pauses.
    pub attach: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Until {
    /// What is stored has been sent.
    #[default]
    Now,
    /// The team has ended or paused, or nobody is working.
    Idle,
    /// The team has ended or paused.
    Settled,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Update {
    /// In order, each once, across restarts of the daemon too.
    Events(Vec<EventView>),
    Team(Box<TeamView>),
    /// The end of what the chosen member's model has said so far in its latest call. Replaces the last one.
    Stream(String),
    /// The last update: [`Follow::until`] holds.
    Reached(Box<TeamView>),
}

/// What a team has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    pub text: String,
    /// The levels of the files that are left out, being above the caller's clearance.
    pub withheld: Vec<Level>,
}

/// What `undo` did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoView {
    pub team_id: Uuid,
    pub workspace: PathBuf,
    /// How many files were put back or removed.
    pub restored: usize,
    /// Holds a copy of each file that was replaced or removed.
    pub saved_in: Option<PathBuf>,
    /// On what was not put back.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pruned {
    pub team_id: Uuid,
    pub name: String,
}

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause, and the fix where there is one.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// Refused, or failed.
    Failed,
    /// The request or its spec has to change.
    Usage,
}

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Usage, message: message.into() }
    }
}
