//! The words that users and scripts see. Each is stored and printed under the same name.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Paused,
    Completed,
    Disbanded,
    TimedOut,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemberStatus {
    /// In a turn.
    Active,
    Idle,
    /// Retired, or its team has ended.
    Completed,
    Failed,
}

/// Why a team is paused or has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    /// `completed`: the lead finished.
    Success,
    /// `completed`, with a member failed or work abandoned.
    Partial,
    /// `completed`, but `verify` passes only because the team changed the user's checks.
    ChecksChanged,
    /// `disbanded`: the lead gave up.
    LeadGaveUp,
    /// `disbanded`: the lead of a `run` neither finished nor assigned work.
    Stalled,
    /// `paused` or `disbanded` by a command.
    ByCreator,
    /// `disbanded`, or with `--key` `paused`: `run` got a signal.
    Interrupted,
    /// `paused`, and later `disbanded`: every member is retired or failed.
    NobodyLeft,
    /// `timed_out`.
    MaxLifetime,
    /// `paused`.
    LeadFailed,
    /// `paused`: the next call would pass a budget.
    Budget,
    /// `paused`: `run` was killed.
    RunLost,
    /// `paused` by `daemon stop`.
    DaemonStopped,
    /// `paused` after a restart, until a command brings a key.
    MissingKey,
    /// `paused` for as long as the state can't be written.
    Storage,
    /// `paused` by a fault in this program.
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// The team started. The text is its task.
    Created,
    /// `role` (or the creator, if none) sent the text to `to`.
    Message,
    /// `role` answered `to` (or the creator, if none).
    Answer,
    /// `role` will not answer `to` (or the creator, if none). The text says why.
    Unanswered,
    /// `role` said something that reached nobody.
    Said,
    /// `role` called a tool. The text is its name and arguments.
    ToolCall,
    /// What the tool gave `role`.
    ToolResult,
    /// A conversation of `role` began. The text is its system prompt.
    Prompt,
    /// Mail went into the next request of `role`.
    Delivered,
    /// The text is what the model of `role` said, or why it gave no reply.
    ModelCall,
    /// The taint of `role` rose to the event's level. The text is the cause.
    TaintRaised,
    /// Classification, confinement or the checks on success forbade what `role` asked for.
    Refused,
    /// The team's rules told `role` something: a reminder, a nudge, a warning.
    Reminder,
    /// A model call of `role` has to wait or be tried again.
    Retry,
    /// The conversation of `role` was compacted.
    Compacted,
    /// `role` was idle for too long.
    Retired,
    /// `role` failed. The text says why.
    Failed,
    /// Something that the creator should know.
    Notice,
    /// The text is the reason.
    Paused,
    Resumed,
    /// The text is the reason.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

macro_rules! display_as_stored {
    ($($word:ty),*) => {$(
        impl fmt::Display for $word {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_stored!(Status, MemberStatus, ReasonCode, EventKind, ChangeKind);
