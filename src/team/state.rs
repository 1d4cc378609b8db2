//! The data of a team. All of it is stored.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChangeKind, Forecast, MailKind, MemberStatus, ReasonCode, Status, Usage};
use crate::{
    classification::{Level, Subject, Text},
    spec::Budget,
};

/// A member's place in the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(usize);

impl MemberId {
    pub(super) fn new(index: usize) -> Self {
        Self(index)
    }

    pub fn index(self) -> usize {
        self.0
    }
}

/// Numbers a team's events from 1, and its letters.
pub type Seq = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Creator,
    Member(MemberId),
}

impl Party {
    pub fn member(self) -> Option<MemberId> {
        match self {
            Self::Creator => None,
            Self::Member(id) => Some(id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    pub phase: Phase,
    pub budget: Budget,
    pub last_seq: Seq,
    pub last_letter: Seq,
    /// How long the team has been running. Deadlines are readings of this clock, so they stand still with it.
    pub clock: Duration,
    /// How much of `clock` counts towards the lifetime.
    pub lifetime: Duration,
    /// When the lead's grace ends, once the lifetime is reached.
    pub grace_ends: Option<Duration>,
    pub stall: Stall,
    /// A `run` is following the team, or is expected back.
    pub watched: bool,
    /// `verify` is running, and the end of the grace waits for it.
    #[serde(default)]
    pub is_verifying: bool,
    /// The lead has been refused once for changing the user's checks.
    #[serde(default)]
    pub was_told_of_checks: bool,
    /// What had been used when the team was last continued. Budgets count from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_before: Option<Usage>,
}

impl Head {
    pub fn new(budget: Budget, watched: bool) -> Self {
        Self {
            phase: Phase::Running,
            budget,
            last_seq: 0,
            last_letter: 0,
            clock: Duration::ZERO,
            lifetime: Duration::ZERO,
            grace_ends: None,
            stall: Stall::Fresh,
            watched,
            is_verifying: false,
            was_told_of_checks: false,
            spent_before: None,
        }
    }
}

/// How far the answer to a stall has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stall {
    Fresh,
    LeadReminded,
    CreatorTold,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Running,
    Paused {
        code: ReasonCode,
        reason: Text,
        /// Counts only for a team with nobody left.
        lasted: Duration,
    },
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub code: ReasonCode,
    pub reason: Text,
    pub result: Text,
    pub at: Timestamp,
    /// What the team changed in its worktree.
    pub diffstat: Option<Text>,
    /// The worktree had no changes, so its branch is gone.
    pub unchanged: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// At the level of the folder that holds it.
    pub path: Text,
    pub change: ChangeKind,
}

impl Ending {
    pub fn status(&self) -> Status {
        match self.code {
            ReasonCode::Success | ReasonCode::Partial | ReasonCode::ChecksChanged => Status::Completed,
            ReasonCode::MaxLifetime => Status::TimedOut,
            _ => Status::Disbanded,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub(super) state: State,
    pub(super) subject: Subject,
    pub(super) rest: Option<Rest>,
    pub(super) inbox: Vec<Queued>,
    /// Letters above the member's taint, until it opens them.
    pub(super) sealed: Vec<Seq>,
    /// The requests that this member has to answer, oldest first.
    pub(super) debts: Vec<Debt>,
    pub(super) follow_ups: Vec<FollowUp>,
    /// What its call in flight is expected to use.
    pub(super) reserved: Option<Forecast>,
    pub usage: Usage,
    pub last_activity: Timestamp,
    pub last_output: Option<Text>,
    /// The result with which the lead last had `verify` run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) proposed: Option<Text>,
}

impl Member {
    pub(super) fn new(ceiling: Level, now: Timestamp) -> Self {
        Self {
            state: State::Idle,
            subject: Subject::new(ceiling),
            rest: None,
            inbox: Vec::new(),
            sealed: Vec::new(),
            debts: Vec::new(),
            follow_ups: Vec::new(),
            reserved: None,
            usage: Usage::default(),
            last_activity: now,
            last_output: None,
            proposed: None,
        }
    }

    pub fn status(&self) -> MemberStatus {
        match self.state {
            State::Working | State::Nudged => MemberStatus::Active,
            State::Idle | State::Waiting(_) => MemberStatus::Idle,
            State::Retired => MemberStatus::Completed,
            State::Failed => MemberStatus::Failed,
        }
    }

    pub fn in_turn(&self) -> bool {
        self.status() == MemberStatus::Active
    }

    /// Whether any unread message should wake this member.
    pub(super) fn has_news(&self) -> bool {
        self.inbox.iter().any(|queued| matches!(queued.urgency, Urgency::Wakes | Urgency::Answer))
    }

    /// The letters that it holds or owes.
    pub(super) fn letters(&self) -> impl Iterator<Item = Seq> {
        let queued = self.inbox.iter().map(|queued| queued.letter);
        queued.chain(self.sealed.iter().copied()).chain(self.debts.iter().map(|debt| debt.letter))
    }

    /// Whom it owes an answer, each once.
    pub fn askers(&self) -> Vec<Party> {
        let mut askers: Vec<_> = self.debts.iter().map(|debt| debt.to).collect();
        askers.sort();
        askers.dedup();
        askers
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Idle,
    Waiting(WaitFor),
    Working,
    /// In a turn that so far is only the reply to a nudge.
    Nudged,
    Retired,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitFor {
    Any,
    #[default]
    All,
}

/// A stretch of time that counts against the idle timeout.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rest {
    pub since: Duration,
    pub nudged: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Letter {
    /// None for the team's own notices.
    pub from: Option<Party>,
    pub kind: MailKind,
    pub text: Text,
    /// The event that has the same text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Seq>,
    /// For a notice: it is dropped if this no longer holds when it would be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Claim {
    HasRetired(MemberId),
    CanBeReached(MemberId),
    ReaderOwes,
}

impl Letter {
    /// With the text of `event`.
    pub fn new(from: Party, kind: MailKind, text: Text, event: Seq) -> Self {
        Self { from: Some(from), kind, text, event: Some(event), claim: None }
    }

    pub fn notice(text: Text, event: Seq) -> Self {
        Self { from: None, kind: MailKind::Notice, text, event: Some(event), claim: None }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Queued {
    pub letter: Seq,
    pub urgency: Urgency,
}

/// When a letter wakes its recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Urgency {
    Wakes,
    /// Unless the recipient waits for all its answers, and some are still owed.
    Answer,
    /// Only if the recipient is in `wait` with nothing owed to it.
    #[serde(rename = "afterword")]
    IfWaiting,
    /// Never: it is delivered with the next request.
    #[serde(rename = "rides")]
    Deferred,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Debt {
    pub to: Party,
    pub letter: Seq,
    pub event: Seq,
    pub read: bool,
}

/// An asker who has had what may be only a progress note, and so gets the member's next text too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct FollowUp {
    pub to: Party,
    /// The member has used a work tool or made a request since.
    pub worked: bool,
    /// The event of the first request that may still lack its final answer.
    #[serde(default)]
    pub since: Seq,
}
