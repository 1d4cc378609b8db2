//! What the daemon shows of teams, cut to the caller's clearance. `--json` prints these as they are.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ChangeKind, EventKind, MemberStatus, ReasonCode, Status};
use crate::classification::Level;

/// Text above the caller's clearance is replaced by `[withheld: LEVEL]`, here and in every other view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamView {
    pub team_id: Uuid,
    pub name: String,
    pub status: Status,
    /// None while the team is running, as is `reason_code`.
    pub reason: Option<String>,
    pub reason_code: Option<ReasonCode>,
    /// None until the team ends.
    pub result: Option<String>,
    pub aggregate_taint: Level,
    pub classification_ceiling: Level,
    pub created_at: Timestamp,
    pub created_by: String,
    pub ended_at: Option<Timestamp>,
    pub interactive: bool,
    pub idle_timeout_seconds: serde_json::Number,
    pub max_lifetime_seconds: serde_json::Number,
    pub budget: BudgetView,
    pub usage: UsageView,
    pub workspace: PathBuf,
    /// With `--worktree`: the branch that gets the team's changes. None if the team ended without any.
    pub branch: Option<String>,
    /// With `--worktree`, once the team has ended and its changes are on the branch.
    pub diffstat: Option<String>,
    /// The files that the team has changed. For a live team, as of the last look at them.
    pub changes: Vec<ChangeView>,
    /// The latest of what the creator has been told; `logs` has all of it.
    pub notices: Vec<String>,
    pub members: Vec<MemberView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeView {
    pub path: String,
    pub change: ChangeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberView {
    pub role: String,
    pub is_lead: bool,
    pub model: String,
    pub status: MemberStatus,
    /// In words: what it does or waits for.
    pub activity: String,
    /// The roles that owe it an answer.
    pub waiting_for: Vec<String>,
    pub current_taint: Level,
    pub last_activity: Timestamp,
    pub last_output: Option<String>,
    pub usage: UsageView,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetView {
    pub max_model_calls: u64,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageView {
    pub model_calls: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    /// None if a model's price is unknown.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventView {
    /// Counts from 1 in each team.
    pub seq: u64,
    pub at: Timestamp,
    pub kind: EventKind,
    pub role: Option<String>,
    pub to: Option<String>,
    pub level: Level,
    pub text: String,
    /// The `seq` of each of the creator's messages that this answers or closes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<u64>,
    #[serde(flatten)]
    pub detail: DetailView,
}

/// For tools' calls and results, and for model calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DetailView {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<UsageView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DaemonView {
    pub pid: u32,
    /// The version, and a hash of the source.
    pub build: String,
    pub started_at: Timestamp,
    pub live_teams: usize,
}
