//! The work tools: files, commands, the web and MCP servers. They judge each flow with `classification`, and label
//! what they return.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    classification::{Labelled, Subject},
    conversation::{ToolCall, ToolDef},
    environment::Environment,
    spec::{MemberSpec, TeamSpec, ToolGroup},
};

pub struct Setup {
    pub spec: Arc<TeamSpec>,
    pub environment: Environment,
    /// The daemon's state folder, which no tool may reach. A team's worktree and scratch folder lie inside it.
    pub state: PathBuf,
    /// This team's own folder for scratch files and build caches; made when first needed, and removed by the daemon.
    pub scratch: PathBuf,
}

/// One team's tools.
pub struct Toolbox {}

/// What was found when a team was created. Stored, so that its tool lists never change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub mcp_tools: BTreeMap<String, Vec<ToolDef>>,
}

/// The version of each file that a conversation has seen, by its path in the workspace.
pub type Seen = BTreeMap<String, String>;

pub struct Caller {
    pub subject: Subject,
    pub seen: Arc<Seen>,
}

pub struct Outcome {
    /// Never blank, and never above the caller's ceiling. The caller's taint rises to its level.
    pub output: Labelled<String>,
    pub verdict: Verdict,
    /// A file that the caller has now seen or written, and its version.
    pub saw: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    /// A bad call, a missing file, a command that failed.
    Failed,
    /// Classification or confinement forbade it.
    Refused,
}

impl Toolbox {
    /// Cheap, and does no I/O: whatever a tool needs is opened when it is first used.
    pub fn new(_setup: Setup) -> Self {
        todo!()
    }

    /// Before a team starts: tries the sandbox and lists the MCP servers' tools, where the spec needs them. Gives
    /// notes for the creator too. An error says how to mend it.
    pub async fn survey(&self) -> Result<(Survey, Vec<String>), String> {
        todo!()
    }

    /// Runs a call to a tool that [`definitions`] offered. Dropping the future ends whatever it started.
    pub async fn run(&self, _call: &ToolCall, _caller: Caller, _survey: &Survey) -> Outcome {
        todo!()
    }

    /// Runs the spec's `verify`, if it has one. An error holds the output, at the level at which it ran.
    pub async fn verify(&self) -> Result<(), Labelled<String>> {
        todo!()
    }

    /// Returns once no process that these tools started is left, and no write is under way.
    pub async fn shut_down(&self) {
        todo!()
    }
}

/// The tools of one group, as `member` sees them. `subagent` is the agent's own, so it has none here.
pub fn definitions(_group: &ToolGroup, _spec: &TeamSpec, _member: &MemberSpec, _survey: &Survey) -> Vec<ToolDef> {
    todo!()
}

/// Whether running this tool a second time could do harm.
pub fn has_side_effects(_tool: &str) -> bool {
    todo!()
}
