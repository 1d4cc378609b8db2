//! The work tools: files, commands, the web and MCP servers. They judge each flow with `classification`, and label
//! what they return.

mod arguments;
mod command;
mod definitions;
mod files;
mod gate;
mod git;
mod mcp;
mod problem;
mod survey;
#[cfg(test)]
mod tests;
mod web;
mod workspace;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use self::{
    arguments::Arguments, command::Commands, files::FileCall, mcp::Servers, problem::Problem, workspace::Workspace,
};
pub use self::{
    definitions::{definitions, has_side_effects},
    problem::REFUSED,
};
use crate::{
    classification::{Labelled, Subject},
    conversation::{
        FilePreview, ToolCall, ToolDef,
        tool_names::{LIST, READ, SEARCH},
    },
    environment::Environment,
    jobs::Jobs,
    spec::TeamSpec,
};

pub struct Setup {
    pub spec: Arc<TeamSpec>,
    pub environment: Environment,
    /// The daemon's state folder, which no tool may reach. A team's worktree and scratch folder lie inside it.
    pub state: PathBuf,
    /// This team's own folder for scratch files and build caches; made when first needed, and removed by the daemon.
    pub scratch: PathBuf,
}

impl Setup {
    /// The places outside its scratch folder that a command may write.
    fn writable_places(&self) -> Vec<PathBuf> {
        [&self.spec.workspace].into_iter().chain(&self.spec.sandbox.write_paths).cloned().collect()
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
pub struct Survey {
    pub mcp_tools: BTreeMap<String, Vec<ToolDef>>,
    /// The server and its own name for each of those tools.
    mcp_names: BTreeMap<String, (String, String)>,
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
    pub async fn run(&self, call: &ToolCall, mut caller: Caller, survey: &Survey) -> Outcome {
        let mut saw = None;
        let (verdict, text) = match self.dispatch(call, &mut caller, &mut saw, survey).await {
            Ok(text) => (Verdict::Done, text),
            Err(problem @ Problem::Failed(_)) => (Verdict::Failed, problem.to_string()),
            Err(problem @ Problem::Refused(_)) => (Verdict::Refused, problem.to_string()),
        };
        // A tool raises the subject before it looks at anything, so errors carry the right level too.
        Outcome { output: caller.subject.label(text), verdict, saw }
    }

    async fn dispatch(
        &self,
        call: &ToolCall,
        caller: &mut Caller,
        saw: &mut Option<(String, String)>,
        survey: &Survey,
    ) -> problem::Result<String> {
        let arguments = Arguments::of(call)?;
        // Boxed, or every member's turn would be as large as the largest of these.
        let tool: FileTool = match call.name.as_str() {
            READ => |call, arguments| call.read_file(arguments),
            LIST => |call, arguments| call.list_directory(arguments),
            SEARCH => |call, arguments| call.search_files(arguments),
            "write_file" => |call, arguments| call.write_file(arguments),
            "edit_file" => |call, arguments| call.edit_file(arguments),
            "run_command" => return Box::pin(self.run_command(&arguments, &mut caller.subject)).await,
            "web_fetch" => return Box::pin(self.web_fetch(&arguments, caller.subject)).await,
            name => {
                return Box::pin(self.servers.call(name, arguments, &mut caller.subject, survey, &self.setup)).await;
            }
        };
        let (spec, workspace) = (self.setup.spec.clone(), self.workspace().await?);
        let (mut subject, seen) = (caller.subject, caller.seen.clone());
        let work = self.jobs.blocking(move |stop| {
            let mut saw = None;
            let mut call = FileCall {
                spec: &spec,
                workspace: &workspace,
                stop,
                subject: &mut subject,
                seen: &seen,
                saw: &mut saw,
            };
            (tool(&mut call, &arguments), subject, saw)
        });
        let result;
        (result, caller.subject, *saw) = work.await;
        result
    }

    /// The first few `PUBLIC` files, for a model that is too small to look for them.
    pub async fn preview(&self) -> Vec<FilePreview> {
        let Ok(workspace) = self.workspace().await else { return Vec::new() };
        let spec = self.setup.spec.clone();
        self.jobs.blocking(move |stop| files::preview(&spec, &workspace, stop)).await
    }

    async fn workspace(&self) -> std::io::Result<Arc<Workspace>> {
        let setup = self.setup.clone();
        let open = || self.jobs.blocking(move |_| Workspace::open(&setup).map(Arc::new));
        Ok(self.workspace.get_or_try_init(open).await?.clone())
    }

    /// Runs the spec's `verify`, if it has one. An error holds the output, at the level at which it ran.
    pub async fn verify(&self) -> Result<(), Labelled<String>> {
        let Some(verify) = &self.setup.spec.verify else { return Ok(()) };
        let mut subject = Subject::new(verify.level);
        subject.raise(verify.level).map_err(|refusal| Labelled::public(refusal.to_string()))?;
        let ran = self.execute(verify.command.clone(), subject, verify.timeout).await;
        ran.map(drop).map_err(|problem| subject.label(problem.to_string()))
    }

    /// Returns once no process that these tools started is left, and no write is under way.
    pub async fn shut_down(&self) {
        tokio::join!(self.jobs.shut_down(), self.servers.shut_down());
    }
}

type FileTool = fn(&mut FileCall, &Arguments) -> problem::Result<String>;
