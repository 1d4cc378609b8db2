//! The work tools: files, commands, the web and MCP servers. They judge each flow with `classification`, and label
//! what they return.

mod arguments;
mod command;
mod files;
mod git;
mod level_lock;
mod mcp;
mod preflight;
mod problem;
mod stamp;
mod table;
#[cfg(test)]
mod tests;
mod tool;
mod verify;
mod web;
mod workspace;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use self::{
    arguments::Arguments, command::Commands, mcp::Servers, problem::Problem, tool::Invocation, workspace::Workspace,
};
pub use self::{
    problem::REFUSED,
    table::{definitions, has_side_effects},
    verify::{Rehearsal, Verified},
};
use crate::{
    changes::{Changes, ToolRun},
    classification::{Labelled, Subject},
    conversation::{FilePreview, ToolCall, ToolDef},
    environment::Environment,
    jobs::Jobs,
    spec::TeamSpec,
};

#[derive(Clone)]
pub struct Setup {
    pub spec: Arc<TeamSpec>,
    pub environment: Environment,
    /// The daemon's state folder, which no tool may reach. A team's worktree and scratch folder lie inside it.
    pub state: PathBuf,
    /// This team's own folder for scratch files and build caches; made when first needed, and removed by the daemon.
    pub scratch: PathBuf,
    pub changes: Arc<Changes>,
}

impl Setup {
    /// The places outside its scratch folder that a command may write.
    fn writable_places(&self) -> Vec<PathBuf> {
        self.changes.writable_places()
    }

    /// The same, for a copy of the workspace.
    fn in_copy(&self, copy: &Path) -> Self {
        let mut spec = TeamSpec::clone(&self.spec);
        spec.move_to(copy);
        Self { spec: Arc::new(spec), ..self.clone() }
    }
}

/// One team's tools.
pub struct Toolbox {
    setup: Arc<Setup>,
    jobs: Jobs,
    workspace: OnceCell<Arc<Workspace>>,
    commands: Arc<Commands>,
    servers: Servers,
}

/// What was found when a team was created. Stored, so that its tool lists never change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct McpCatalogue {
    pub mcp_tools: BTreeMap<String, Vec<ToolDef>>,
    /// The server and its own name for each of those tools.
    mcp_names: BTreeMap<String, (String, String)>,
}

/// The version of each file that a conversation has seen, by its path in the workspace.
pub type Seen = BTreeMap<String, String>;

pub struct Caller {
    /// An index into the spec's members. A sub-agent has its parent's.
    pub member: usize,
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
    pub fn new(setup: Setup) -> Self {
        Self {
            servers: Servers::new(&setup),
            setup: Arc::new(setup),
            jobs: Jobs::default(),
            workspace: OnceCell::new(),
            commands: Arc::default(),
        }
    }

    /// Runs a call to a tool that [`definitions`] offered. Dropping the future ends whatever it started.
    pub async fn run(&self, call: &ToolCall, mut caller: Caller, catalogue: &McpCatalogue) -> Outcome {
        let mut saw = None;
        let (verdict, text) = match self.dispatch(call, &mut caller, &mut saw, catalogue).await {
            Ok(text) => (Verdict::Done, text),
            Err(problem @ Problem::Failed(_)) => (Verdict::Failed, problem.to_string()),
            Err(problem @ Problem::Refused(_)) => (Verdict::Refused, problem.to_string()),
        };
        // A tool raises the caller's taint before it reads anything, so errors get the right level too.
        Outcome { output: caller.subject.label(text), verdict, saw }
    }

    async fn dispatch(
        &self,
        call: &ToolCall,
        caller: &mut Caller,
        saw: &mut Option<(String, String)>,
        catalogue: &McpCatalogue,
    ) -> problem::Result<String> {
        let arguments = Arguments::of(call)?;
        match table::find(&call.name) {
            Some(tool) => (tool.run)(Invocation { toolbox: self, arguments, caller, saw }).await,
            // Boxed like the others, or its large future would be part of every member's turn.
            None => Box::pin(self.call_server(&call.name, arguments, &mut caller.subject, catalogue)).await,
        }
    }

    /// Does `work`, and counts what changes in the workspace meanwhile as the team's. Also says whether another tool
    /// ran there at the same time.
    async fn as_tool<T>(&self, work: impl Future<Output = T>) -> std::io::Result<(T, bool)> {
        let changes = Arc::clone(&self.setup.changes);
        if !changes.is_tracked() {
            return Ok((work.await, false));
        }
        let run = Running(Some(self.jobs.blocking(move |stop| changes.tool_starts(stop)).await?), &self.jobs);
        let value = work.await;
        Ok((value, run.end().await))
    }

    /// The first few `PUBLIC` files, for a model that is too small to look for them.
    pub async fn preview(&self) -> Vec<FilePreview> {
        let Ok(workspace) = self.workspace().await else { return Vec::new() };
        let setup = self.setup.clone();
        self.jobs.blocking(move |stop| files::preview(&setup, &workspace, stop)).await
    }

    async fn workspace(&self) -> std::io::Result<Arc<Workspace>> {
        let setup = self.setup.clone();
        let open = || self.jobs.blocking(move |_| Workspace::open(&setup).map(Arc::new));
        Ok(self.workspace.get_or_try_init(open).await?.clone())
    }

    /// Returns once no process that these tools started is left, and no write is under way.
    pub async fn shut_down(&self) {
        tokio::join!(self.jobs.shut_down(), self.servers.shut_down());
    }
}

/// A tool's run in progress. Ending it may block, so that happens off the daemon's thread.
struct Running<'a>(Option<ToolRun>, &'a Jobs);

impl Running<'_> {
    async fn end(mut self) -> bool {
        let Some(run) = self.0.take() else { return false };
        let had_company = run.had_company();
        self.1.blocking(move |stop| run.end(stop)).await;
        had_company
    }
}

/// The call was cancelled. Its processes take a moment to die, and what they change until then still counts as the
/// team's.
impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(run) = self.0.take() {
            self.1.hold_until_shut_down(run);
        }
    }
}
